/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "link.h"

#include <common/local_socket.h>
#include <common/shared_memory.h>
#include <ucs/debug/log_def.h>

#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#define UCP_EXT_LINK_PREFIX  "ucp_ext-channel"
#define UCP_EXT_LINK_FLAGS   (SOCK_CLOEXEC | SOCK_NONBLOCK)
#define UCP_EXT_LINK_BACKLOG 8


static ucs_status_t ucp_ext_link_failure(const char *call)
{
    ucs_error("cannot set a channel up: %s failed: %m", call);
    return UCS_ERR_IO_ERROR;
}

static ucs_status_t ucp_ext_link_unreachable(const char *reason)
{
    ucs_diag("a channel cannot reach its other end, which %s", reason);
    return UCS_ERR_UNREACHABLE;
}

static void ucp_ext_link_close_fd(int *fd_p)
{
    if (*fd_p >= 0) {
        close(*fd_p);
        *fd_p = -1;
    }
}

ucs_status_t ucp_ext_link_open(ucp_ext_link_t *link)
{
    struct sockaddr_un name;
    socklen_t length;

    *link = (ucp_ext_link_t){.listener = -1, .outgoing = -1, .incoming = -1};
    if ((getrandom(&link->id, sizeof(link->id), 0) < 0) ||
        (getrandom(&link->secret, sizeof(link->secret), 0) < 0)) {
        return ucp_ext_link_failure("getrandom");
    }

    link->listener = socket(AF_UNIX, SOCK_SEQPACKET | UCP_EXT_LINK_FLAGS, 0);
    if (link->listener < 0) {
        return ucp_ext_link_failure("socket");
    }

    length = ucx_cuda_socket_name(UCP_EXT_LINK_PREFIX, link->id, &name);
    if (bind(link->listener, (struct sockaddr *)&name, length) != 0) {
        return ucp_ext_link_failure("bind");
    }

    return (listen(link->listener, UCP_EXT_LINK_BACKLOG) == 0) ?
                   UCS_OK :
                   ucp_ext_link_failure("listen");
}

ucs_status_t ucp_ext_link_dial(ucp_ext_link_t *link, uint64_t peer_id)
{
    struct sockaddr_un name;
    const socklen_t length = ucx_cuda_socket_name(UCP_EXT_LINK_PREFIX, peer_id,
                                                  &name);

    link->peer_id  = peer_id;
    link->outgoing = socket(AF_UNIX, SOCK_SEQPACKET | UCP_EXT_LINK_FLAGS, 0);
    if (link->outgoing < 0) {
        return ucp_ext_link_failure("socket");
    }

    if (connect(link->outgoing, (struct sockaddr *)&name, length) != 0) {
        return ucp_ext_link_unreachable("is gone, or on another machine or in "
                                        "another network namespace");
    }

    return ucx_cuda_socket_is_same_user(link->outgoing) ?
                   UCS_OK :
                   ucp_ext_link_unreachable("belongs to another user");
}

static ucs_status_t ucp_ext_link_map(ucp_ext_link_t *link, int fd)
{
    link->shared = ucx_cuda_shared_map(fd, sizeof(*link->shared));
    if (link->shared != NULL) {
        return UCS_OK;
    }

    return (errno == EBADMSG) ?
                   ucp_ext_link_unreachable(
                           "sent no sealed memory of the right size") :
                   ucp_ext_link_failure("mmap");
}

/* Shows the peer its secret and our id, with the descriptor unless that is
 * negative */
static ucs_status_t ucp_ext_link_send(ucp_ext_link_t *link,
                                      uint64_t peer_secret, int fd)
{
    const uint64_t shown = peer_secret ^ link->id;

    return (ucx_cuda_socket_send(link->outgoing, &shown, sizeof(shown), fd) >=
            0) ?
                   UCS_OK :
                   ucp_ext_link_unreachable("has hung up");
}

ucs_status_t ucp_ext_link_handshake(ucp_ext_link_t *link, uint64_t peer_secret)
{
    ucs_status_t status;
    int fd;

    if (ucp_ext_link_end(link) != 0) {
        return ucp_ext_link_send(link, peer_secret, -1);
    }

    link->shared = ucx_cuda_shared_create("ucp_ext-channel",
                                          sizeof(*link->shared), &fd);
    if (link->shared == NULL) {
        return ucp_ext_link_failure("creating shared memory");
    }

    status = ucp_ext_link_send(link, peer_secret, fd);
    close(fd);
    return status;
}

/* Reads the handshake. Drops a connection that is not from the peer, and goes
 * on waiting. */
static ucs_status_t ucp_ext_link_receive(ucp_ext_link_t *link)
{
    ucx_cuda_fd_control_t control = {.room = {0}};
    uint64_t shown                = 0;
    struct iovec data             = {&shown, sizeof(shown)};
    struct msghdr message         = {.msg_iov        = &data,
                                     .msg_iovlen     = 1,
                                     .msg_control    = &control,
                                     .msg_controllen = sizeof(control)};
    const ssize_t length = recvmsg(link->incoming, &message, MSG_CMSG_CLOEXEC);
    ucs_status_t status  = UCS_OK;
    int fd               = ucx_cuda_socket_passed_fd(&control);

    if ((length < 0) && ((errno == EAGAIN) || (errno == EINTR))) {
        return UCS_INPROGRESS;
    }

    if ((length != sizeof(shown)) ||
        (shown != (link->secret ^ link->peer_id))) {
        ucp_ext_link_close_fd(&link->incoming);
        status = UCS_INPROGRESS;
    } else if (ucp_ext_link_end(link) != 0) {
        status = (fd >= 0) ?
                         ucp_ext_link_map(link, fd) :
                         ucp_ext_link_unreachable(
                                 "sent no descriptor, or none was free here");
    }

    ucp_ext_link_close_fd(&fd);
    return status;
}

ucs_status_t ucp_ext_link_answer(ucp_ext_link_t *link)
{
    /* Check before receiving, as a peer may send its handshake and then hang
     * up */
    const int is_broken = ucp_ext_link_is_broken(link, 0);
    ucs_status_t status = UCS_INPROGRESS;

    if (link->incoming < 0) {
        link->incoming = accept4(link->listener, NULL, NULL,
                                 UCP_EXT_LINK_FLAGS);
        if (link->incoming < 0) {
            if ((errno != EAGAIN) && (errno != EINTR) &&
                (errno != ECONNABORTED)) {
                return ucp_ext_link_failure("accept");
            }
        } else if (!ucx_cuda_socket_is_same_user(link->incoming)) {
            ucp_ext_link_close_fd(&link->incoming);
        }
    }

    if (link->incoming >= 0) {
        status = ucp_ext_link_receive(link);
    }
    if (status == UCS_OK) {
        ucp_ext_link_close_fd(&link->listener);
    }

    return ((status == UCS_INPROGRESS) && is_broken) ?
                   ucp_ext_link_unreachable("has hung up") :
                   status;
}

/* Nothing is ever sent back on the outgoing socket, so any event is a
 * hang-up */
int ucp_ext_link_is_broken(const ucp_ext_link_t *link, int timeout_ms)
{
    struct pollfd outgoing = {.fd = link->outgoing, .events = POLLIN};

    return poll(&outgoing, 1, timeout_ms) > 0;
}

void ucp_ext_link_hang_up(ucp_ext_link_t *link)
{
    ucp_ext_link_close_fd(&link->listener);
    ucp_ext_link_close_fd(&link->outgoing);
    ucp_ext_link_close_fd(&link->incoming);
}

void ucp_ext_link_close(ucp_ext_link_t *link)
{
    ucp_ext_link_hang_up(link);
    if (link->shared != NULL) {
        munmap(link->shared, sizeof(*link->shared));
    }
}
