/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "ep.h"
#include "conn.h"
#include "flush.h"
#include "pending.h"

#include <common/clock.h>
#include <common/shared_memory.h>
#include <ucs/debug/log_def.h>

#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>

#define UCT_CUDA_RC_AM_RETRY_TIME (10 * UCX_CUDA_MSEC)

/* The queue waits in the socket until the peer takes it, even if we exit. So
 * the endpoint can send at once. */
static ucs_status_t uct_cuda_rc_am_ep_offer_queue(uct_cuda_rc_am_ep_t *ep)
{
    uct_cuda_rc_am_conn_t *conn = &ep->conn;
    uct_cuda_rc_message_t message;
    ucs_status_t status;
    int fd;

    conn->queue = ucx_cuda_shared_create("cuda_rc queue", sizeof(*conn->queue),
                                         &fd);
    if (conn->queue == NULL) {
        ucs_error("cuda_rc cannot create a message queue: %m");
        return UCS_ERR_NO_MEMORY;
    }

    /* The peer may be asleep, and sets it again only for a wake-up that it
     * reads */
    conn->queue->wants_message = 1;
    uct_cuda_rc_message_init(&message, UCT_CUDA_RC_MESSAGE_QUEUE);
    message.number = ep->peer.secret;
    status         = uct_cuda_rc_socket_send(conn->fd, &message, fd);
    close(fd);
    return status;
}

static ucs_status_t uct_cuda_rc_am_ep_connect(uct_cuda_rc_am_ep_t *ep)
{
    uct_cuda_rc_am_iface_t *iface = uct_cuda_rc_am_iface_of(ep->super.iface);
    ucs_status_t status;

    status = uct_cuda_rc_socket_connect(ep->peer.socket_id, &ep->conn.fd);
    if (status == UCS_OK) {
        status = uct_cuda_rc_am_ep_offer_queue(ep);
    }
    if (status == UCS_OK) {
        status = uct_cuda_rc_am_watch(iface, &ep->conn.fd, &ep->conn);
    }
    if (status != UCS_OK) {
        uct_cuda_rc_am_conn_cleanup(iface, &ep->conn);
    }
    return status;
}

/* A timer in the socket's place brings progress, or a sleeper, back to it */
static ucs_status_t uct_cuda_rc_am_ep_connect_later(uct_cuda_rc_am_ep_t *ep)
{
    const struct itimerspec once = {
            .it_value.tv_nsec = UCT_CUDA_RC_AM_RETRY_TIME};
    int *const fd_p = &ep->conn.fd;

    *fd_p = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (*fd_p < 0) {
        ucs_error("cuda_rc cannot connect to a peer: %m");
        return UCS_ERR_IO_ERROR;
    }

    (void)timerfd_settime(*fd_p, 0, &once, NULL);
    uct_cuda_rc_socket_adopt(fd_p);
    return uct_cuda_rc_am_watch(uct_cuda_rc_am_iface_of(ep->super.iface), fd_p,
                                &ep->conn);
}

void uct_cuda_rc_am_ep_retry(uct_cuda_rc_am_ep_t *ep)
{
    ucs_status_t status;

    uct_cuda_rc_am_conn_hang_up(uct_cuda_rc_am_iface_of(ep->super.iface),
                                &ep->conn);
    status = uct_cuda_rc_am_ep_connect(ep);

    /* The kernel bounds the connections and descriptors that nobody has taken
     */
    if (status == UCS_ERR_EXCEEDS_LIMIT) {
        status = uct_cuda_rc_am_ep_connect_later(ep);
    }
    if (status != UCS_OK) {
        uct_cuda_rc_am_ep_lose_peer(ep);
    }
}

ucs_status_t uct_cuda_rc_am_ep_create(const uct_ep_params_t *params,
                                      uct_ep_h *ep_p)
{
    const uct_iface_is_reachable_params_t peer = uct_cuda_rc_address_of(params);
    const char *flaw                           = uct_cuda_rc_address_flaw(
                                      &peer, sizeof(uct_cuda_rc_am_addr_t), UCT_CUDA_RC_AM_VERSION);
    uct_cuda_rc_am_ep_t *ep;

    if (flaw != NULL) {
        ucs_error("cuda_rc cannot connect to a peer: %s", flaw);
        return UCS_ERR_UNREACHABLE;
    }

    ep = calloc(1, sizeof(*ep));
    if (ep == NULL) {
        ucs_error("no memory for a cuda_rc endpoint");
        return UCS_ERR_NO_MEMORY;
    }

    ep->super.iface = params->iface;
    ep->conn.is_ep  = 1;
    memcpy(&ep->peer, params->iface_addr, sizeof(ep->peer));
    ucs_list_head_init(&ep->pending);
    ucs_list_head_init(&ep->waiting_link);
    ucs_list_head_init(&ep->failed_link);

    /* Also for a peer that is gone, so that the error handler tells of it */
    if ((uct_cuda_rc_am_ep_connect(ep) != UCS_OK) &&
        (uct_cuda_rc_am_ep_connect_later(ep) != UCS_OK)) {
        free(ep);
        return UCS_ERR_IO_ERROR;
    }

    *ep_p = &ep->super;
    return UCS_OK;
}

void uct_cuda_rc_am_ep_destroy(uct_ep_h uct_ep)
{
    uct_cuda_rc_am_iface_t *iface = uct_cuda_rc_am_iface_of(uct_ep->iface);
    uct_cuda_rc_am_ep_t *ep       = uct_cuda_rc_am_ep_of(uct_ep);

    ep->status = UCS_ERR_CANCELED;
    uct_cuda_rc_am_pending_purge(uct_ep, NULL, NULL);
    uct_cuda_rc_am_flushes_cancel(ep);
    if (iface->dispatch_ep == ep) {
        iface->dispatch_ep = NULL;
    }

    ucs_list_del(&ep->failed_link);
    uct_cuda_rc_am_conn_cleanup(iface, &ep->conn);
    free(ep);
}

int uct_cuda_rc_am_ep_is_connected(uct_ep_h ep,
                                   const uct_ep_is_connected_params_t *params)
{
    return (params->field_mask & UCT_EP_IS_CONNECTED_FIELD_IFACE_ADDR) &&
           uct_cuda_rc_address_equals(params->iface_addr,
                                      &uct_cuda_rc_am_ep_of(ep)->peer,
                                      sizeof(uct_cuda_rc_am_addr_t));
}

void uct_cuda_rc_am_ep_lose_peer(uct_cuda_rc_am_ep_t *ep)
{
    uct_cuda_rc_am_iface_t *iface = uct_cuda_rc_am_iface_of(ep->super.iface);

    uct_cuda_rc_am_conn_hang_up(iface, &ep->conn);
    uct_cuda_rc_am_list_move(&iface->failed_eps, &ep->failed_link);
}

unsigned uct_cuda_rc_am_eps_report(uct_cuda_rc_am_iface_t *iface)
{
    unsigned count = 0;

    /* A handler may destroy any endpoint */
    for (; !ucs_list_is_empty(&iface->failed_eps); ++count) {
        uct_cuda_rc_am_ep_t *ep = ucs_list_head(
                &iface->failed_eps, uct_cuda_rc_am_ep_t, failed_link);

        uct_cuda_rc_am_list_leave(&ep->failed_link);
        ep->status = UCS_ERR_CONNECTION_RESET;
        ucs_debug("cuda_rc endpoint %p has lost its peer", ep);
        uct_cuda_rc_base_iface_report(&ep->super, ep->status);
    }

    return count;
}
