/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_PENDING_H_
#define UCT_CUDA_RC_PENDING_H_

/* An operation waits in its endpoint's pending queue while its stream is full,
 * or while a fence holds it behind the work of other streams. */

#include "ep.h"

ucs_status_t uct_cuda_rc_ep_pending_add(uct_ep_h ep, uct_pending_req_t *req,
                                        unsigned flags);

void uct_cuda_rc_ep_pending_purge(uct_ep_h ep, uct_pending_purge_callback_t cb,
                                  void *arg);

void uct_cuda_rc_pending_cleanup(uct_cuda_rc_ep_t *ep);

/* Whether an operation of this epoch has to wait before it joins the stream */
int uct_cuda_rc_pending_must_wait(uct_cuda_rc_iface_t *iface,
                                  const uct_cuda_rc_stream_t *stream,
                                  uint32_t epoch);

/* Whether uct_cuda_rc_pending_dispatch() has something to do */
int uct_cuda_rc_pending_is_ready(uct_cuda_rc_iface_t *iface);

unsigned uct_cuda_rc_pending_dispatch(uct_cuda_rc_iface_t *iface);

static inline int uct_cuda_rc_pending_is_dispatching(const uct_cuda_rc_ep_t *ep)
{
    const uct_cuda_rc_iface_t *iface = uct_cuda_rc_iface_of(ep->super.iface);

    return (iface->dispatch.ep == ep) && iface->dispatch.may_post;
}

/* The epoch of the operation that is being posted. A pending request keeps its
 * epoch, and so stays ahead of the fences that came while it waited. */
static inline uint32_t uct_cuda_rc_pending_epoch(const uct_cuda_rc_ep_t *ep)
{
    const uct_cuda_rc_iface_t *iface = uct_cuda_rc_iface_of(ep->super.iface);

    return uct_cuda_rc_pending_is_dispatching(ep) ? iface->dispatch.epoch :
                                                    iface->epoch;
}

/* False if the operation would overtake the endpoint's pending requests */
static inline int uct_cuda_rc_pending_take_turn(uct_cuda_rc_ep_t *ep)
{
    if (uct_cuda_rc_pending_is_dispatching(ep)) {
        uct_cuda_rc_iface_of(ep->super.iface)->dispatch.may_post = 0;
        return 1;
    }

    return ucs_list_is_empty(&ep->pending);
}

#endif
