/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy_batch.h"

#include "copy_kernel.fatbin.h"

ucs_status_t ucx_cuda_copy_kernel_load(ucx_cuda_copy_kernel_t *kernel)
{
    ucs_status_t status;

    status = UCX_CUDA_CALL(cuModuleLoadData, &kernel->module,
                           copy_kernel_fatbin);
    if (status != UCS_OK) {
        return status;
    }

    status = UCX_CUDA_CALL(cuModuleGetFunction, &kernel->function,
                           kernel->module, UCX_CUDA_COPY_KERNEL_NAME);
    if (status == UCS_OK) {
        status = UCX_CUDA_CALL(cuFuncLoad, kernel->function);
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

    status = UCX_CUDA_CALL(
            cuLaunchKernel, kernel->function, ucx_cuda_copy_batch_tiles(batch),
            1, 1, UCX_CUDA_COPY_THREADS, 1, 1, 0, stream, params, NULL);
    batch->num_segs = 0;
    return status;
}
