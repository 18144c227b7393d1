/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "pending.h"

#include <ucs/sys/math.h>

/* Lives in the request's private bytes */
typedef struct {
    ucs_list_link_t link;
    uint32_t epoch;
} UCS_S_MAY_ALIAS uct_cuda_rc_pending_t;

_Static_assert(sizeof(uct_cuda_rc_pending_t) <= UCT_PENDING_REQ_PRIV_LEN,
               "no room in a pending request");

static uct_pending_req_t *
uct_cuda_rc_pending_req(uct_cuda_rc_pending_t *pending)
{
    return ucs_container_of(pending, uct_pending_req_t, priv);
}

static uct_cuda_rc_pending_t *
uct_cuda_rc_pending_first(const uct_cuda_rc_ep_t *ep)
{
    return ucs_list_head(&ep->pending, uct_cuda_rc_pending_t, link);
}

static void uct_cuda_rc_pending_insert(uct_cuda_rc_ep_t *ep,
                                       ucs_list_link_t *after,
                                       uct_cuda_rc_pending_t *pending)
{
    if (ucs_list_is_empty(&ep->pending)) {
        ucs_list_add_tail(&uct_cuda_rc_iface_of(ep->super.iface)->waiting_eps,
                          &ep->waiting_link);
    }

    ucs_list_insert_after(after, &pending->link);
}

static uct_cuda_rc_pending_t *uct_cuda_rc_pending_pop(uct_cuda_rc_ep_t *ep)
{
    uct_cuda_rc_pending_t *pending = ucs_list_extract_head(
            &ep->pending, uct_cuda_rc_pending_t, link);

    if (ucs_list_is_empty(&ep->pending)) {
        ucs_list_del(&ep->waiting_link);
    }

    return pending;
}

/* Whether work of an earlier epoch holds the operation back. Work on its own
 * stream does not, since stream order covers that. */
static int uct_cuda_rc_pending_is_fenced(uct_cuda_rc_iface_t *iface,
                                         const uct_cuda_rc_stream_t *own,
                                         uint32_t epoch)
{
    uct_cuda_rc_stream_t *stream;
    uct_cuda_rc_ep_t *ep;
    int is_settled = 1;

    ucs_list_for_each (ep, &iface->waiting_eps, waiting_link) {
        if (UCS_CIRCULAR_COMPARE32(uct_cuda_rc_pending_first(ep)->epoch, <,
                                   epoch)) {
            return 1;
        }
    }

    ucs_list_for_each (stream, &iface->streams, link) {
        if ((uct_cuda_rc_stream_outstanding(stream) > 0) &&
            UCS_CIRCULAR_COMPARE32(
                    uct_cuda_rc_stream_op(stream, stream->completed)->epoch, <,
                    epoch)) {
            if (stream != own) {
                return 1;
            }
            is_settled = 0;
        }
    }

    if (is_settled) {
        iface->settled_epoch = epoch;
    }

    return 0;
}

int uct_cuda_rc_pending_must_wait(uct_cuda_rc_iface_t *iface,
                                  const uct_cuda_rc_stream_t *stream,
                                  uint32_t epoch)
{
    return uct_cuda_rc_stream_is_full(stream) ||
           ((epoch != iface->settled_epoch) &&
            uct_cuda_rc_pending_is_fenced(iface, stream, epoch));
}

/* A request does not say which stream it needs. Guess the endpoint's last
 * stream; the request's own attempt corrects the guess. */
static int uct_cuda_rc_pending_can_try(uct_cuda_rc_ep_t *ep, uint32_t epoch)
{
    return (ep->stream == NULL) || (ep->status != UCS_OK) ||
           !uct_cuda_rc_pending_must_wait(uct_cuda_rc_iface_of(ep->super.iface),
                                          ep->stream, epoch);
}

ucs_status_t uct_cuda_rc_ep_pending_add(uct_ep_h uct_ep, uct_pending_req_t *req,
                                        unsigned flags)
{
    uct_cuda_rc_iface_t *iface     = uct_cuda_rc_iface_of(uct_ep->iface);
    uct_cuda_rc_pending_t *pending = (uct_cuda_rc_pending_t *)req->priv;
    uct_cuda_rc_ep_t *ep           = uct_cuda_rc_ep_of(uct_ep);

    if (ucs_list_is_empty(&ep->pending) &&
        uct_cuda_rc_pending_can_try(ep, iface->epoch)) {
        return UCS_ERR_BUSY;
    }

    if (ep->stream != NULL) {
        uct_cuda_rc_burst_prolong(&ep->stream->burst);
    }

    pending->epoch = iface->epoch;
    uct_cuda_rc_pending_insert(ep, ep->pending.prev, pending);
    return UCS_OK;
}

void uct_cuda_rc_ep_pending_purge(uct_ep_h uct_ep,
                                  uct_pending_purge_callback_t cb, void *arg)
{
    uct_cuda_rc_ep_t *ep = uct_cuda_rc_ep_of(uct_ep);

    while (!ucs_list_is_empty(&ep->pending)) {
        uct_pending_req_t *req = uct_cuda_rc_pending_req(
                uct_cuda_rc_pending_pop(ep));

        /* A fence may have held other endpoints behind this request */
        uct_cuda_rc_wakeup_interrupt(uct_cuda_rc_iface_of(uct_ep->iface));
        if (cb != NULL) {
            cb(req, arg);
        } else {
            ucs_warn("cuda_rc endpoint %p dropped pending request %p", ep, req);
        }
    }
}

void uct_cuda_rc_pending_cleanup(uct_cuda_rc_ep_t *ep)
{
    uct_cuda_rc_iface_t *iface = uct_cuda_rc_iface_of(ep->super.iface);

    uct_cuda_rc_ep_pending_purge(&ep->super, NULL, NULL);
    if (iface->dispatch.ep == ep) {
        iface->dispatch.ep = NULL;
    }
}

static uct_cuda_rc_ep_t *
uct_cuda_rc_pending_find_ready(uct_cuda_rc_iface_t *iface)
{
    uct_cuda_rc_ep_t *ep;

    ucs_list_for_each (ep, &iface->waiting_eps, waiting_link) {
        if (uct_cuda_rc_pending_can_try(ep,
                                        uct_cuda_rc_pending_first(ep)->epoch)) {
            return ep;
        }
    }

    return NULL;
}

int uct_cuda_rc_pending_is_ready(uct_cuda_rc_iface_t *iface)
{
    return uct_cuda_rc_pending_find_ready(iface) != NULL;
}

/* The requests of a long queue have left the CPU cache. Each is embedded in a
 * larger struct of the caller's, which its callback reads. */
static void uct_cuda_rc_pending_prefetch(const void *pending)
{
    for (int offset = -256; offset <= 0; offset += 64) {
        ucs_write_prefetch(UCS_PTR_BYTE_OFFSET(pending, offset));
    }
}

static ucs_status_t uct_cuda_rc_pending_call(uct_cuda_rc_iface_t *iface,
                                             uct_cuda_rc_ep_t *ep)
{
    /* Dequeue first, since a request that succeeds may be freed */
    uct_cuda_rc_pending_t *pending = uct_cuda_rc_pending_pop(ep);
    uct_pending_req_t *req         = uct_cuda_rc_pending_req(pending);
    ucs_status_t status;

    /* Endpoints that share a stream take turns */
    if (!ucs_list_is_empty(&ep->pending)) {
        ucs_list_del(&ep->waiting_link);
        ucs_list_add_tail(&iface->waiting_eps, &ep->waiting_link);
        uct_cuda_rc_pending_prefetch(uct_cuda_rc_pending_first(ep)->link.next);
    }

    iface->dispatch.ep       = ep;
    iface->dispatch.epoch    = pending->epoch;
    iface->dispatch.may_post = 1;
    status                   = req->func(req);
    if ((status != UCS_OK) && (iface->dispatch.ep == ep)) {
        pending->epoch = iface->dispatch.epoch;
        uct_cuda_rc_pending_insert(ep, &ep->pending, pending);
    }

    iface->dispatch.ep = NULL;
    return status;
}

unsigned uct_cuda_rc_pending_dispatch(uct_cuda_rc_iface_t *iface)
{
    uct_cuda_rc_ep_t *ep;
    unsigned count = 0;

    /* Do not recurse if a request's callback calls progress */
    if (iface->dispatch.ep != NULL) {
        return 0;
    }

    while (((ep = uct_cuda_rc_pending_find_ready(iface)) != NULL) &&
           !UCS_STATUS_IS_ERR(uct_cuda_rc_pending_call(iface, ep))) {
        ++count;
    }

    return count;
}
