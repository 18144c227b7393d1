/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "channel_gpu.h"
#include "channel_kernel.h"

#include "channel_kernel.fatbin.h"

#include <pthread.h>
#include <stdlib.h>

/* A smaller one would share its block, and so its mapping, with the program's
 */
#define UCP_EXT_PROBE_SIZE (2 << 20)

static pthread_mutex_t ucp_ext_gpus_lock = PTHREAD_MUTEX_INITIALIZER;
static ucp_ext_gpu_t *ucp_ext_gpus;

static ucs_status_t ucp_ext_gpu_load(ucp_ext_gpu_t *gpu)
{
    ucs_status_t status;
    CUmodule module;

    status = UCX_CUDA_CALL(cuCtxGetDevice, &gpu->device);
    if (status != UCS_OK) {
        return status;
    }

    status = UCX_CUDA_CALL(cuModuleLoadData, &module, channel_kernel_fatbin);
    if (status != UCS_OK) {
        return status;
    }

    status = UCX_CUDA_CALL(cuModuleGetFunction, &gpu->copy, module,
                           UCP_EXT_COPY_KERNEL_NAME);
    if (status == UCS_OK) {
        status = UCX_CUDA_CALL(cuFuncLoad, gpu->copy);
    }
    if (status == UCS_OK) {
        status = UCX_CUDA_CALL(cuMemAlloc, &gpu->probe, UCP_EXT_PROBE_SIZE);
    }
    if (status != UCS_OK) {
        UCX_CUDA_CLEANUP(cuModuleUnload, module);
    }
    return status;
}

static ucs_status_t ucp_ext_gpu_add(CUcontext context, unsigned long long id)
{
    ucp_ext_gpu_t *gpu = malloc(sizeof(*gpu));
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    if (gpu == NULL) {
        ucs_error("no memory for a channel's CUDA context");
        return UCS_ERR_NO_MEMORY;
    }

    *gpu = (ucp_ext_gpu_t){
            .context = context, .context_id = id, .next = ucp_ext_gpus};
    status = ucx_cuda_relax(&scope);
    if (status == UCS_OK) {
        status = ucp_ext_gpu_load(gpu);
        ucx_cuda_unrelax(&scope);
    }
    if (status != UCS_OK) {
        free(gpu);
        return status;
    }

    ucp_ext_gpus = gpu;
    return UCS_OK;
}

ucs_status_t ucp_ext_gpu_get(const ucp_ext_gpu_t **gpu_p)
{
    const ucp_ext_gpu_t *gpu;
    unsigned long long id;
    ucs_status_t status;
    CUcontext context;

    if ((UCX_CUDA_COUNTED(cuCtxGetCurrent(&context)) != CUDA_SUCCESS) ||
        (context == NULL)) {
        ucs_error("a channel needs a current CUDA context");
        return UCS_ERR_INVALID_PARAM;
    }

    status = UCX_CUDA_CALL(cuCtxGetId, context, &id);
    if (status != UCS_OK) {
        return status;
    }

    pthread_mutex_lock(&ucp_ext_gpus_lock);
    gpu = ucp_ext_gpus;
    while ((gpu != NULL) && (gpu->context_id != id)) {
        gpu = gpu->next;
    }
    if (gpu == NULL) {
        status = ucp_ext_gpu_add(context, id);
        gpu    = ucp_ext_gpus;
    }
    pthread_mutex_unlock(&ucp_ext_gpus_lock);

    *gpu_p = gpu;
    return status;
}
