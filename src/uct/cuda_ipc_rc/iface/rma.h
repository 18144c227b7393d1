/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_RMA_H_
#define UCT_CUDA_RC_RMA_H_

#include <uct/cuda_ipc_rc/abi/ucx.h>

ucs_status_t uct_cuda_rc_ep_put_zcopy(uct_ep_h ep, const uct_iov_t *iov,
                                      size_t iovcnt, uint64_t remote_addr,
                                      uct_rkey_t rkey, uct_completion_t *comp);

ucs_status_t uct_cuda_rc_ep_get_zcopy(uct_ep_h ep, const uct_iov_t *iov,
                                      size_t iovcnt, uint64_t remote_addr,
                                      uct_rkey_t rkey, uct_completion_t *comp);

uct_ep_sgl_zcopy_t uct_cuda_rc_ep_put_sgl_zcopy;
uct_ep_sgl_zcopy_t uct_cuda_rc_ep_get_sgl_zcopy;

#endif
