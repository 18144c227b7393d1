/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy_batch.h"
#include "context_cache.h"

#include "copy_kernel.fatbin.h"

#include <ucs/sys/math.h>

#define UCX_CUDA_COPY_CAPACITY(_capacity) _capacity,
#define UCX_CUDA_COPY_NAME(_capacity)     UCX_CUDA_COPY_KERNEL_NAME(_capacity),

ucs_status_t ucx_cuda_copy_kernel_load(ucx_cuda_copy_kernel_t *kernel)
{
    static const char *const names[] = {UCX_CUDA_COPY_FOR_EACH_CAPACITY(
            UCX_CUDA_COPY_NAME) UCX_CUDA_COPY_TABLE_KERNEL_NAME};
    CUmodule module;

    return ucx_cuda_kernels_load(copy_kernel_fatbin, names,
                                 ucs_static_array_size(names), &module,
                                 kernel->functions);
}

ucs_status_t ucx_cuda_copy_graph_create(const ucx_cuda_copy_kernel_t *kernel,
                                        ucx_cuda_copy_table_t table,
                                        CUgraphExec *graph_p)
{
    void *params[]                       = {&table};
    const CUDA_KERNEL_NODE_PARAMS launch = {
            .func         = kernel->functions[UCX_CUDA_COPY_NUM_CAPACITIES],
            .gridDimX     = UCX_CUDA_COPY_TABLE_ROWS,
            .gridDimY     = 1,
            .gridDimZ     = 1,
            .blockDimX    = UCX_CUDA_COPY_THREADS,
            .blockDimY    = 1,
            .blockDimZ    = 1,
            .kernelParams = params};
    ucs_status_t status;
    CUgraphNode node;
    CUgraph graph;

    status = UCX_CUDA_TRY(cuGraphCreate, &graph, 0);
    if (status != UCS_OK) {
        return status;
    }

    status = UCX_CUDA_TRY(cuGraphAddKernelNode, &node, graph, NULL, 0, &launch);
    if (status == UCS_OK) {
        status = UCX_CUDA_TRY(cuGraphInstantiateWithFlags, graph_p, graph, 0);
    }

    UCX_CUDA_CLEANUP(cuGraphDestroy, graph);
    return status;
}

void ucx_cuda_copy_batch_to_rows(ucx_cuda_copy_batch_t *batch,
                                 ucx_cuda_copy_row_t *rows)
{
    ucx_cuda_copy_row_t *row = rows;

    for (const ucx_cuda_copy_seg_t *seg = batch->segs;
         seg < batch->segs + batch->num_segs; ++seg) {
        for (uint32_t offset = 0; offset < seg->length;
             offset += UCX_CUDA_COPY_TILE) {
            *row++ = (ucx_cuda_copy_row_t){
                    .dst    = seg->dst + offset,
                    .src    = seg->src + offset,
                    .length = ucs_min(seg->length - offset, UCX_CUDA_COPY_TILE),
                    .comp_value = batch->comp_value};
        }
    }

    while (row < rows + UCX_CUDA_COPY_TABLE_ROWS) {
        *row++ = (ucx_cuda_copy_row_t){.comp_value = batch->comp_value};
    }
    batch->num_segs = 0;
}

ucs_status_t ucx_cuda_copy_batch_launch(ucx_cuda_copy_batch_t *batch,
                                        const ucx_cuda_copy_kernel_t *kernel,
                                        CUstream stream)
{
    static const uint32_t capacities[] = {
            UCX_CUDA_COPY_FOR_EACH_CAPACITY(UCX_CUDA_COPY_CAPACITY)};
    void *params[] = {batch};
    ucs_status_t status;
    int variant = 0;

    while ((variant < UCX_CUDA_COPY_NUM_CAPACITIES - 1) &&
           (capacities[variant] < batch->num_segs)) {
        ++variant;
    }

    status          = UCX_CUDA_CALL(cuLaunchKernel, kernel->functions[variant],
                                    ucx_cuda_copy_batch_tiles(batch), 1, 1,
                                    UCX_CUDA_COPY_THREADS, 1, 1, 0, stream, params,
                                    NULL);
    batch->num_segs = 0;
    return status;
}
