/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "send.h"
#include "pending.h"
#include "window.h"

#include <common/invariant.h>
#include <ucs/debug/log_def.h>

#include <string.h>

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

    if ((ep->conn.queue == NULL) ||
        !uct_cuda_rc_am_window_is_within(ep, UCT_CUDA_RC_QUEUE_MAX_FILL) ||
        !uct_cuda_rc_am_pending_take_turn(ep)) {
        return UCS_ERR_NO_RESOURCE;
    }

    *payload_p = uct_cuda_rc_queue_payload(ep->conn.queue, ep->head);
    return UCS_OK;
}

static void uct_cuda_rc_am_commit(uct_cuda_rc_am_ep_t *ep, uint8_t id,
                                  size_t length)
{
    UCX_CUDA_ASSERT(length <= UCT_CUDA_RC_AM_MAX_LENGTH);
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
