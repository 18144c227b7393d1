/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "memtype.h"
#include "uct_private.h"

static int uct_cuda_rc_memtype_is_cached(const void *base, size_t size,
                                         ucs_memory_info_t *info)
{
    return (ucs_memtype_cache_lookup(base, size, info) == UCS_OK) &&
           (info->type == UCS_MEMORY_TYPE_CUDA) &&
           (info->sys_dev != UCS_SYS_DEVICE_ID_UNKNOWN);
}

void uct_cuda_rc_memtype_extend(const uct_cuda_rc_pointer_t *pointer)
{
    const void *base = (const void *)pointer->base;
    ucs_memory_info_t info;

    /* A lookup would create the cache in a program that has none */
    if ((pointer->kind == UCT_CUDA_RC_MEMORY_VMM) && pointer->suits_kernel &&
        (ucs_memtype_cache_global_instance != NULL) &&
        !uct_cuda_rc_memtype_is_cached(base, pointer->size, &info) &&
        uct_cuda_rc_memtype_is_cached(base, 1, &info)) {
        uct_cuda_rc_memtype_cache_update(base, pointer->size, &info);
    }
}
