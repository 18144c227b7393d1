/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Compiled only for its debug information, which check_layouts.sh reads */

#include <uct/cuda_ipc_rc/abi/uct_private.h>
