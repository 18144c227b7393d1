/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy_batch.h"

#include "copy_kernel.fatbin.h"

#define UCX_CUDA_COPY_VARIANT(_capacity) \
    {_capacity, UCX_CUDA_COPY_KERNEL_NAME(_capacity)},

static const struct {
    uint32_t capacity;
    const char *name;
} ucx_cuda_copy_variants[UCX_CUDA_COPY_NUM_CAPACITIES] = {
        UCX_CUDA_COPY_FOR_EACH_CAPACITY(UCX_CUDA_COPY_VARIANT)};

ucs_status_t ucx_cuda_copy_kernel_load(ucx_cuda_copy_kernel_t *kernel)
{
    ucs_status_t status;

    status = UCX_CUDA_CALL(cuModuleLoadData, &kernel->module,
                           copy_kernel_fatbin);
    if (status != UCS_OK) {
        return status;
    }

    for (int i = 0; (i < UCX_CUDA_COPY_NUM_CAPACITIES) && (status == UCS_OK);
         ++i) {
        status = UCX_CUDA_CALL(cuModuleGetFunction, &kernel->functions[i],
                               kernel->module, ucx_cuda_copy_variants[i].name);
        if (status == UCS_OK) {
            status = UCX_CUDA_CALL(cuFuncLoad, kernel->functions[i]);
        }
    }

    if (status != UCS_OK) {
        ucx_cuda_copy_kernel_unload(kernel);
    }

    return status;
}

void ucx_cuda_copy_kernel_unload(ucx_cuda_copy_kernel_t *kernel)
{
    UCX_CUDA_CLEANUP(cuModuleUnload, kernel->module);
}

ucs_status_t ucx_cuda_copy_batch_launch(ucx_cuda_copy_batch_t *batch,
                                        const ucx_cuda_copy_kernel_t *kernel,
                                        CUstream stream)
{
    void *params[] = {batch};
    ucs_status_t status;
    int variant = 0;

    while (ucx_cuda_copy_variants[variant].capacity < batch->num_segs) {
        ++variant;
    }

    status          = UCX_CUDA_CALL(cuLaunchKernel, kernel->functions[variant],
                                    ucx_cuda_copy_batch_tiles(batch), 1, 1,
                                    UCX_CUDA_COPY_THREADS, 1, 1, 0, stream, params,
                                    NULL);
    batch->num_segs = 0;
    return status;
}
