/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "wire.h"
#include "util.h"

#include <ucs/sys/sock.h>

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Changes with any structure on the wire; also tells byte orders apart */
#define PERF_WIRE_MAGIC 0x55435003u

#define PERF_WIRE_MAX_LENGTH (1u << 20)

/* Notice within half a minute that the other machine has vanished */
#define PERF_WIRE_KEEPALIVE_SEC    5
#define PERF_WIRE_KEEPALIVE_PROBES 4

#define PERF_WIRE_CONNECT_SEC 10

typedef struct {
    uint32_t magic;
    uint32_t type;
    uint32_t length;
} perf_wire_header_t;

static const char *perf_wire_write(int fd, const void *data, size_t length)
{
    size_t offset = 0;
    ssize_t count;

    while (offset < length) {
        count = send(fd, (const char *)data + offset, length - offset,
                     MSG_NOSIGNAL);
        if (count >= 0) {
            offset += count;
        } else if (errno != EINTR) {
            return strerror(errno);
        }
    }

    return NULL;
}

static const char *perf_wire_read(int fd, void *data, size_t length)
{
    size_t offset = 0;
    ssize_t count;

    while (offset < length) {
        count = recv(fd, (char *)data + offset, length - offset, 0);
        if (count > 0) {
            offset += count;
        } else if (count == 0) {
            return "the connection was closed";
        } else if (errno == EAGAIN) {
            return "timed out";
        } else if (errno != EINTR) {
            return strerror(errno);
        }
    }

    return NULL;
}

const char *perf_wire_send(int fd, perf_msg_type_t type, const void *data,
                           size_t length)
{
    perf_wire_header_t header = {PERF_WIRE_MAGIC, type, length};
    const char *error         = perf_wire_write(fd, &header, sizeof(header));

    return (error != NULL) ? error : perf_wire_write(fd, data, length);
}

const char *perf_wire_recv(int fd, perf_msg_t *msg)
{
    perf_wire_header_t header;
    const char *error;

    *msg  = (perf_msg_t){.type = PERF_MSG_LAST};
    error = perf_wire_read(fd, &header, sizeof(header));
    if (error != NULL) {
        return error;
    }

    if (header.magic != PERF_WIRE_MAGIC) {
        return "it is not this version of " PERF_PROGRAM;
    }

    if ((header.type >= PERF_MSG_LAST) ||
        (header.length > PERF_WIRE_MAX_LENGTH)) {
        return "it sent a malformed message";
    }

    msg->type   = header.type;
    msg->length = header.length;
    msg->data   = perf_alloc(msg->length + 1, 1);
    error       = perf_wire_read(fd, msg->data, msg->length);
    if (error != NULL) {
        free(msg->data);
        msg->data = NULL;
    }

    return error;
}

static void perf_wire_set_int(int fd, int level, int name, int value)
{
    PERF_UCX(ucs_socket_setopt(fd, level, name, &value, sizeof(value)));
}

void perf_wire_set_timeout(int fd, unsigned seconds)
{
    struct timeval limit = {.tv_sec = seconds};

    PERF_UCX(ucs_socket_setopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit,
                               sizeof(limit)));
    PERF_UCX(ucs_socket_setopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit,
                               sizeof(limit)));
}

pid_t perf_wire_fork(int *fd_p)
{
    int fds[2];
    pid_t pid;

    PERF_SYSCALL(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds));
    pid   = perf_fork();
    *fd_p = fds[pid == 0];
    close(fds[pid != 0]);
    return pid;
}

static void perf_wire_tune(int fd)
{
    perf_wire_set_int(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    perf_wire_set_int(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    perf_wire_set_int(fd, IPPROTO_TCP, TCP_KEEPIDLE, PERF_WIRE_KEEPALIVE_SEC);
    perf_wire_set_int(fd, IPPROTO_TCP, TCP_KEEPINTVL, PERF_WIRE_KEEPALIVE_SEC);
    perf_wire_set_int(fd, IPPROTO_TCP, TCP_KEEPCNT, PERF_WIRE_KEEPALIVE_PROBES);
}

/* Make a socket for the first address of a host */
static int perf_wire_open(const char *host, unsigned port, int family,
                          struct addrinfo **info_p)
{
    struct addrinfo hints = {.ai_family   = family,
                             .ai_socktype = SOCK_STREAM,
                             .ai_flags    = AI_PASSIVE};
    char service[16];
    int error, fd;

    snprintf(service, sizeof(service), "%u", port);
    error = getaddrinfo(host, service, &hints, info_p);
    if (error != 0) {
        perf_fatal("cannot resolve '%s': %s", (host != NULL) ? host : "*",
                   gai_strerror(error));
    }

    PERF_UCX(ucs_socket_create(family, SOCK_STREAM | SOCK_CLOEXEC, 0, &fd));
    return fd;
}

int perf_wire_accept(const char *address, unsigned port, int family)
{
    struct sockaddr_storage bound;
    struct addrinfo *info;
    uint16_t bound_port;
    socklen_t length;
    int listen_fd, fd;

    listen_fd = perf_wire_open(address, port, family, &info);
    perf_wire_set_int(listen_fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if ((bind(listen_fd, info->ai_addr, info->ai_addrlen) != 0) ||
        (listen(listen_fd, 1) != 0)) {
        perf_fatal("cannot listen on port %u: %s", port, strerror(errno));
    }

    freeaddrinfo(info);
    PERF_UCX(ucs_socket_getname(listen_fd, &bound, &length));
    PERF_UCX(ucs_sockaddr_get_port((struct sockaddr *)&bound, &bound_port));
    perf_note("waiting for a client on port %u (--local starts both sides)",
              bound_port);

    fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC);
    perf_check_errno((fd < 0) ? errno : 0, "accept");
    close(listen_fd);
    perf_wire_tune(fd);
    return fd;
}

int perf_wire_connect(const char *host, unsigned port, int family)
{
    struct addrinfo *info;
    int fd = perf_wire_open(host, port, family, &info);

    perf_wire_set_timeout(fd, PERF_WIRE_CONNECT_SEC);
    if (connect(fd, info->ai_addr, info->ai_addrlen) != 0) {
        perf_fatal("cannot connect to %s port %u: %s", host, port,
                   strerror((errno == EINPROGRESS) ? ETIMEDOUT : errno));
    }

    freeaddrinfo(info);
    perf_wire_tune(fd);
    return fd;
}
