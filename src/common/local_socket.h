/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_LOCAL_SOCKET_H_
#define UCX_CUDA_LOCAL_SOCKET_H_

/* Local sockets between processes of one user, which carry descriptors */

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Control buffer for one passed descriptor. It must start zeroed. */
typedef union {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
} ucx_cuda_fd_control_t;

/* Builds an abstract name, which dies with its process. Returns its length. */
static inline socklen_t ucx_cuda_socket_name(const char *prefix, uint64_t id,
                                             struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    return offsetof(struct sockaddr_un, sun_path) + 1 +
           snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1,
                    "%s-%016" PRIx64, prefix, id);
}

/* An abstract socket has no file permissions, so both ends check the user */
static inline int ucx_cuda_socket_is_same_user(int fd)
{
    socklen_t length = sizeof(struct ucred);
    struct ucred peer;

    return (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0) &&
           (peer.uid == geteuid());
}

/* sendmsg() of one buffer, with the descriptor unless that is negative */
static inline ssize_t ucx_cuda_socket_send(int fd, const void *data,
                                           size_t length, int passed_fd)
{
    struct iovec iov              = {(void *)data, length};
    struct msghdr message         = {.msg_iov = &iov, .msg_iovlen = 1};
    ucx_cuda_fd_control_t control = {.room = {0}};

    if (passed_fd >= 0) {
        control.header.cmsg_len   = CMSG_LEN(sizeof(passed_fd));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type  = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &passed_fd, sizeof(passed_fd));
        message.msg_control    = &control;
        message.msg_controllen = sizeof(control);
    }

    return sendmsg(fd, &message, MSG_NOSIGNAL);
}

/* The descriptor that came with a message, or -1 */
static inline int
ucx_cuda_socket_passed_fd(const ucx_cuda_fd_control_t *control)
{
    int fd = -1;

    if ((control->header.cmsg_len == CMSG_LEN(sizeof(fd))) &&
        (control->header.cmsg_level == SOL_SOCKET) &&
        (control->header.cmsg_type == SCM_RIGHTS)) {
        memcpy(&fd, CMSG_DATA(&control->header), sizeof(fd));
    }

    return fd;
}

#endif
