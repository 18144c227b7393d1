/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_POINTER_H_
#define UCX_CUDA_POINTER_H_

#include "cuda_call.h"
#include "range.h"

typedef enum {
    UCX_CUDA_MEMORY_HOST,  /* Or unknown to CUDA, as freed memory is */
    UCX_CUDA_MEMORY_PLAIN, /* From cuMemAlloc */
    UCX_CUDA_MEMORY_MANAGED,
    UCX_CUDA_MEMORY_POOL,
    UCX_CUDA_MEMORY_VMM,
    UCX_CUDA_MEMORY_OTHER
} ucx_cuda_memory_t;

/* The allocation of this process that contains an address. With virtual memory
 * management (VMM), a *chunk* is one mapped cuMemCreate handle, and the
 * allocation is the run of adjacent chunks that the queried bytes touch. */
typedef struct {
    /* For pageable host memory, the other fields are undefined */
    ucx_cuda_memory_t kind;
    int is_pinned;
    CUdeviceptr base;
    size_t size;
    unsigned long long buffer_id; /* Ids only grow. VMM: the newest chunk's. */
    CUcontext context;            /* NULL for pool and VMM memory */
    CUdevice device;
    int suits_kernel; /* The whole allocation is resident on `device` */
    int has_fd_handles;

    struct {
        CUmemoryPool handle;
        unsigned long long block_id; /* Unlike the handle, never reused */
        CUdeviceptr block_base;
        size_t block_size;
    } pool;

    struct {
        uint64_t digest;
        CUdeviceptr reserved_base;
        size_t reserved_size;
    } vmm;
} ucx_cuda_pointer_t;

/* Needs no current context. The allocation may end before the bytes do. */
ucs_status_t ucx_cuda_pointer_query(uint64_t address, size_t length,
                                    ucx_cuda_pointer_t *pointer);

/* The first half of ucx_cuda_pointer_query(). Reports pool and VMM memory as
 * "other", and the extent of VMM memory as its whole address reservation. */
ucs_status_t ucx_cuda_pointer_query_owner(uint64_t address,
                                          ucx_cuda_pointer_t *pointer);

/* Cheaper than a full query. The id is zero for memory unknown to CUDA. */
ucs_status_t ucx_cuda_pointer_buffer_id(ucs_log_level_t level, uint64_t address,
                                        unsigned long long *id_p);

/* A CUmemorytype, or zero for memory that CUDA does not know */
ucs_status_t ucx_cuda_pointer_memory_type(uint64_t address, unsigned *type_p);

/* Whether kernels of the current context may read and write the address */
int ucx_cuda_pointer_is_accessible(uint64_t address);

static inline int ucx_cuda_pointer_covers(const ucx_cuda_pointer_t *pointer,
                                          uint64_t address, uint64_t length)
{
    return (pointer->kind != UCX_CUDA_MEMORY_HOST) &&
           ucx_cuda_range_contains(pointer->base, pointer->size, address,
                                   length);
}

/* A digest identifies a run of chunks by their buffer ids. Start it at zero. */
static inline uint64_t ucx_cuda_digest_add(uint64_t digest, uint64_t buffer_id)
{
    digest = (digest + buffer_id + 1) * 0x9e3779b97f4a7c15ULL;
    return digest ^ (digest >> 29);
}

#endif
