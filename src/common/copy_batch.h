/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_COPY_BATCH_H_
#define UCX_CUDA_COPY_BATCH_H_

#include "copy_kernel.h"
#include "cuda_call.h"
#include "invariant.h"

typedef struct {
    CUfunction functions[UCX_CUDA_COPY_NUM_CAPACITIES];
    uint32_t max_segs; /* Capacity of the largest that this GPU has */
} ucx_cuda_copy_kernel_t;

/* Loads the kernels into the current context, for as long as that lives */
ucs_status_t ucx_cuda_copy_kernel_load(ucx_cuda_copy_kernel_t *kernel);

static inline uint32_t
ucx_cuda_copy_batch_tiles(const ucx_cuda_copy_batch_t *batch)
{
    const ucx_cuda_copy_seg_t *last;

    if (batch->num_segs == 0) {
        return 0;
    }

    last = &batch->segs[batch->num_segs - 1];
    return last->first_tile + ucx_cuda_copy_num_tiles(last->length);
}

/* The batch must have room, and the length must be above zero */
static inline void ucx_cuda_copy_batch_add(ucx_cuda_copy_batch_t *batch,
                                           CUdeviceptr dst, CUdeviceptr src,
                                           uint32_t length)
{
    UCX_CUDA_ASSERT((batch->num_segs < UCX_CUDA_COPY_MAX_LARGE_SEGS) &&
                    (length > 0));
    batch->segs[batch->num_segs] = (ucx_cuda_copy_seg_t){
            .dst        = dst,
            .src        = src,
            .length     = length,
            .first_tile = ucx_cuda_copy_batch_tiles(batch)};
    ++batch->num_segs;
}

/* Lengthens the last segment if the copy continues it on both sides. The batch
 * must not be empty, and the sum of the lengths must fit a segment. */
static inline int ucx_cuda_copy_batch_join(ucx_cuda_copy_batch_t *batch,
                                           CUdeviceptr dst, CUdeviceptr src,
                                           uint32_t length)
{
    ucx_cuda_copy_seg_t *last = &batch->segs[batch->num_segs - 1];

    UCX_CUDA_ASSERT((batch->num_segs > 0) &&
                    (length <= UINT32_MAX - last->length));
    if ((dst != last->dst + last->length) ||
        (src != last->src + last->length)) {
        return 0;
    }

    last->length += length;
    return 1;
}

/* Describes the launch that makes a batch's copies. `params` holds the batch's
 * address, and must live as long as the result. */
CUDA_KERNEL_NODE_PARAMS
ucx_cuda_copy_batch_describe(const ucx_cuda_copy_kernel_t *kernel,
                             void *params[1]);

/* Empties the batch, whether or not the launch succeeds */
ucs_status_t ucx_cuda_copy_batch_launch(ucx_cuda_copy_batch_t *batch,
                                        const ucx_cuda_copy_kernel_t *kernel,
                                        CUstream stream);

#endif
