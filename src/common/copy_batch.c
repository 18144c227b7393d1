/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy_batch.h"

#include "copy_kernel.fatbin.h"

#include <ucs/sys/math.h>

#define UCX_CUDA_COPY_VARIANT(_capacity) \
    {_capacity, UCX_CUDA_COPY_KERNEL_NAME(_capacity)},

static const struct {
    uint32_t capacity;
    const char *name;
} ucx_cuda_copy_variants[UCX_CUDA_COPY_NUM_CAPACITIES] = {
        UCX_CUDA_COPY_FOR_EACH_CAPACITY(UCX_CUDA_COPY_VARIANT)};

static ucs_status_t ucx_cuda_copy_function_load(CUmodule module,
                                                const char *name,
                                                CUfunction *function_p)
{
    const ucs_status_t status = UCX_CUDA_TRY(cuModuleGetFunction, function_p,
                                             module, name);

    return (status == UCS_OK) ? UCX_CUDA_TRY(cuFuncLoad, *function_p) : status;
}

ucs_status_t ucx_cuda_copy_kernel_load(ucx_cuda_copy_kernel_t *kernel)
{
    ucs_status_t status;

    status = UCX_CUDA_TRY(cuModuleLoadData, &kernel->module,
                          copy_kernel_fatbin);
    if (status != UCS_OK) {
        return status;
    }

    status = ucx_cuda_copy_function_load(kernel->module,
                                         UCX_CUDA_COPY_TABLE_KERNEL_NAME,
                                         &kernel->table_function);
    for (int i = 0; (i < UCX_CUDA_COPY_NUM_CAPACITIES) && (status == UCS_OK);
         ++i) {
        status = ucx_cuda_copy_function_load(kernel->module,
                                             ucx_cuda_copy_variants[i].name,
                                             &kernel->functions[i]);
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

ucs_status_t ucx_cuda_copy_graph_create(const ucx_cuda_copy_kernel_t *kernel,
                                        ucx_cuda_copy_table_t table,
                                        CUgraphExec *graph_p)
{
    void *params[]                       = {&table};
    const CUDA_KERNEL_NODE_PARAMS launch = {
            .func         = kernel->table_function,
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
                    .mark_value = batch->mark_value};
        }
    }

    while (row < rows + UCX_CUDA_COPY_TABLE_ROWS) {
        *row++ = (ucx_cuda_copy_row_t){.mark_value = batch->mark_value};
    }
    batch->num_segs = 0;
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
