/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "conn.h"

#include <ucs/debug/log_def.h>

#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>

ucs_status_t uct_cuda_rc_am_watch(uct_cuda_rc_am_iface_t *iface, int *fd_p,
                                  uct_cuda_rc_am_conn_t *conn)
{
    struct epoll_event event = {.events   = EPOLLIN | EPOLLRDHUP,
                                .data.ptr = conn};

    if (epoll_ctl(iface->epoll_fd, EPOLL_CTL_ADD, *fd_p, &event) != 0) {
        ucs_error("cuda_rc cannot watch a socket: %m");
        uct_cuda_rc_socket_close(fd_p);
        return UCS_ERR_IO_ERROR;
    }

    return UCS_OK;
}

void uct_cuda_rc_am_conn_break(const uct_cuda_rc_am_conn_t *conn)
{
    ucs_diag("cuda_rc drops a peer that has broken the protocol");
    (void)shutdown(conn->fd, SHUT_RDWR);
}

void uct_cuda_rc_am_conn_hang_up(uct_cuda_rc_am_iface_t *iface,
                                 uct_cuda_rc_am_conn_t *conn)
{
    if (conn->fd != UCT_CUDA_RC_NO_FD) {
        /* A close would not do this while a new child has its copy */
        (void)epoll_ctl(iface->epoll_fd, EPOLL_CTL_DEL, conn->fd, NULL);
        uct_cuda_rc_socket_close(&conn->fd);
    }
}

void uct_cuda_rc_am_conn_cleanup(uct_cuda_rc_am_iface_t *iface,
                                 uct_cuda_rc_am_conn_t *conn)
{
    uct_cuda_rc_am_conn_hang_up(iface, conn);
    if (conn->queue != NULL) {
        munmap(conn->queue, sizeof(*conn->queue));
        conn->queue = NULL;
    }
}

void uct_cuda_rc_am_conn_wake(const uct_cuda_rc_am_conn_t *conn)
{
    uct_cuda_rc_message_t message;

    /* A full socket is readable already, and a broken one shows in the set */
    uct_cuda_rc_message_init(&message, UCT_CUDA_RC_MESSAGE_WAKE);
    (void)uct_cuda_rc_socket_send(conn->fd, &message, UCT_CUDA_RC_NO_FD);
}

void uct_cuda_rc_am_conn_drain(const uct_cuda_rc_am_conn_t *conn)
{
    uct_cuda_rc_message_t message;
    const ucs_status_t status = uct_cuda_rc_socket_recv(conn->fd, &message,
                                                        NULL);

    if (UCS_STATUS_IS_ERR(status) ||
        ((status == UCS_OK) && (message.type != UCT_CUDA_RC_MESSAGE_WAKE))) {
        uct_cuda_rc_am_conn_break(conn);
    }
}
