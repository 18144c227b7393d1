/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "fork.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static int ucp_ext_list_socket_option(int fd, int name)
{
    socklen_t length = sizeof(int);
    int value;

    return (getsockopt(fd, SOL_SOCKET, name, &value, &length) == 0) ? value : 0;
}

/* UCX answers only for its own descriptors, and these are the events that it
 * awaits on a listener already */
static int ucp_ext_list_is_ucx_listener(int fd)
{
    return ucp_ext_list_socket_option(fd, SO_ACCEPTCONN) &&
           (ucp_ext_list_socket_option(fd, SO_DOMAIN) != AF_UNIX) &&
           (ucp_ext_own_ucx.ucs_async_modify_handler(
                    fd, UCS_EVENT_SET_EVREAD | UCS_EVENT_SET_EVERR) == UCS_OK);
}

void ucp_ext_list_fork_note_listeners(ucp_ext_list_worker_t *worker)
{
    DIR *directory = opendir("/proc/self/fd");
    const struct dirent *entry;
    struct stat info;
    khiter_t slot;
    int result;

    if (directory == NULL) {
        return;
    }

    while ((entry = readdir(directory)) != NULL) {
        const int fd = (int)strtol(entry->d_name, NULL, 10);

        if (ucp_ext_list_is_ucx_listener(fd) && (fstat(fd, &info) == 0)) {
            slot = kh_put(ucp_ext_list_inodes, &worker->tcp_listeners, fd,
                          &result);
            if (result != UCS_KH_PUT_FAILED) {
                kh_value(&worker->tcp_listeners, slot) = info.st_ino;
            }
        }
    }
    closedir(directory);
}

/* The number may have gone to another file since the inode was noted. It stays
 * taken, since UCX closes it at exit. */
static void ucp_ext_list_socket_drop(int fd, uint64_t inode, int null_fd)
{
    struct stat info;

    if ((fstat(fd, &info) == 0) && S_ISSOCK(info.st_mode) &&
        (info.st_ino == inode)) {
        (void)dup3(null_fd, fd, O_CLOEXEC);
    }
}

/* A worker's epoll set has the transports' sets, and those have the sockets */
static void ucp_ext_list_epoll_drop_sockets(int epoll_fd, int depth,
                                            int null_fd)
{
    const char *inode;
    char text[256];
    FILE *info;

    snprintf(text, sizeof(text), "/proc/self/fdinfo/%d", epoll_fd);
    info = fopen(text, "re");
    if (info == NULL) {
        return;
    }

    while (fgets(text, sizeof(text), info) != NULL) {
        if ((strncmp(text, "tfd:", 4) == 0) &&
            ((inode = strstr(text, "ino:")) != NULL)) {
            const int fd = (int)strtol(text + 4, NULL, 10);

            if (depth > 0) {
                ucp_ext_list_epoll_drop_sockets(fd, depth - 1, null_fd);
            }
            ucp_ext_list_socket_drop(fd, strtoull(inode + 4, NULL, 16),
                                     null_fd);
        }
    }
    fclose(info);
}

void ucp_ext_list_fork_drop_sockets(ucp_ext_list_worker_t *worker)
{
    const int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    uint64_t inode;
    int fd;

    if (!worker->is_finished) {
        ucp_ext_list_epoll_drop_sockets(worker->worker_fd, 1, null_fd);
    }
    kh_foreach (&worker->tcp_listeners, fd, inode,
                ucp_ext_list_socket_drop(fd, inode, null_fd))
        ;
    close(null_fd);
}
