/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_COPY_KERNEL_H_
#define UCX_CUDA_COPY_KERNEL_H_

#include <stdint.h>


/* A batch is the kernel's one parameter, which CUDA limits to 4 KiB. From Volta
 * on the limit is 32 KB, so only those GPUs have the kernel for large batches.
 */
#define UCX_CUDA_COPY_MAX_SEGS       128
#define UCX_CUDA_COPY_MAX_LARGE_SEGS 1024
#define UCX_CUDA_COPY_THREADS        256

/* A launch takes longer the larger its parameter is, so the kernel comes in
 * several capacities, each for a prefix of the largest batch */
#define UCX_CUDA_COPY_FOR_EACH_SMALL_CAPACITY(_macro) \
    _macro(4) _macro(64) _macro(128)
#define UCX_CUDA_COPY_FOR_EACH_CAPACITY(_macro) \
    UCX_CUDA_COPY_FOR_EACH_SMALL_CAPACITY(_macro) _macro(1024)
#define UCX_CUDA_COPY_NUM_CAPACITIES         4
#define UCX_CUDA_COPY_KERNEL_NAME(_capacity) "ucx_cuda_copy_" #_capacity

/* Bytes that one block copies */
#define UCX_CUDA_COPY_TILE 32768u

typedef struct {
    uint64_t dst;
    uint64_t src;
    uint32_t length;     /* Above zero */
    uint32_t first_tile; /* Sum of the tiles of earlier segments */
} ucx_cuda_copy_seg_t;

/* blocks_done: device address of a uint32_t that is zero between launches.
 * comp_counter: device address of the completion counter, a uint32_t in host
 * memory, which is set to comp_value after the last byte is copied. */
#define UCX_CUDA_COPY_DECLARE_BATCH(_capacity) \
    typedef struct { \
        uint64_t blocks_done; \
        uint64_t comp_counter; \
        uint32_t comp_value; \
        uint32_t num_segs; \
        ucx_cuda_copy_seg_t segs[_capacity]; \
    } ucx_cuda_copy_batch_##_capacity##_t;

UCX_CUDA_COPY_FOR_EACH_CAPACITY(UCX_CUDA_COPY_DECLARE_BATCH)

typedef ucx_cuda_copy_batch_1024_t ucx_cuda_copy_batch_t;

static inline uint32_t ucx_cuda_copy_num_tiles(uint32_t length)
{
    return ((length - 1) / UCX_CUDA_COPY_TILE) + 1;
}

#endif
