/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "table.h"

#include <ucs/debug/log_def.h>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Without them, a peer could shrink the file under our mapping */
#define UCT_CUDA_RC_TABLE_SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

uct_cuda_rc_table_t *uct_cuda_rc_table_create(int *fd_p)
{
    uct_cuda_rc_table_t *table = NULL;

    *fd_p = memfd_create("cuda_rc exports", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if ((*fd_p < 0) || (ftruncate(*fd_p, sizeof(*table)) != 0) ||
        (fcntl(*fd_p, F_ADD_SEALS, UCT_CUDA_RC_TABLE_SEALS) != 0)) {
        ucs_diag("cannot create the table of exports: %m");
    } else {
        table = uct_cuda_rc_table_map(*fd_p);
    }

    if ((table == NULL) && (*fd_p >= 0)) {
        close(*fd_p);
    }
    return table;
}

uct_cuda_rc_table_t *uct_cuda_rc_table_map(int fd)
{
    uct_cuda_rc_table_t *table;
    const int seals = fcntl(fd, F_GET_SEALS);
    struct stat info;

    if ((seals < 0) || !(seals & F_SEAL_SHRINK) || (fstat(fd, &info) != 0) ||
        (info.st_size != sizeof(*table))) {
        ucs_diag(
                "refusing a table of exports: its size or its seals are wrong");
        return NULL;
    }

    table = mmap(NULL, sizeof(*table), PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                 0);
    if (table == MAP_FAILED) {
        ucs_diag("cannot map a table of exports: %m");
        return NULL;
    }

    /* A core dump would fill in every page */
    (void)madvise(table, sizeof(*table), MADV_DONTDUMP);
    return table;
}

void uct_cuda_rc_table_unmap(uct_cuda_rc_table_t *table)
{
    if (table != NULL) {
        munmap(table, sizeof(*table));
    }
}
