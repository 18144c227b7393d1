/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_COPY_KERNEL_H_
#define UCX_CUDA_COPY_KERNEL_H_

#include <stdint.h>

#define UCX_CUDA_COPY_KERNEL_NAME "ucx_cuda_copy_batch"

/* A batch is the kernel's one parameter, which CUDA limits to 4 KiB */
#define UCX_CUDA_COPY_MAX_SEGS 128
#define UCX_CUDA_COPY_THREADS  256

/* Bytes that one block copies */
#define UCX_CUDA_COPY_TILE 32768u

typedef struct {
    uint64_t dst;
    uint64_t src;
    uint32_t length;     /* Above zero */
    uint32_t first_tile; /* Tiles of all the segments before this one */
} ucx_cuda_copy_seg_t;

typedef struct {
    uint64_t blocks_done; /* Device address of a uint32_t that is zero between
                             launches */
    uint64_t mark;        /* Device address of a uint32_t in host memory */
    uint32_t mark_value;  /* Written to the mark after the last byte */
    uint32_t num_segs;
    ucx_cuda_copy_seg_t segs[UCX_CUDA_COPY_MAX_SEGS];
} ucx_cuda_copy_batch_t;

static inline uint32_t ucx_cuda_copy_num_tiles(uint32_t length)
{
    return ((length - 1) / UCX_CUDA_COPY_TILE) + 1;
}

#endif
