/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "pending.h"
#include "window.h"

#include <ucs/debug/log_def.h>

/* Lives in the request's private bytes */
typedef struct {
    ucs_list_link_t link;
} UCS_S_MAY_ALIAS uct_cuda_rc_am_pending_t;

/* A failed endpoint is not: its requests are called, and fail */
static int uct_cuda_rc_am_is_blocked(uct_cuda_rc_am_ep_t *ep)
{
    return (ep->conn.queue == NULL) ?
                   (ep->status == UCS_OK) :
                   uct_cuda_rc_am_window_await(ep, UCT_CUDA_RC_QUEUE_MAX_FILL);
}

static void uct_cuda_rc_am_pending_insert(uct_cuda_rc_am_ep_t *ep,
                                          ucs_list_link_t *after,
                                          uct_pending_req_t *req)
{
    if (ucs_list_is_empty(&ep->pending)) {
        ucs_list_add_tail(
                &uct_cuda_rc_am_iface_of(ep->super.iface)->waiting_eps,
                &ep->waiting_link);
    }

    ucs_list_insert_after(after,
                          &((uct_cuda_rc_am_pending_t *)req->priv)->link);
}

static uct_pending_req_t *uct_cuda_rc_am_pending_pop(uct_cuda_rc_am_ep_t *ep)
{
    uct_cuda_rc_am_pending_t *pending = ucs_list_extract_head(
            &ep->pending, uct_cuda_rc_am_pending_t, link);

    if (ucs_list_is_empty(&ep->pending)) {
        uct_cuda_rc_am_list_leave(&ep->waiting_link);
    }

    return ucs_container_of(pending, uct_pending_req_t, priv);
}

ucs_status_t uct_cuda_rc_am_pending_add(uct_ep_h uct_ep, uct_pending_req_t *req,
                                        unsigned flags)
{
    uct_cuda_rc_am_ep_t *ep = uct_cuda_rc_am_ep_of(uct_ep);

    if (ucs_list_is_empty(&ep->pending) && !uct_cuda_rc_am_is_blocked(ep)) {
        return UCS_ERR_BUSY;
    }

    uct_cuda_rc_am_pending_insert(ep, ep->pending.prev, req);
    return UCS_OK;
}

void uct_cuda_rc_am_pending_purge(uct_ep_h uct_ep,
                                  uct_pending_purge_callback_t cb, void *arg)
{
    uct_cuda_rc_am_ep_t *ep = uct_cuda_rc_am_ep_of(uct_ep);

    while (!ucs_list_is_empty(&ep->pending)) {
        uct_pending_req_t *req = uct_cuda_rc_am_pending_pop(ep);

        if (cb != NULL) {
            cb(req, arg);
        } else {
            ucs_warn("cuda_rc endpoint %p dropped pending request %p", ep, req);
        }
    }
}

/* Returns 0 if the endpoint's next request is not to be called now */
static int uct_cuda_rc_am_pending_call(uct_cuda_rc_am_iface_t *iface,
                                       uct_cuda_rc_am_ep_t *ep)
{
    /* Dequeue first, since a request that succeeds may be freed */
    uct_pending_req_t *req = uct_cuda_rc_am_pending_pop(ep);
    ucs_status_t status;

    iface->dispatch_ep = ep;
    iface->may_send    = 1;
    status             = req->func(req);
    if (iface->dispatch_ep == NULL) {
        return 0; /* It has destroyed the endpoint */
    }

    iface->dispatch_ep = NULL;
    if (status != UCS_OK) {
        uct_cuda_rc_am_pending_insert(ep, &ep->pending, req);
    }
    return !UCS_STATUS_IS_ERR(status) && !ucs_list_is_empty(&ep->pending) &&
           !uct_cuda_rc_am_is_blocked(ep);
}

unsigned uct_cuda_rc_am_pending_dispatch(uct_cuda_rc_am_iface_t *iface)
{
    ucs_list_link_t unvisited;
    unsigned count = 0;

    /* A request may purge or destroy any endpoint, which unlinks it */
    ucs_list_head_init(&unvisited);
    ucs_list_splice_tail(&unvisited, &iface->waiting_eps);
    ucs_list_head_init(&iface->waiting_eps);
    while (!ucs_list_is_empty(&unvisited)) {
        uct_cuda_rc_am_ep_t *ep = ucs_list_head(&unvisited, uct_cuda_rc_am_ep_t,
                                                waiting_link);
        const uint64_t head     = ep->head;

        uct_cuda_rc_am_list_move(&iface->waiting_eps, &ep->waiting_link);
        if (!uct_cuda_rc_am_is_blocked(ep)) {
            /* A peer that keeps up must not keep the others waiting */
            do {
                ++count;
            } while (uct_cuda_rc_am_pending_call(iface, ep) &&
                     ((ep->head - head) < UCT_CUDA_RC_QUEUE_SIZE));
        }
    }

    return count;
}

int uct_cuda_rc_am_pending_await(uct_cuda_rc_am_iface_t *iface)
{
    uct_cuda_rc_am_ep_t *ep;
    int must_wait = 1;

    ucs_list_for_each (ep, &iface->waiting_eps, waiting_link) {
        must_wait &= uct_cuda_rc_am_is_blocked(ep);
    }

    return must_wait;
}
