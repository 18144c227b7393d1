/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy_kernel.h"

/* Loads that a thread has in flight before its first store */
#define COPY_UNROLL 8

/* The two addresses must be congruent modulo the size of a word */
template <typename word_t>
static __device__ void copy_words(char *dst, const char *src, uint32_t length)
{
    const uint32_t size = sizeof(word_t);
    uint32_t head       = (uint32_t)(-(uintptr_t)dst % size);

    head = (head < length) ? head : length;

    const uint32_t count = (length - head) / size;
    const uint32_t tail  = head + (count * size);
    word_t *to           = (word_t *)(dst + head);
    const word_t *from   = (const word_t *)(src + head);

    for (uint32_t first = threadIdx.x; first < count;
         first += COPY_UNROLL * UCX_CUDA_COPY_THREADS) {
        word_t words[COPY_UNROLL] = {};

        for (uint32_t i = 0; i < COPY_UNROLL; ++i) {
            if (first + (i * UCX_CUDA_COPY_THREADS) < count) {
                words[i] = from[first + (i * UCX_CUDA_COPY_THREADS)];
            }
        }
        for (uint32_t i = 0; i < COPY_UNROLL; ++i) {
            if (first + (i * UCX_CUDA_COPY_THREADS) < count) {
                to[first + (i * UCX_CUDA_COPY_THREADS)] = words[i];
            }
        }
    }

    if (threadIdx.x < head) {
        dst[threadIdx.x] = src[threadIdx.x];
    }
    if (tail + threadIdx.x < length) {
        dst[tail + threadIdx.x] = src[tail + threadIdx.x];
    }
}

static __device__ const ucx_cuda_copy_seg_t *
find_segment(const ucx_cuda_copy_batch_t *batch, uint32_t tile)
{
    uint32_t low  = 0;
    uint32_t high = batch->num_segs - 1;

    while (low < high) {
        const uint32_t middle = (low + high + 1) / 2;

        if (batch->segs[middle].first_tile <= tile) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    return &batch->segs[low];
}

/* One block per tile, so that uneven lengths spread evenly over the GPU */
extern "C" __global__ void __launch_bounds__(UCX_CUDA_COPY_THREADS)
        ucx_cuda_copy_batch(const __grid_constant__ ucx_cuda_copy_batch_t batch)
{
    const ucx_cuda_copy_seg_t *seg = find_segment(&batch, blockIdx.x);
    const uint32_t offset = (blockIdx.x - seg->first_tile) * UCX_CUDA_COPY_TILE;
    const uint32_t left   = seg->length - offset;
    const uint32_t length = (left < UCX_CUDA_COPY_TILE) ? left :
                                                          UCX_CUDA_COPY_TILE;
    const uint64_t skew   = seg->dst ^ seg->src;
    char *dst             = (char *)seg->dst + offset;
    const char *src       = (const char *)seg->src + offset;

    if ((skew % sizeof(uint4)) == 0) {
        copy_words<uint4>(dst, src, length);
    } else if ((skew % sizeof(uint32_t)) == 0) {
        copy_words<uint32_t>(dst, src, length);
    } else {
        copy_words<uint8_t>(dst, src, length);
    }

    /* The last block to end tells the host. atomicInc wraps the count to zero,
     * ready for the next launch. */
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        if (atomicInc((unsigned *)batch.blocks_done, gridDim.x - 1) ==
            gridDim.x - 1) {
            __threadfence_system();
            *(volatile uint32_t *)batch.mark = batch.mark_value;
        }
    }
}
