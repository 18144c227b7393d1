/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Device code that the copy kernels share */

#ifndef UCX_CUDA_COPY_DEVICE_H_
#define UCX_CUDA_COPY_DEVICE_H_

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

/* The word that starts `skew` bytes into `low` and ends in `high` */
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

/* For a source that is `skew` bytes off alignment. Reads count + 1 words. */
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

#endif
