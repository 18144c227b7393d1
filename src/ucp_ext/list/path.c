/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "path.h"
#include "error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define UCP_EXT_LIST_NOTICE_MAGIC "ucxrc@\n"
#define UCP_EXT_LIST_MAX_NOTICE   (1 << 20)

/* A link could lead anywhere, and a FIFO would block */
#define UCP_EXT_LIST_OPEN_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)

/* A listener locks the first byte to own the file, and the second once it has
 * written that */
enum {
    UCP_EXT_LIST_OWNED_BYTE,
    UCP_EXT_LIST_WRITTEN_BYTE
};

pthread_mutex_t ucp_ext_list_paths_lock = PTHREAD_MUTEX_INITIALIZER;
static UCS_LIST_HEAD(ucp_ext_list_paths);

static ucs_status_t ucp_ext_list_path_fail(const char *action, const char *name,
                                           int error)
{
    const char *cause = strerror(error);

    if (error == EADDRINUSE) {
        cause = "another worker listens there";
    } else if (error == EEXIST) {
        cause = "the file there is not a listener's";
    } else if (error == EPERM) {
        cause = "the file there is not private to this user";
    }

    ucp_ext_fail(UCS_ERR_IO_ERROR, "cannot %s %s: %s", action, name, cause);
    errno = error;
    return UCS_ERR_IO_ERROR;
}

static struct flock ucp_ext_list_path_byte(off_t byte)
{
    return (struct flock){.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
}

/* This and the next three return zero or an errno */
static int ucp_ext_list_path_lock(int fd, off_t byte)
{
    struct flock lock = ucp_ext_list_path_byte(byte);

    if (fcntl(fd, F_OFD_SETLK, &lock) == 0) {
        return 0;
    }
    return ((errno == EAGAIN) || (errno == EACCES)) ? EADDRINUSE : errno;
}

/* A listener that died at its start has left an empty file */
static int ucp_ext_list_path_check(int fd, struct stat *info)
{
    char magic[sizeof(UCP_EXT_LIST_NOTICE_MAGIC)];
    ssize_t length;

    if (fstat(fd, info) != 0) {
        return errno;
    }
    if (!S_ISREG(info->st_mode)) {
        return EEXIST;
    }

    length = pread(fd, magic, sizeof(magic), 0);
    if ((length != 0) &&
        ((length != sizeof(magic)) ||
         (memcmp(magic, UCP_EXT_LIST_NOTICE_MAGIC, sizeof(magic)) != 0))) {
        return EEXIST;
    }
    return (info->st_uid == geteuid()) ? 0 : EPERM;
}

/* Others may hold a file open that is not private, so that is replaced, once.
 * We also start again if its listener has removed it since we opened it. */
static int ucp_ext_list_path_own(const char *name, int *fd_p)
{
    struct stat info;
    int error, fd, may_replace = 1;

    do {
        fd = open(name, O_RDWR | O_CREAT | UCP_EXT_LIST_OPEN_FLAGS,
                  S_IRUSR | S_IWUSR);
        if (fd < 0) {
            return errno;
        }

        error = ucp_ext_list_path_lock(fd, UCP_EXT_LIST_OWNED_BYTE);
        error = (error == 0) ? ucp_ext_list_path_check(fd, &info) : error;
        if ((error == 0) && (info.st_nlink > 0)) {
            if ((info.st_mode & (S_IRWXG | S_IRWXO)) == 0) {
                *fd_p = fd;
                return 0;
            }
            error       = ((unlink(name) == 0) && may_replace) ? 0 : EPERM;
            may_replace = 0;
        }
        close(fd);
    } while (error == 0);
    return error;
}

static int ucp_ext_list_path_write(int fd, uint64_t listener_id,
                                   const void *address, size_t length)
{
    ucp_ext_list_notice_t notice = {UCP_EXT_LIST_NOTICE_MAGIC, listener_id};
    const struct iovec parts[]   = {{&notice, sizeof(notice)},
                                    {(void *)address, length}};

    /* A short write sets none */
    errno = ENOSPC;
    return ((ftruncate(fd, 0) == 0) &&
            (writev(fd, parts, 2) == (ssize_t)(sizeof(notice) + length))) ?
                   ucp_ext_list_path_lock(fd, UCP_EXT_LIST_WRITTEN_BYTE) :
                   errno;
}

ucs_status_t ucp_ext_list_path_publish(ucp_ext_list_path_t *path,
                                       const char *name, uint64_t listener_id,
                                       const void *address, size_t length)
{
    int error;

    *path = (ucp_ext_list_path_t){.fd = -1};
    pthread_mutex_lock(&ucp_ext_list_paths_lock);
    error = ucp_ext_list_path_own(name, &path->fd);
    if (error == 0) {
        path->name = realpath(name, NULL);
        error      = (path->name == NULL) ?
                             errno :
                             ucp_ext_list_path_write(path->fd, listener_id, address,
                                                     length);
        if (error == 0) {
            ucs_list_add_tail(&ucp_ext_list_paths, &path->link);
        } else {
            unlink(name);
            close(path->fd);
            free(path->name);
        }
    }
    pthread_mutex_unlock(&ucp_ext_list_paths_lock);
    return (error == 0) ? UCS_OK :
                          ucp_ext_list_path_fail("listen at", name, error);
}

void ucp_ext_list_path_remove(ucp_ext_list_path_t *path)
{
    struct stat ours, there;

    pthread_mutex_lock(&ucp_ext_list_paths_lock);
    if ((fstat(path->fd, &ours) == 0) && (lstat(path->name, &there) == 0) &&
        (ours.st_dev == there.st_dev) && (ours.st_ino == there.st_ino)) {
        unlink(path->name);
    }
    close(path->fd);
    ucs_list_del(&path->link);
    pthread_mutex_unlock(&ucp_ext_list_paths_lock);
    free(path->name);
}

/* Returns ENOENT if the file's listener is gone or not yet ready */
static int ucp_ext_list_path_load(int fd, ucp_ext_list_notice_t *notice,
                                  size_t *length_p)
{
    struct flock lock = ucp_ext_list_path_byte(UCP_EXT_LIST_WRITTEN_BYTE);
    struct stat info;
    ssize_t length;
    const int error = ucp_ext_list_path_check(fd, &info);

    if (error != 0) {
        return error;
    }
    if (fcntl(fd, F_OFD_GETLK, &lock) != 0) {
        return errno;
    }
    if (lock.l_type == F_UNLCK) {
        return ENOENT;
    }
    if (info.st_mode & (S_IWGRP | S_IWOTH)) {
        return EPERM;
    }

    length = pread(fd, notice, UCP_EXT_LIST_MAX_NOTICE, 0);
    if (length < (ssize_t)sizeof(*notice)) {
        return (length < 0) ? errno : ENOENT;
    }

    *length_p = length - sizeof(*notice);
    return (notice->listener_id != 0) ? 0 : EEXIST;
}

ucs_status_t ucp_ext_list_path_read(const char *name,
                                    ucp_ext_list_notice_t **notice_p,
                                    size_t *length_p)
{
    ucp_ext_list_notice_t *notice = malloc(UCP_EXT_LIST_MAX_NOTICE);
    int error, fd;

    if (notice == NULL) {
        return ucp_ext_list_no_memory();
    }

    fd    = open(name, O_RDONLY | UCP_EXT_LIST_OPEN_FLAGS);
    error = (fd < 0) ? errno : ucp_ext_list_path_load(fd, notice, length_p);
    if (fd >= 0) {
        close(fd);
    }

    if (error == 0) {
        *notice_p = notice;
        return UCS_OK;
    }

    free(notice);
    return (error == ENOENT) ?
                   ucp_ext_fail(UCS_ERR_TIMED_OUT, "no worker listens at %s",
                                name) :
                   ucp_ext_list_path_fail("connect to", name, error);
}

void ucp_ext_list_paths_in_child(void)
{
    const ucp_ext_list_path_t *path;

    ucs_list_for_each (path, &ucp_ext_list_paths, link) {
        close(path->fd);
    }
    ucs_list_head_init(&ucp_ext_list_paths);
}
