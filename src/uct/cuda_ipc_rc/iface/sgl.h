/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_SGL_H_
#define UCT_CUDA_RC_SGL_H_

/* Scatter-gather lists. A list is one batch, and a run of elements that share
 * their key and local allocation is one operation. */

#include <uct/cuda_ipc_rc/abi/ucx.h>

uct_ep_sgl_zcopy_t uct_cuda_rc_ep_put_sgl_zcopy;
uct_ep_sgl_zcopy_t uct_cuda_rc_ep_get_sgl_zcopy;

#endif
