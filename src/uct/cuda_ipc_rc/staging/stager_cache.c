/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "stager_cache.h"
#include "stager_md.h"

#include <uct/cuda_ipc_rc/cuda/memtype.h>

#include <string.h>

ucs_status_t
uct_cuda_rc_stager_cache_staging_type(uct_cuda_rc_stager_cache_t *cache,
                                      uct_md_h md, uint64_t address,
                                      unsigned *type_p)
{
    const uint64_t md_changes = uct_cuda_rc_stager_md_changes(md);
    const uint64_t hash       = address * 0x9e3779b97f4a7c15ULL;
    uint64_t *entry =
            &cache->pinned[hash >> (64 - UCT_CUDA_RC_STAGER_CACHE_BITS)];
    ucs_status_t status;

    if (ucs_unlikely(cache->md_changes != md_changes)) {
        memset(cache->pinned, 0, sizeof(cache->pinned));
        cache->md_changes = md_changes;
    }

    if (*entry == address) {
        *type_p = CU_MEMORYTYPE_HOST;
        return UCS_OK;
    }

    status = ucx_cuda_pointer_memory_type(address, type_p);
    if ((status == UCS_OK) && (*type_p == CU_MEMORYTYPE_HOST)) {
        *entry = address;
    }
    return status;
}

ucs_status_t uct_cuda_rc_stager_cache_locate(uct_cuda_rc_stager_cache_t *cache,
                                             const uct_cuda_rc_ucx_t *ucx,
                                             uct_cuda_rc_piece_t *piece)
{
    ucx_cuda_pointer_t pointer;
    uct_cuda_rc_memory_info_t info;
    ucs_status_t status;

    /* cuda_copy also trusts UCX's cache of memory types for a buffer's
     * device */
    const int is_cached = uct_cuda_rc_memtype_lookup(
            ucx, piece->address, piece->length, UCS_MEMORY_TYPE_CUDA_MANAGED,
            &info);

    if (is_cached && (cache->pool_context != NULL) &&
        (info.sys_dev == cache->pool_device) &&
        uct_cuda_rc_context_is_alive(cache->pool_context)) {
        piece->allocation = (uct_cuda_rc_local_t){
                .base         = (uintptr_t)info.base_address,
                .size         = info.alloc_length,
                .context      = cache->pool_context,
                .suits_kernel = 1};
        return UCS_OK;
    }

    status = ucx_cuda_pointer_query_owner(piece->address, &pointer);
    if (status != UCS_OK) {
        return status;
    }

    /* Host memory that the program called managed: left to the blocking copy */
    if (pointer.kind == UCX_CUDA_MEMORY_HOST) {
        return UCS_ERR_UNSUPPORTED;
    }

    piece->allocation = (uct_cuda_rc_local_t){
            .base         = pointer.base,
            .size         = pointer.size,
            .suits_kernel = pointer.suits_kernel};
    status = uct_cuda_rc_context_get_for(&pointer, &piece->allocation.context);
    if ((status == UCS_OK) && is_cached && (pointer.context == NULL) &&
        (pointer.kind == UCX_CUDA_MEMORY_OTHER)) {
        cache->pool_context = piece->allocation.context;
        cache->pool_device  = info.sys_dev;
    }
    return status;
}
