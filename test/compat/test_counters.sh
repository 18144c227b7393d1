#!/usr/bin/env bash
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

# The release's counters can still be read by name, and are still printed.

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

counters=$(< "$RELEASE/lists/counters.txt")

expect 0 env UCX_CUDA_IPC_RC_PRINT_COUNTERS=y ./read_counters
expect_kept "readable counters" "$counters" "$(cut -d = -f 1 "$out")"
expect_kept "printed counters" "$counters" \
    "$(grep -E '^cuda_rc: pid=[0-9]+( \w+=[0-9]+)+$' "$err" | grep -oE '\w+=' | tr -d =)"
