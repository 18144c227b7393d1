/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "progress.h"
#include "conn.h"
#include "ep.h"
#include "flush.h"
#include "pending.h"
#include "receive.h"

#include <common/clock.h>

#include <sys/epoll.h>

/* How long a polling worker may overlook a new sender or a lost peer */
#define UCT_CUDA_RC_AM_CHECK_TIME (200 * UCX_CUDA_USEC)

#define UCT_CUDA_RC_AM_MAX_EVENTS 64

static int uct_cuda_rc_am_is_wakeup(const struct epoll_event *event)
{
    const uct_cuda_rc_am_conn_t *conn = event->data.ptr;

    return (event->events == EPOLLIN) && (conn != NULL) &&
           (conn->queue != NULL);
}

static void uct_cuda_rc_am_handle_event(uct_cuda_rc_am_iface_t *iface,
                                        uct_cuda_rc_am_conn_t *conn)
{
    if (conn == NULL) {
        uct_cuda_rc_am_senders_accept(iface);
    } else if (conn->is_ep && (conn->queue == NULL)) {
        uct_cuda_rc_am_ep_retry(
                ucs_container_of(conn, uct_cuda_rc_am_ep_t, conn));
    } else if (conn->is_ep) {
        uct_cuda_rc_am_ep_lose_peer(
                ucs_container_of(conn, uct_cuda_rc_am_ep_t, conn));
    } else if (conn->queue != NULL) {
        uct_cuda_rc_am_sender_hang_up(
                iface, ucs_container_of(conn, uct_cuda_rc_am_sender_t, conn));
    }
}

/* Runs no callback, which could free what a later event names. It leaves the
 * wake-ups unread, as they may be for another thread that is asleep. */
static unsigned uct_cuda_rc_am_check_sockets(uct_cuda_rc_am_iface_t *iface)
{
    struct epoll_event events[UCT_CUDA_RC_AM_MAX_EVENTS];
    const int num_events = epoll_wait(iface->epoll_fd, events,
                                      UCT_CUDA_RC_AM_MAX_EVENTS, 0);
    unsigned count       = 0;

    for (int i = 0; i < num_events; ++i) {
        if (!uct_cuda_rc_am_is_wakeup(&events[i])) {
            uct_cuda_rc_am_handle_event(iface, events[i].data.ptr);
            count += (events[i].data.ptr != NULL);
        }
    }

    /* All that a lost peer has sent is delivered before its loss is reported */
    if (!ucs_list_is_empty(&iface->failed_eps)) {
        uct_cuda_rc_am_senders_accept(iface);
    }
    uct_cuda_rc_am_senders_check(iface);
    return count;
}

unsigned uct_cuda_rc_am_progress(uct_iface_h uct_iface)
{
    uct_cuda_rc_am_iface_t *iface = uct_cuda_rc_am_iface_of(uct_iface);
    const uint64_t now            = ucx_cuda_now();
    unsigned count                = 0;

    /* Do not recurse if a callback calls progress */
    if (iface->is_in_progress) {
        return 0;
    }

    iface->is_in_progress = 1;
    if (now >= iface->next_check) {
        iface->next_check = now + UCT_CUDA_RC_AM_CHECK_TIME;
        count += uct_cuda_rc_am_check_sockets(iface);
    }

    count += uct_cuda_rc_am_senders_deliver(iface, now);
    if (!ucs_list_is_empty(&iface->flushes)) {
        count += uct_cuda_rc_am_flushes_progress(iface);
    }
    count += uct_cuda_rc_am_eps_report(iface);
    if (!ucs_list_is_empty(&iface->waiting_eps)) {
        count += uct_cuda_rc_am_pending_dispatch(iface);
    }

    iface->is_in_progress = 0;
    return count;
}

ucs_status_t uct_cuda_rc_am_event_fd_get(uct_iface_h iface, int *fd_p)
{
    *fd_p = uct_cuda_rc_am_iface_of(iface)->epoll_fd;
    return UCS_OK;
}

static uct_cuda_rc_am_ep_t *
uct_cuda_rc_am_woken_ep(const struct epoll_event *event)
{
    uct_cuda_rc_am_conn_t *conn = event->data.ptr;

    return (uct_cuda_rc_am_is_wakeup(event) && conn->is_ep) ?
                   ucs_container_of(conn, uct_cuda_rc_am_ep_t, conn) :
                   NULL;
}

/* Reads a wake-up only once its work is done and the next has been asked for.
 * So the descriptor is readable as long as there is work, whoever has armed.
 * Returns whether there is none. */
static int uct_cuda_rc_am_drain_sockets(uct_cuda_rc_am_iface_t *iface)
{
    struct epoll_event events[UCT_CUDA_RC_AM_MAX_EVENTS];
    const int num_events = epoll_wait(iface->epoll_fd, events,
                                      UCT_CUDA_RC_AM_MAX_EVENTS, 0);
    int is_idle          = (num_events < UCT_CUDA_RC_AM_MAX_EVENTS);
    uct_cuda_rc_am_ep_t *ep;
    int eps_wait;

    for (int i = 0; i < num_events; ++i) {
        uct_cuda_rc_am_conn_t *conn = events[i].data.ptr;

        if (!uct_cuda_rc_am_is_wakeup(&events[i])) {
            iface->next_check = 0;
            is_idle           = 0;
        } else if (conn->is_ep) {
            uct_cuda_rc_am_woken_ep(&events[i])->has_asked = 0;
        } else if (uct_cuda_rc_am_sender_await(ucs_container_of(
                           conn, uct_cuda_rc_am_sender_t, conn))) {
            uct_cuda_rc_am_conn_drain(conn);
        } else {
            iface->next_sweep = 0;
            is_idle           = 0;
        }
    }

    eps_wait = uct_cuda_rc_am_pending_await(iface) &&
               uct_cuda_rc_am_flushes_await(iface);
    for (int i = 0; i < num_events; ++i) {
        if ((ep = uct_cuda_rc_am_woken_ep(&events[i])) == NULL) {
            continue;
        }
        if (eps_wait) {
            uct_cuda_rc_am_conn_drain(&ep->conn);
        } else {
            ep->has_asked = 1;
        }
    }

    return is_idle && eps_wait;
}

/* Arms for all events, whichever are asked for, as they share the sockets */
ucs_status_t uct_cuda_rc_am_event_arm(uct_iface_h uct_iface, unsigned events)
{
    uct_cuda_rc_am_iface_t *iface = uct_cuda_rc_am_iface_of(uct_iface);

    /* After UCS_ERR_BUSY from an interface that it does not progress, UCP would
     * stop watching the descriptor and let the program sleep */
    return (uct_cuda_rc_am_drain_sockets(iface) ||
            (iface->super.progress_flags == 0)) ?
                   UCS_OK :
                   UCS_ERR_BUSY;
}
