/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy_kernel.h"

typedef ulonglong2 word_t;

#define WORD_SIZE ((uint32_t)sizeof(word_t))

/* Loads that a thread has in flight before its first store */
#define ALIGNED_UNROLL 8
#define SKEWED_UNROLL  4

static __device__ void copy_aligned(word_t *to, const word_t *from,
                                    uint32_t count)
{
    for (uint32_t first = threadIdx.x; first < count;
         first += ALIGNED_UNROLL * UCX_CUDA_COPY_THREADS) {
        word_t words[ALIGNED_UNROLL] = {};

        for (uint32_t i = 0; i < ALIGNED_UNROLL; ++i) {
            if (first + (i * UCX_CUDA_COPY_THREADS) < count) {
                words[i] = from[first + (i * UCX_CUDA_COPY_THREADS)];
            }
        }
        for (uint32_t i = 0; i < ALIGNED_UNROLL; ++i) {
            if (first + (i * UCX_CUDA_COPY_THREADS) < count) {
                to[first + (i * UCX_CUDA_COPY_THREADS)] = words[i];
            }
        }
    }
}

/* The word that starts `skew` bytes into the first of these two */
static __device__ word_t join_words(word_t low, word_t high, uint32_t skew)
{
    const unsigned long long first  = (skew < 8) ? low.x : low.y;
    const unsigned long long second = (skew < 8) ? low.y : high.x;
    const unsigned long long third  = (skew < 8) ? high.x : high.y;
    const uint32_t bits             = (skew % 8) * 8;

    /* In two steps, as a shift by 64 is undefined */
    return word_t{(first >> bits) | ((second << 1) << (63 - bits)),
                  (second >> bits) | ((third << 1) << (63 - bits))};
}

/* Reads one word more than it writes */
static __device__ void copy_skewed(word_t *to, const word_t *from,
                                   uint32_t count, uint32_t skew)
{
    for (uint32_t first = threadIdx.x; first < count;
         first += SKEWED_UNROLL * UCX_CUDA_COPY_THREADS) {
        word_t words[SKEWED_UNROLL] = {};

        for (uint32_t i = 0; i < SKEWED_UNROLL; ++i) {
            const uint32_t index = first + (i * UCX_CUDA_COPY_THREADS);

            if (index < count) {
                words[i] = join_words(from[index], from[index + 1], skew);
            }
        }
        for (uint32_t i = 0; i < SKEWED_UNROLL; ++i) {
            if (first + (i * UCX_CUDA_COPY_THREADS) < count) {
                to[first + (i * UCX_CUDA_COPY_THREADS)] = words[i];
            }
        }
    }
}

/* Whole words in the middle, and single bytes at the two ends. A skewed copy
 * has longer ends, so that it reads nothing outside its source. */
static __device__ void copy_bytes(char *dst, const char *src, uint32_t length)
{
    const uint32_t skew   = ((uintptr_t)src - (uintptr_t)dst) % WORD_SIZE;
    const uint32_t margin = (skew != 0) ? WORD_SIZE : 0;
    const uint32_t head   = (-(uintptr_t)dst % WORD_SIZE) + margin;
    const uint32_t count  = (length > head + margin) ?
                                    (length - head - margin) / WORD_SIZE :
                                    0;
    const uint32_t tail   = head + (count * WORD_SIZE);

    if (skew == 0) {
        copy_aligned((word_t *)(dst + head), (const word_t *)(src + head),
                     count);
    } else {
        copy_skewed((word_t *)(dst + head), (const word_t *)(src + head - skew),
                    count, skew);
    }

    if ((threadIdx.x < head) && (threadIdx.x < length)) {
        dst[threadIdx.x] = src[threadIdx.x];
    }
    if (tail + threadIdx.x < length) {
        dst[tail + threadIdx.x] = src[tail + threadIdx.x];
    }
}

static __device__ const ucx_cuda_copy_seg_t *
find_segment(const ucx_cuda_copy_seg_t *segs, uint32_t num_segs, uint32_t tile)
{
    uint32_t low  = 0;
    uint32_t high = num_segs - 1;

    /* Each step is a dependent load, and short segments need none */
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

/* atomicInc wraps the count to zero, ready for the next launch */
static __device__ bool is_last_block(uint64_t blocks_done)
{
    if (gridDim.x == 1) {
        return true;
    }

    __threadfence();
    return atomicInc((unsigned *)blocks_done, gridDim.x - 1) == gridDim.x - 1;
}

static __device__ void end_block(uint64_t blocks_done, uint64_t mark,
                                 uint32_t mark_value)
{
    __syncthreads();
    if ((threadIdx.x == 0) && is_last_block(blocks_done)) {
        __threadfence_system();
        *(volatile uint32_t *)mark = mark_value;
    }
}

extern "C" __global__ void __launch_bounds__(UCX_CUDA_COPY_THREADS)
        ucx_cuda_copy_table(const ucx_cuda_copy_table_t table)
{
    const ucx_cuda_copy_row_t row =
            ((const ucx_cuda_copy_row_t *)table.rows)[blockIdx.x];

    if (row.length > 0) {
        copy_bytes((char *)row.dst, (const char *)row.src, row.length);
    }
    end_block(table.blocks_done, table.mark, row.mark_value);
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

    end_block(batch.blocks_done, batch.mark, batch.mark_value);
}

#define DEFINE_KERNEL(_capacity) \
    extern "C" __global__ void \
    __launch_bounds__(UCX_CUDA_COPY_THREADS) ucx_cuda_copy_##_capacity( \
            const __grid_constant__ ucx_cuda_copy_batch_##_capacity##_t batch) \
    { \
        copy_tile(batch); \
    }

UCX_CUDA_COPY_FOR_EACH_CAPACITY(DEFINE_KERNEL)
