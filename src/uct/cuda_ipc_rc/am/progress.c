/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "progress.h"
#include "conn.h"
#include "ep.h"
#include "receive.h"
#include "send.h"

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

/* Returns 0 if the sockets have more than wake-ups, which is for progress */
static int uct_cuda_rc_am_drain_sockets(uct_cuda_rc_am_iface_t *iface)
{
    struct epoll_event events[UCT_CUDA_RC_AM_MAX_EVENTS];
    const int num_events = epoll_wait(iface->epoll_fd, events,
                                      UCT_CUDA_RC_AM_MAX_EVENTS, 0);
    int is_quiet         = (num_events < UCT_CUDA_RC_AM_MAX_EVENTS);

    for (int i = 0; i < num_events; ++i) {
        const uct_cuda_rc_am_conn_t *conn = events[i].data.ptr;

        if (!uct_cuda_rc_am_is_wakeup(&events[i])) {
            is_quiet = 0;
        } else if (!uct_cuda_rc_am_conn_drain(conn)) {
            uct_cuda_rc_am_conn_break(conn);
            is_quiet = 0;
        }
    }

    if (!is_quiet) {
        iface->next_check = 0;
    }
    return is_quiet;
}

ucs_status_t uct_cuda_rc_am_event_arm(uct_iface_h uct_iface, unsigned events)
{
    uct_cuda_rc_am_iface_t *iface = uct_cuda_rc_am_iface_of(uct_iface);

    /* Both kinds, whatever was asked, as draining may take another's wake-up */
    const int is_quiet   = uct_cuda_rc_am_drain_sockets(iface);
    const int is_blocked = uct_cuda_rc_am_pending_arm(iface);

    return (uct_cuda_rc_am_senders_arm(iface) && is_blocked && is_quiet) ?
                   UCS_OK :
                   UCS_ERR_BUSY;
}
