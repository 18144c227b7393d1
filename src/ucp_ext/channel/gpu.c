/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "gpu.h"
#include "channel_kernel.h"

#include "channel_kernel.fatbin.h"

#include <pthread.h>
#include <stdlib.h>

/* A smaller probe would share a block, and so a mapping, with program
 * buffers */
#define UCP_EXT_PROBE_SIZE (2 << 20)

static ucs_status_t ucp_ext_gpu_init(ucx_cuda_context_t *entry)
{
    static const char *const name = UCP_EXT_COPY_KERNEL_NAME;
    ucp_ext_gpu_t *gpu            = ucs_derived_of(entry, ucp_ext_gpu_t);
    ucs_status_t status;
    CUmodule module;

    status = ucx_cuda_kernels_load(channel_kernel_fatbin, &name, 1, &module,
                                   &gpu->copy);
    if (status != UCS_OK) {
        ucs_error("a channel cannot load its kernel: %s",
                  ucx_cuda_last_failure());
        return status;
    }

    status = UCX_CUDA_CALL(cuMemAlloc, &gpu->probe, UCP_EXT_PROBE_SIZE);
    if (status != UCS_OK) {
        UCX_CUDA_CLEANUP(cuModuleUnload, module);
    }
    return status;
}

ucs_status_t ucp_ext_gpu_get(const ucp_ext_gpu_t **gpu_p)
{
    static ucx_cuda_context_cache_t cache = {sizeof(ucp_ext_gpu_t),
                                             ucp_ext_gpu_init,
                                             PTHREAD_MUTEX_INITIALIZER, NULL};
    unsigned long long id;
    CUcontext context;

    if (ucx_cuda_context_current(&context, &id) != UCS_OK) {
        ucs_error("a channel needs a current CUDA context");
        return UCS_ERR_INVALID_PARAM;
    }

    return ucx_cuda_context_cache_get(&cache, context, id, (void **)gpu_p);
}
