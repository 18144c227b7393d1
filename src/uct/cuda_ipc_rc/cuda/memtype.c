/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "memtype.h"

int uct_cuda_rc_memtype_lookup(const uct_cuda_rc_ucx_t *ucx, uint64_t address,
                               size_t length, ucs_memory_type_t type,
                               uct_cuda_rc_memory_info_t *info)
{
    /* A lookup would create the cache in a program that has none */
    return (*ucx->ucs_memtype_cache_global_instance != NULL) &&
           (ucx->ucs_memtype_cache_lookup((const void *)address, length,
                                          info) == UCS_OK) &&
           (info->type == type) && (info->sys_dev != UCS_SYS_DEVICE_ID_UNKNOWN);
}

void uct_cuda_rc_memtype_extend(const ucx_cuda_pointer_t *pointer)
{
    uct_cuda_rc_memory_info_t info = {0};

    if ((pointer->kind != UCX_CUDA_MEMORY_VMM) || !pointer->suits_kernel) {
        return;
    }

    for (const uct_cuda_rc_ucx_t *ucx = uct_cuda_rc_ucx_list; ucx != NULL;
         ucx                          = ucx->next) {
        if (!uct_cuda_rc_memtype_lookup(ucx, pointer->base, pointer->size,
                                        UCS_MEMORY_TYPE_CUDA, &info) &&
            uct_cuda_rc_memtype_lookup(ucx, pointer->base, 1,
                                       UCS_MEMORY_TYPE_CUDA, &info)) {
            ucx->ucs_memtype_cache_update((const void *)pointer->base,
                                          pointer->size, info.type,
                                          info.sys_dev, info.mem_flags);
        }
    }
}
