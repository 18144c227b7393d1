/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_BLOCKING_H_
#define UCT_CUDA_RC_BLOCKING_H_

#include <ucs/type/status.h>

#include <cuda.h>

/* Copies and waits for completion. Needs none of the transport's resources, and
 * so works when those cannot be allocated. `owned` is whichever of the two
 * addresses determines the context. */
ucs_status_t uct_cuda_rc_blocking_copy(CUdeviceptr dst, CUdeviceptr src,
                                       size_t length, CUdeviceptr owned);

#endif
