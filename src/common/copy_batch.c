/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy_batch.h"
#include "context_cache.h"

#include "copy_kernel.fatbin.h"

#define UCX_CUDA_COPY_CAPACITY(_capacity) _capacity,
#define UCX_CUDA_COPY_NAME(_capacity)     UCX_CUDA_COPY_KERNEL_NAME(_capacity),

ucs_status_t ucx_cuda_copy_kernel_load(ucx_cuda_copy_kernel_t *kernel)
{
    static const char *const names[] = {
            UCX_CUDA_COPY_FOR_EACH_CAPACITY(UCX_CUDA_COPY_NAME)};
    const unsigned large = UCX_CUDA_COPY_NUM_CAPACITIES - 1;
    ucs_status_t status;
    CUmodule module;

    status = ucx_cuda_kernels_load(copy_kernel_fatbin, names, large, &module,
                                   kernel->functions);
    if (status != UCS_OK) {
        return status;
    }

    kernel->max_segs = UCX_CUDA_COPY_MAX_SEGS;
    if (UCX_CUDA_COUNTED(cuModuleGetFunction(&kernel->functions[large], module,
                                             names[large])) != CUDA_SUCCESS) {
        return UCS_OK;
    }

    kernel->max_segs = UCX_CUDA_COPY_MAX_LARGE_SEGS;
    status           = UCX_CUDA_TRY(cuFuncLoad, kernel->functions[large]);
    if (status != UCS_OK) {
        UCX_CUDA_CLEANUP(cuModuleUnload, module);
    }
    return status;
}

CUDA_KERNEL_NODE_PARAMS
ucx_cuda_copy_batch_describe(const ucx_cuda_copy_kernel_t *kernel,
                             void *params[1])
{
    static const uint32_t capacities[] = {
            UCX_CUDA_COPY_FOR_EACH_CAPACITY(UCX_CUDA_COPY_CAPACITY)};
    const ucx_cuda_copy_batch_t *batch = params[0];
    int variant                        = 0;

    UCX_CUDA_ASSERT(batch->num_segs <= kernel->max_segs);
    while ((variant < UCX_CUDA_COPY_NUM_CAPACITIES - 1) &&
           (capacities[variant] < batch->num_segs)) {
        ++variant;
    }

    return (CUDA_KERNEL_NODE_PARAMS){
            .func         = kernel->functions[variant],
            .gridDimX     = ucx_cuda_copy_batch_tiles(batch),
            .gridDimY     = 1,
            .gridDimZ     = 1,
            .blockDimX    = UCX_CUDA_COPY_THREADS,
            .blockDimY    = 1,
            .blockDimZ    = 1,
            .kernelParams = params};
}

ucs_status_t ucx_cuda_copy_batch_launch(ucx_cuda_copy_batch_t *batch,
                                        const ucx_cuda_copy_kernel_t *kernel,
                                        CUstream stream)
{
    void *params[]                       = {batch};
    const CUDA_KERNEL_NODE_PARAMS launch = ucx_cuda_copy_batch_describe(kernel,
                                                                        params);
    const ucs_status_t status            = UCX_CUDA_CALL(
                       cuLaunchKernel, launch.func, launch.gridDimX, 1, 1,
                       launch.blockDimX, 1, 1, 0, stream, params, NULL);

    batch->num_segs = 0;
    return status;
}
