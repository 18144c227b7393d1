#!/usr/bin/env bash
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

# The release's examples, built with its headers, run on today's libraries.

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

export UCX_CUDA_IPC_RC_PRINT_COUNTERS=y
expect 0 ./send_after_gpu_work
expect_data_by_cuda_rc

expect 0 ./jacobi
expect_text "$out" "as a graph"

expect 0 env UCX_TLS=sm,cuda_copy ./jacobi
expect_text "$out" "by stream-aware calls"
