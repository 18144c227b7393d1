/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "context_cache.h"

#include <stdlib.h>

static void *ucx_cuda_context_cache_find(const ucx_cuda_context_cache_t *cache,
                                         unsigned long long id)
{
    ucx_cuda_context_t *entry = cache->first;

    while ((entry != NULL) && (entry->id != id)) {
        entry = entry->next;
    }

    return entry;
}

static ucs_status_t ucx_cuda_context_cache_add(ucx_cuda_context_cache_t *cache,
                                               CUcontext handle,
                                               unsigned long long id)
        UCX_CUDA_REQUIRES(cache->lock)
{
    ucx_cuda_context_t *entry = calloc(1, cache->entry_size);
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    if (entry == NULL) {
        ucs_error("no memory for a CUDA context's resources");
        return UCS_ERR_NO_MEMORY;
    }

    *entry = (ucx_cuda_context_t){
            .handle = handle, .id = id, .next = cache->first};
    status = ucx_cuda_enter(handle, &scope);
    if (status == UCS_OK) {
        status = UCX_CUDA_CALL(cuCtxGetDevice, &entry->device);
        status = (status == UCS_OK) ? cache->init(entry) : status;
        ucx_cuda_leave(&scope);
    }

    if (status != UCS_OK) {
        free(entry);
        return status;
    }

    cache->first = entry;
    return UCS_OK;
}

ucs_status_t ucx_cuda_context_cache_get(ucx_cuda_context_cache_t *cache,
                                        CUcontext handle, unsigned long long id,
                                        void **entry_p)
{
    ucs_status_t status = UCS_OK;

    *entry_p = ucx_cuda_context_cache_find(cache, id);
    if (ucs_likely(*entry_p != NULL)) {
        return UCS_OK;
    }

    pthread_mutex_lock(&cache->lock);
    if (ucx_cuda_context_cache_find(cache, id) == NULL) {
        status = ucx_cuda_context_cache_add(cache, handle, id);
    }
    pthread_mutex_unlock(&cache->lock);

    *entry_p = ucx_cuda_context_cache_find(cache, id);
    return status;
}

ucs_status_t ucx_cuda_context_current(CUcontext *handle_p,
                                      unsigned long long *id_p)
{
    const ucs_status_t status = UCX_CUDA_CALL(cuCtxGetCurrent, handle_p);

    if (status != UCS_OK) {
        return status;
    }

    /* A context stays current after it is destroyed */
    return ((*handle_p != NULL) &&
            (UCX_CUDA_CALL_LOG(UCS_LOG_LEVEL_DEBUG, cuCtxGetId, *handle_p,
                               id_p) == UCS_OK)) ?
                   UCS_OK :
                   UCS_ERR_NO_DEVICE;
}

ucs_status_t ucx_cuda_kernels_load(const void *image, const char *const *names,
                                   unsigned count, CUmodule *module_p,
                                   CUfunction *functions)
{
    ucs_status_t status = UCX_CUDA_TRY(cuModuleLoadData, module_p, image);

    if (status != UCS_OK) {
        return status;
    }

    for (unsigned i = 0; (i < count) && (status == UCS_OK); ++i) {
        status = UCX_CUDA_TRY(cuModuleGetFunction, &functions[i], *module_p,
                              names[i]);
        status = (status == UCS_OK) ? UCX_CUDA_TRY(cuFuncLoad, functions[i]) :
                                      status;
    }

    if (status != UCS_OK) {
        UCX_CUDA_CLEANUP(cuModuleUnload, *module_p);
    }
    return status;
}
