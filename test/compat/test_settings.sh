#!/usr/bin/env bash
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

# The release's settings are still listed, and still take its values.

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

expect 0 ucx_info -f
expect_kept settings "$(cut -d = -f 1 "$RELEASE/lists/settings.txt")" \
    "$(cut -d = -f 1 "$out")"

# UCX warns of a variable that nobody has read, and of a value that it refuses.
expect_accepted()
{
    expect 0 env UCX_WARN_UNUSED_ENV_VARS=y "$@" \
        UCX_CUDA_IPC_RC_PRINT_COUNTERS=y ./send_after_gpu_work
    expect_data_by_cuda_rc
    ! grep -E 'UCX +(WARN|ERROR)' "$out" "$err" || fail "UCX complained"
}

mapfile -t defaults < "$RELEASE/lists/settings.txt"
expect_accepted "${defaults[@]}"
expect_accepted "${defaults[@]/%=y/=n}"
