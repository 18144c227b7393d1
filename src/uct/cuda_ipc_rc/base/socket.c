/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "socket.h"

#include <common/local_socket.h>
#include <common/locks.h>
#include <ucs/datastruct/khash.h>
#include <ucs/debug/log_def.h>

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define UCT_CUDA_RC_SOCKET_PREFIX "ucx-cuda-rc"
#define UCT_CUDA_RC_SOCKET_FLAGS  (SOCK_NONBLOCK | SOCK_CLOEXEC)

KHASH_SET_INIT_INT(uct_cuda_rc_fds)

static pthread_mutex_t uct_cuda_rc_sockets_lock = PTHREAD_MUTEX_INITIALIZER;

/* All open sockets. A forked child closes them, since its copies would hide the
 * parent's death from peers. */
static khash_t(uct_cuda_rc_fds)
        uct_cuda_rc_sockets UCX_CUDA_GUARDED_BY(uct_cuda_rc_sockets_lock);

static void uct_cuda_rc_sockets_freeze(void)
        UCX_CUDA_ACQUIRES(uct_cuda_rc_sockets_lock)
{
    pthread_mutex_lock(&uct_cuda_rc_sockets_lock);
}

static void uct_cuda_rc_sockets_thaw(void)
        UCX_CUDA_RELEASES(uct_cuda_rc_sockets_lock)
{
    pthread_mutex_unlock(&uct_cuda_rc_sockets_lock);
}

static void uct_cuda_rc_socket_replace(int fd, int blank)
{
    if (dup3(blank, fd, O_CLOEXEC) < 0) {
        close(fd);
    }
}

/* The numbers stay taken, as UCX's handlers and our own structs still have them
 */
static void uct_cuda_rc_sockets_disown(void)
        UCX_CUDA_RELEASES(uct_cuda_rc_sockets_lock)
{
    const int blank = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    int fd;

    kh_foreach_key (&uct_cuda_rc_sockets, fd,
                    uct_cuda_rc_socket_replace(fd, blank))
        ;
    close(blank);
    kh_clear(uct_cuda_rc_fds, &uct_cuda_rc_sockets);
    uct_cuda_rc_sockets_thaw();
}

static void UCS_F_CTOR uct_cuda_rc_sockets_init(void)
{
    if (pthread_atfork(uct_cuda_rc_sockets_freeze, uct_cuda_rc_sockets_thaw,
                       uct_cuda_rc_sockets_disown) != 0) {
        ucs_warn("no memory for a fork handler");
    }
}

/* Closes the descriptor on failure */
static int uct_cuda_rc_sockets_add(int fd)
        UCX_CUDA_REQUIRES(uct_cuda_rc_sockets_lock)
{
    int put_result;

    kh_put(uct_cuda_rc_fds, &uct_cuda_rc_sockets, fd, &put_result);
    if (put_result == UCS_KH_PUT_FAILED) {
        close(fd);
        return UCT_CUDA_RC_NO_FD;
    }

    return fd;
}

void uct_cuda_rc_socket_adopt(int *fd_p)
{
    uct_cuda_rc_sockets_freeze();
    *fd_p = uct_cuda_rc_sockets_add(*fd_p);
    uct_cuda_rc_sockets_thaw();
}

/* Accepts a connection, or creates a socket if `listener` is NO_FD */
static ucs_status_t uct_cuda_rc_socket_open(int listener, int *fd_p)
{
    ucs_status_t failure = UCS_ERR_IO_ERROR;
    int fd;

    uct_cuda_rc_sockets_freeze();
    fd = (listener == UCT_CUDA_RC_NO_FD) ?
                 socket(AF_UNIX, SOCK_SEQPACKET | UCT_CUDA_RC_SOCKET_FLAGS, 0) :
                 accept4(listener, NULL, NULL, UCT_CUDA_RC_SOCKET_FLAGS);
    if (fd >= 0) {
        fd = uct_cuda_rc_sockets_add(fd);
    } else if (errno == EAGAIN) {
        failure = UCS_ERR_NO_ELEM;
    } else {
        ucs_diag("cannot open a local socket: %m");
    }
    uct_cuda_rc_sockets_thaw();

    *fd_p = fd;
    return (fd >= 0) ? UCS_OK : failure;
}

void uct_cuda_rc_socket_close(int *fd_p)
{
    khiter_t iter;

    uct_cuda_rc_sockets_freeze();
    iter = kh_get(uct_cuda_rc_fds, &uct_cuda_rc_sockets, *fd_p);
    if (iter != kh_end(&uct_cuda_rc_sockets)) {
        kh_del(uct_cuda_rc_fds, &uct_cuda_rc_sockets, iter);
        close(*fd_p);
    }
    uct_cuda_rc_sockets_thaw();
    *fd_p = UCT_CUDA_RC_NO_FD;
}

ucs_status_t uct_cuda_rc_socket_listen(uint64_t id, int *fd_p)
{
    struct sockaddr_un name;
    const socklen_t length = ucx_cuda_socket_name(UCT_CUDA_RC_SOCKET_PREFIX, id,
                                                  &name);
    const ucs_status_t status = uct_cuda_rc_socket_open(UCT_CUDA_RC_NO_FD,
                                                        fd_p);

    if (status != UCS_OK) {
        return status;
    }

    if ((bind(*fd_p, (struct sockaddr *)&name, length) != 0) ||
        (listen(*fd_p, SOMAXCONN) != 0)) {
        ucs_diag("cannot listen on @%s: %m", name.sun_path + 1);
        uct_cuda_rc_socket_close(fd_p);
        return UCS_ERR_IO_ERROR;
    }

    return UCS_OK;
}

ucs_status_t uct_cuda_rc_socket_accept(int listener, int *fd_p)
{
    ucs_status_t status;

    while (((status = uct_cuda_rc_socket_open(listener, fd_p)) == UCS_OK) &&
           !ucx_cuda_socket_is_same_user(*fd_p)) {
        ucs_diag("refusing a connection from another user");
        uct_cuda_rc_socket_close(fd_p);
    }

    return status;
}

ucs_status_t uct_cuda_rc_socket_connect(uint64_t id, int *fd_p)
{
    struct sockaddr_un name;
    const socklen_t length = ucx_cuda_socket_name(UCT_CUDA_RC_SOCKET_PREFIX, id,
                                                  &name);
    ucs_status_t status    = uct_cuda_rc_socket_open(UCT_CUDA_RC_NO_FD, fd_p);

    if (status != UCS_OK) {
        return status;
    }

    if (connect(*fd_p, (struct sockaddr *)&name, length) != 0) {
        status = (errno == ECONNREFUSED) ? UCS_ERR_NOT_CONNECTED :
                 (errno == EAGAIN)       ? UCS_ERR_EXCEEDS_LIMIT :
                                           UCS_ERR_IO_ERROR;
        ucs_debug("cannot connect to @%s: %m", name.sun_path + 1);
    } else if (!ucx_cuda_socket_is_same_user(*fd_p)) {
        status = UCS_ERR_NOT_CONNECTED;
        ucs_debug("@%s belongs to another user", name.sun_path + 1);
    }

    if (status != UCS_OK) {
        uct_cuda_rc_socket_close(fd_p);
    }
    return status;
}

static ucs_status_t uct_cuda_rc_socket_failure(const char *call)
{
    if ((errno == EAGAIN) || (errno == EINTR)) {
        return UCS_INPROGRESS;
    }

    if (errno == ETOOMANYREFS) {
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    ucs_debug("%s on a local socket failed: %m", call);
    return UCS_ERR_CONNECTION_RESET;
}

ucs_status_t uct_cuda_rc_socket_send(int fd,
                                     const uct_cuda_rc_message_t *message,
                                     int passed_fd)
{
    return (ucx_cuda_socket_send(fd, message,
                                 uct_cuda_rc_message_length(message),
                                 passed_fd) < 0) ?
                   uct_cuda_rc_socket_failure("sendmsg") :
                   UCS_OK;
}

static ucs_status_t uct_cuda_rc_socket_read(int fd, int flags,
                                            uct_cuda_rc_message_t *message,
                                            int *passed_fd_p)
{
    struct iovec iov              = {message, sizeof(*message)};
    ucx_cuda_fd_control_t control = {.room = {0}};
    /* The OS closes passed descriptors that do not fit the control buffer */
    struct msghdr header = {.msg_iov        = &iov,
                            .msg_iovlen     = 1,
                            .msg_control    = &control,
                            .msg_controllen = (passed_fd_p != NULL) ?
                                                      CMSG_LEN(sizeof(int)) :
                                                      0};
    const ssize_t length = recvmsg(fd, &header, flags | MSG_CMSG_CLOEXEC);
    const int passed_fd  = ucx_cuda_socket_passed_fd(&control);
    const char *flaw;

    if (length <= 0) {
        return (length < 0) ? uct_cuda_rc_socket_failure("recvmsg") :
                              UCS_ERR_CONNECTION_RESET;
    }

    if ((flags & MSG_PEEK) && (header.msg_flags & MSG_CTRUNC) &&
        (passed_fd == UCT_CUDA_RC_NO_FD)) {
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    flaw = (header.msg_flags & MSG_TRUNC) ?
                   "it is too long" :
                   uct_cuda_rc_message_check(message, length);
    if (flaw != NULL) {
        ucs_diag("refusing a peer's message: %s", flaw);
        if (passed_fd != UCT_CUDA_RC_NO_FD) {
            close(passed_fd);
        }
        return UCS_ERR_INVALID_PARAM;
    }

    if (passed_fd_p != NULL) {
        *passed_fd_p = passed_fd;
    }
    return UCS_OK;
}

ucs_status_t uct_cuda_rc_socket_recv(int fd, uct_cuda_rc_message_t *message,
                                     int *passed_fd_p)
{
    return uct_cuda_rc_socket_read(fd, 0, message, passed_fd_p);
}

ucs_status_t uct_cuda_rc_socket_peek(int fd, uct_cuda_rc_message_t *message,
                                     int *passed_fd_p)
{
    return uct_cuda_rc_socket_read(fd, MSG_PEEK, message, passed_fd_p);
}
