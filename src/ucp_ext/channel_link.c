/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "channel_link.h"

#include <ucs/debug/log_def.h>

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define UCP_EXT_LINK_FLAGS   (SOCK_CLOEXEC | SOCK_NONBLOCK)
#define UCP_EXT_LINK_BACKLOG 8

typedef union {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
} ucp_ext_link_control_t;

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

/* An abstract name, which goes away with its process */
static socklen_t ucp_ext_link_name(uint64_t id, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    return offsetof(struct sockaddr_un, sun_path) + 1 +
           snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1,
                    "ucp_ext-channel-%016" PRIx64, id);
}

static int ucp_ext_link_is_same_user(int fd)
{
    struct ucred peer;
    socklen_t length = sizeof(peer);

    return (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0) &&
           (peer.uid == geteuid());
}

ucs_status_t ucp_ext_link_open(ucp_ext_link_t *link)
{
    struct sockaddr_un name;
    socklen_t length;

    *link = (ucp_ext_link_t){.listener = -1, .outgoing = -1, .incoming = -1};
    if (getrandom(&link->id, sizeof(link->id), 0) < 0) {
        return ucp_ext_link_failure("getrandom");
    }

    link->listener = socket(AF_UNIX, SOCK_SEQPACKET | UCP_EXT_LINK_FLAGS, 0);
    if (link->listener < 0) {
        return ucp_ext_link_failure("socket");
    }

    length = ucp_ext_link_name(link->id, &name);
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
    const socklen_t length = ucp_ext_link_name(peer_id, &name);

    link->peer_id  = peer_id;
    link->outgoing = socket(AF_UNIX, SOCK_SEQPACKET | UCP_EXT_LINK_FLAGS, 0);
    if (link->outgoing < 0) {
        return ucp_ext_link_failure("socket");
    }

    if (connect(link->outgoing, (struct sockaddr *)&name, length) != 0) {
        return ucp_ext_link_unreachable("is gone, or on another machine or in "
                                        "another network namespace");
    }

    return ucp_ext_link_is_same_user(link->outgoing) ?
                   UCS_OK :
                   ucp_ext_link_unreachable("belongs to another user");
}

static ucs_status_t ucp_ext_link_map(ucp_ext_link_t *link, int fd)
{
    struct stat info;
    void *memory;

    if ((fstat(fd, &info) != 0) || (info.st_size != sizeof(*link->shared))) {
        return ucp_ext_link_unreachable(
                "sent no shared memory of the right size");
    }

    memory = mmap(NULL, sizeof(*link->shared), PROT_READ | PROT_WRITE,
                  MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) {
        return ucp_ext_link_failure("mmap");
    }

    link->shared = memory;
    return UCS_OK;
}

/* Our id, with the descriptor if there is one */
static ucs_status_t ucp_ext_link_send(ucp_ext_link_t *link, int fd)
{
    struct iovec data              = {&link->id, sizeof(link->id)};
    struct msghdr message          = {.msg_iov = &data, .msg_iovlen = 1};
    ucp_ext_link_control_t control = {.room = {0}};

    if (fd >= 0) {
        control.header.cmsg_len   = CMSG_LEN(sizeof(fd));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type  = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
        message.msg_control    = &control;
        message.msg_controllen = sizeof(control);
    }

    return (sendmsg(link->outgoing, &message, MSG_NOSIGNAL) >= 0) ?
                   UCS_OK :
                   ucp_ext_link_unreachable("has hung up");
}

ucs_status_t ucp_ext_link_greet(ucp_ext_link_t *link)
{
    ucs_status_t status;
    int fd;

    if (ucp_ext_link_end(link) != 0) {
        return ucp_ext_link_send(link, -1);
    }

    fd = memfd_create("ucp_ext-channel", MFD_CLOEXEC);
    if (fd < 0) {
        return ucp_ext_link_failure("memfd_create");
    }

    status = (ftruncate(fd, sizeof(*link->shared)) == 0) ?
                     ucp_ext_link_map(link, fd) :
                     ucp_ext_link_failure("ftruncate");
    if (status == UCS_OK) {
        status = ucp_ext_link_send(link, fd);
    }

    close(fd);
    return status;
}

/* Drops a caller that is not the peer, and goes on waiting */
static ucs_status_t ucp_ext_link_receive(ucp_ext_link_t *link)
{
    ucp_ext_link_control_t control = {.room = {0}};
    uint64_t id                    = 0;
    struct iovec data              = {&id, sizeof(id)};
    struct msghdr message          = {.msg_iov        = &data,
                                      .msg_iovlen     = 1,
                                      .msg_control    = &control,
                                      .msg_controllen = sizeof(control)};
    const ssize_t length = recvmsg(link->incoming, &message, MSG_CMSG_CLOEXEC);
    ucs_status_t status  = UCS_OK;
    int fd               = -1;

    if ((length < 0) && ((errno == EAGAIN) || (errno == EINTR))) {
        return UCS_INPROGRESS;
    }

    if ((control.header.cmsg_len == CMSG_LEN(sizeof(fd))) &&
        (control.header.cmsg_level == SOL_SOCKET) &&
        (control.header.cmsg_type == SCM_RIGHTS)) {
        memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
    }

    if ((length != sizeof(id)) || (id != link->peer_id)) {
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
    /* Looked at first, as a peer may greet and then hang up */
    const int is_broken = ucp_ext_link_is_broken(link);
    ucs_status_t status = UCS_INPROGRESS;

    if (link->incoming < 0) {
        link->incoming = accept4(link->listener, NULL, NULL,
                                 UCP_EXT_LINK_FLAGS);
        if (link->incoming < 0) {
            if ((errno != EAGAIN) && (errno != EINTR) &&
                (errno != ECONNABORTED)) {
                return ucp_ext_link_failure("accept");
            }
        } else if (!ucp_ext_link_is_same_user(link->incoming)) {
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

/* Nothing is ever sent back on that socket, so any event is its end */
int ucp_ext_link_is_broken(const ucp_ext_link_t *link)
{
    struct pollfd outgoing = {.fd = link->outgoing, .events = POLLIN};

    return poll(&outgoing, 1, 0) > 0;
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
