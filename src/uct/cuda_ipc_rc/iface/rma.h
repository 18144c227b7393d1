/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_RMA_H_
#define UCT_CUDA_RC_RMA_H_

#include "pending.h"
#include "post.h"

ucs_status_t uct_cuda_rc_ep_put_zcopy(uct_ep_h ep, const uct_iov_t *iov,
                                      size_t iovcnt, uint64_t remote_addr,
                                      uct_rkey_t rkey, uct_completion_t *comp);

ucs_status_t uct_cuda_rc_ep_get_zcopy(uct_ep_h ep, const uct_iov_t *iov,
                                      size_t iovcnt, uint64_t remote_addr,
                                      uct_rkey_t rkey, uct_completion_t *comp);

/* Fills in the operation, and fails unless the endpoint may post now */
static UCS_F_ALWAYS_INLINE ucs_status_t uct_cuda_rc_rma_begin(
        uct_cuda_rc_ep_t *ep, uct_completion_t *comp, uct_cuda_rc_op_t *op)
{
    *op = (uct_cuda_rc_op_t){
            .ep = ep, .comp = comp, .epoch = uct_cuda_rc_pending_epoch(ep)};
    if (ucs_unlikely(ep->status != UCS_OK)) {
        return ep->status;
    }

    return uct_cuda_rc_pending_take_turn(ep) ? UCS_OK : UCS_ERR_NO_RESOURCE;
}

/* Posts one element of a list. If `is_admitted`, a full stream takes it too. */
ucs_status_t uct_cuda_rc_rma_post_element(const uct_cuda_rc_op_t *op,
                                          uct_cuda_rc_direction_t direction,
                                          const uct_iov_t *iov,
                                          uint64_t remote_addr, uct_rkey_t rkey,
                                          int is_admitted);

#endif
