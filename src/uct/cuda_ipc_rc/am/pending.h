/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_AM_PENDING_H_
#define UCT_CUDA_RC_AM_PENDING_H_

/* The requests that wait while an endpoint's queue is full, or not yet there */

#include "types.h"

ucs_status_t uct_cuda_rc_am_pending_add(uct_ep_h ep, uct_pending_req_t *req,
                                        unsigned flags);

void uct_cuda_rc_am_pending_purge(uct_ep_h ep, uct_pending_purge_callback_t cb,
                                  void *arg);

unsigned uct_cuda_rc_am_pending_dispatch(uct_cuda_rc_am_iface_t *iface);

/* Whether all of them have to wait. A wake-up then follows any room. */
int uct_cuda_rc_am_pending_await(uct_cuda_rc_am_iface_t *iface);

/* False if an operation would overtake the endpoint's pending requests */
static inline int uct_cuda_rc_am_pending_take_turn(uct_cuda_rc_am_ep_t *ep)
{
    uct_cuda_rc_am_iface_t *iface = uct_cuda_rc_am_iface_of(ep->super.iface);

    if ((iface->dispatch_ep == ep) && iface->may_send) {
        iface->may_send = 0;
        return 1;
    }

    return ucs_list_is_empty(&ep->pending);
}

#endif
