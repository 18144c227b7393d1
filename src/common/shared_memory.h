/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_SHARED_MEMORY_H_
#define UCX_CUDA_SHARED_MEMORY_H_

/* Memory that processes share by passing a descriptor. It has no name, so a
 * killed process leaves none behind. Both calls fail with NULL and errno. */

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Without them, a peer could shrink the file under our mapping */
#define UCX_CUDA_SHARED_SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

/* EBADMSG if the descriptor is not of sealed memory of this size */
static inline void *ucx_cuda_shared_map(int fd, size_t size)
{
    const int seals = fcntl(fd, F_GET_SEALS);
    struct stat info;
    void *memory;

    if ((seals < 0) || (~seals & UCX_CUDA_SHARED_SEALS) ||
        (fstat(fd, &info) != 0) || (info.st_size != (off_t)size)) {
        errno = EBADMSG;
        return NULL;
    }

    memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return (memory != MAP_FAILED) ? memory : NULL;
}

/* The memory is zeroed. On success, the caller closes the descriptor. */
static inline void *ucx_cuda_shared_create(const char *name, size_t size,
                                           int *fd_p)
{
    void *memory = NULL;
    struct rlimit limit;

    /* Past that, ftruncate() would kill the process with SIGXFSZ */
    if ((getrlimit(RLIMIT_FSIZE, &limit) == 0) && (size > limit.rlim_cur)) {
        *fd_p = -1;
        errno = EFBIG;
        return NULL;
    }

    *fd_p = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*fd_p < 0) {
        return NULL;
    }

    if ((ftruncate(*fd_p, (off_t)size) == 0) &&
        (fcntl(*fd_p, F_ADD_SEALS, UCX_CUDA_SHARED_SEALS) == 0)) {
        memory = ucx_cuda_shared_map(*fd_p, size);
    }
    if (memory == NULL) {
        close(*fd_p);
    }
    return memory;
}

#endif
