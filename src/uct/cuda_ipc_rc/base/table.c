/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "table.h"

#include <common/shared_memory.h>
#include <ucs/debug/log_def.h>

static uct_cuda_rc_table_t *uct_cuda_rc_table_adopt(uct_cuda_rc_table_t *table)
{
    if (table == NULL) {
        ucs_diag("cannot map a table of exports: %m");
    } else {
        /* A core dump would fill in every page */
        (void)madvise(table, sizeof(*table), MADV_DONTDUMP);
    }

    return table;
}

uct_cuda_rc_table_t *uct_cuda_rc_table_create(int *fd_p)
{
    return uct_cuda_rc_table_adopt(ucx_cuda_shared_create(
            "cuda_rc exports", sizeof(uct_cuda_rc_table_t), fd_p));
}

uct_cuda_rc_table_t *uct_cuda_rc_table_map(int fd)
{
    return uct_cuda_rc_table_adopt(
            ucx_cuda_shared_map(fd, sizeof(uct_cuda_rc_table_t)));
}

void uct_cuda_rc_table_unmap(uct_cuda_rc_table_t *table)
{
    if (table != NULL) {
        munmap(table, sizeof(*table));
    }
}
