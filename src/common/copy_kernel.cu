/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy_device.h"

/* atomicInc wraps the count to zero, ready for the next launch */
static __device__ bool is_last_block(uint64_t blocks_done)
{
    if (gridDim.x == 1) {
        return true;
    }

    __threadfence();
    return atomicInc((unsigned *)blocks_done, gridDim.x - 1) == gridDim.x - 1;
}

static __device__ const ucx_cuda_copy_seg_t *
find_segment(const ucx_cuda_copy_seg_t *segs, uint32_t num_segs, uint32_t tile)
{
    uint32_t low  = 0;
    uint32_t high = num_segs - 1;

    /* One tile per segment needs no search, whose steps are dependent loads */
    if (gridDim.x == num_segs) {
        return &segs[tile];
    }

    while (low < high) {
        const uint32_t middle = (low + high + 1) / 2;

        if (segs[middle].first_tile <= tile) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    return &segs[low];
}

/* One block per tile, so that uneven lengths spread evenly over the GPU */
template <typename batch_t>
static __device__ void copy_tile(const batch_t &batch)
{
    const ucx_cuda_copy_seg_t *seg = find_segment(batch.segs, batch.num_segs,
                                                  blockIdx.x);
    const uint32_t offset = (blockIdx.x - seg->first_tile) * UCX_CUDA_COPY_TILE;
    const uint32_t left   = seg->length - offset;

    copy_bytes((char *)seg->dst + offset, (const char *)seg->src + offset,
               (left < UCX_CUDA_COPY_TILE) ? left : UCX_CUDA_COPY_TILE);

    __syncthreads();
    if ((threadIdx.x == 0) && is_last_block(batch.blocks_done)) {
        __threadfence_system();
        *(volatile uint32_t *)batch.comp_counter = batch.comp_value;
    }
}

/* From Volta on, this spares each thread a private copy of the batch */
#if defined(__CUDA_ARCH__) && (__CUDA_ARCH__ >= 700)
#define IN_PLACE __grid_constant__
#else
#define IN_PLACE
#endif

#define DEFINE_KERNEL(_capacity) \
    extern "C" __global__ void __launch_bounds__(UCX_CUDA_COPY_THREADS) \
            ucx_cuda_copy_##_capacity( \
                    const IN_PLACE ucx_cuda_copy_batch_##_capacity##_t batch) \
    { \
        copy_tile(batch); \
    }

#if defined(__CUDA_ARCH__) && (__CUDA_ARCH__ < 700)
UCX_CUDA_COPY_FOR_EACH_SMALL_CAPACITY(DEFINE_KERNEL)
#else
UCX_CUDA_COPY_FOR_EACH_CAPACITY(DEFINE_KERNEL)
#endif
