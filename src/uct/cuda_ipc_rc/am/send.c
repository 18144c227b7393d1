/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "send.h"
#include "conn.h"

#include <common/invariant.h>
#include <ucs/debug/log_def.h>

#include <string.h>

/* Lives in the request's private bytes */
typedef struct {
    ucs_list_link_t link;
} UCS_S_MAY_ALIAS uct_cuda_rc_am_pending_t;

/* Whether a send would not have to wait. On a failed endpoint it fails. */
static int uct_cuda_rc_am_can_try(uct_cuda_rc_am_ep_t *ep)
{
    if ((ep->status != UCS_OK) || (ep->conn.queue == NULL)) {
        return ep->status != UCS_OK;
    }

    if (!uct_cuda_rc_queue_has_room(ep->head, ep->tail)) {
        ep->tail = ep->conn.queue->tail;
        if (!uct_cuda_rc_queue_is_sound(ep->head, ep->tail)) {
            uct_cuda_rc_am_conn_break(&ep->conn);
        }
    }

    return uct_cuda_rc_queue_has_room(ep->head, ep->tail);
}

/* False if an operation would overtake the endpoint's pending requests */
static int uct_cuda_rc_am_has_turn(const uct_cuda_rc_am_ep_t *ep)
{
    const uct_cuda_rc_am_iface_t *iface = uct_cuda_rc_am_iface_of(
            ep->super.iface);

    return ucs_list_is_empty(&ep->pending) ||
           ((iface->dispatch_ep == ep) && iface->may_send);
}

static ucs_status_t uct_cuda_rc_am_reserve(uct_cuda_rc_am_ep_t *ep, uint8_t id,
                                           size_t length, char **payload_p)
{
    if ((id >= UCT_AM_ID_MAX) || (length > UCT_CUDA_RC_AM_MAX_LENGTH)) {
        ucs_error("an active message of cuda_rc needs an id below %d and at "
                  "most %d bytes, not %d and %zu",
                  (int)UCT_AM_ID_MAX, UCT_CUDA_RC_AM_MAX_LENGTH, id, length);
        return UCS_ERR_INVALID_PARAM;
    }

    if (ep->status != UCS_OK) {
        return ep->status;
    }

    if (!uct_cuda_rc_am_has_turn(ep) || !uct_cuda_rc_am_can_try(ep)) {
        return UCS_ERR_NO_RESOURCE;
    }

    *payload_p = uct_cuda_rc_queue_payload(ep->conn.queue, ep->head);
    return UCS_OK;
}

static void uct_cuda_rc_am_commit(uct_cuda_rc_am_ep_t *ep, uint8_t id,
                                  size_t length)
{
    uct_cuda_rc_am_iface_t *iface = uct_cuda_rc_am_iface_of(ep->super.iface);

    UCX_CUDA_ASSERT(length <= UCT_CUDA_RC_AM_MAX_LENGTH);
    if (iface->dispatch_ep == ep) {
        iface->may_send = 0;
    }

    ep->head = uct_cuda_rc_queue_push(ep->conn.queue, ep->head, id, length);
    if (uct_cuda_rc_queue_take_request(&ep->conn.queue->wants_message)) {
        uct_cuda_rc_am_conn_wake(&ep->conn);
    }
}

ucs_status_t uct_cuda_rc_am_short_iov(uct_ep_h uct_ep, uint8_t id,
                                      const uct_iov_t *iov, size_t iovcnt)
{
    uct_cuda_rc_am_ep_t *ep = uct_cuda_rc_am_ep_of(uct_ep);
    size_t length           = 0;
    ucs_status_t status;
    char *payload;

    for (size_t i = 0; i < iovcnt; ++i) {
        length += iov[i].length * iov[i].count;
    }

    status = uct_cuda_rc_am_reserve(ep, id, length, &payload);
    if (status != UCS_OK) {
        return status;
    }

    /* As in UCX's own transports, the stride is taken to be the length */
    for (size_t i = 0; i < iovcnt; ++i) {
        if (iov[i].length * iov[i].count > 0) {
            payload = mempcpy(payload, iov[i].buffer,
                              iov[i].length * iov[i].count);
        }
    }

    uct_cuda_rc_am_commit(ep, id, length);
    return UCS_OK;
}

ucs_status_t uct_cuda_rc_am_short(uct_ep_h ep, uint8_t id, uint64_t header,
                                  const void *payload, unsigned length)
{
    const uct_iov_t iov[] = {
            {.buffer = &header, .length = sizeof(header), .count = 1},
            {.buffer = (void *)payload, .length = length, .count = 1}};

    return uct_cuda_rc_am_short_iov(ep, id, iov, ucs_static_array_size(iov));
}

ssize_t uct_cuda_rc_am_bcopy(uct_ep_h uct_ep, uint8_t id,
                             uct_pack_callback_t pack_cb, void *arg,
                             unsigned flags)
{
    uct_cuda_rc_am_ep_t *ep = uct_cuda_rc_am_ep_of(uct_ep);
    ucs_status_t status;
    char *payload;
    size_t length;

    status = uct_cuda_rc_am_reserve(ep, id, 0, &payload);
    if (status != UCS_OK) {
        return status;
    }

    length = pack_cb(payload, arg);
    uct_cuda_rc_am_commit(ep, id, length);
    return (ssize_t)length;
}

ucs_status_t uct_cuda_rc_am_ep_flush(uct_ep_h uct_ep, unsigned flags,
                                     uct_completion_t *comp)
{
    const uct_cuda_rc_am_ep_t *ep = uct_cuda_rc_am_ep_of(uct_ep);

    if (flags & UCT_FLUSH_FLAG_CANCEL) {
        return UCS_OK;
    }

    return ((ep->status != UCS_OK) || uct_cuda_rc_am_has_turn(ep)) ?
                   ep->status :
                   UCS_ERR_NO_RESOURCE;
}

ucs_status_t uct_cuda_rc_am_iface_flush(uct_iface_h iface, unsigned flags,
                                        uct_completion_t *comp)
{
    if (comp != NULL) {
        return UCS_ERR_UNSUPPORTED;
    }

    return ucs_list_is_empty(&uct_cuda_rc_am_iface_of(iface)->waiting_eps) ?
                   UCS_OK :
                   UCS_INPROGRESS;
}

/* If so, it asks for a wake-up, since another thread may be asleep already.
 * Once for each arm is enough, as a wake-up stays readable until the next. */
static int uct_cuda_rc_am_is_blocked(uct_cuda_rc_am_ep_t *ep)
{
    const uint64_t num_arms =
            uct_cuda_rc_am_iface_of(ep->super.iface)->num_arms;

    if (uct_cuda_rc_am_can_try(ep)) {
        return 0;
    }

    if ((ep->arm_number == num_arms) || (ep->conn.queue == NULL)) {
        return 1;
    }

    ep->arm_number             = num_arms;
    ep->conn.queue->wants_room = 1;
    return !uct_cuda_rc_am_can_try(ep);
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

int uct_cuda_rc_am_pending_arm(uct_cuda_rc_am_iface_t *iface)
{
    uct_cuda_rc_am_ep_t *ep;
    int is_blocked = 1;

    ++iface->num_arms;
    ucs_list_for_each (ep, &iface->waiting_eps, waiting_link) {
        is_blocked &= uct_cuda_rc_am_is_blocked(ep);
    }

    return is_blocked;
}
