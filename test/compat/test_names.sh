#!/usr/bin/env bash
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

# names.txt has the functions, settings, counters, benchmark tests and options that
# the last release's docs show. A failure asks for the lost name back.

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../tools/perf/common.sh"

{
    $NM -D --defined-only ../../src/ucp_ext/.libs/libucp_ext.so "$UCX_MODULE_DIR/libuct_cudarc.so"
    ucx_info -f
    ucx_cuda_perftest --help
    UCX_CUDA_IPC_RC_PRINT_COUNTERS=y ucx_cuda_perftest -l -t tag_lat -n 1 -w 0 2>&1
} > "$out"

lost=$(comm -23 <(tr -s ' ' '\n' < "$(dirname "$0")/names.txt" | sort -u) \
    <(grep -oE '[[:alnum:]_-]+' "$out" | sort -u))
[[ -z $lost ]] || fail "these names are gone: $lost"
