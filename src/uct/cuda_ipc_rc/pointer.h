/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_POINTER_H_
#define UCT_CUDA_RC_POINTER_H_

#include "context.h"
#include "range.h"

typedef enum {
    UCT_CUDA_RC_MEMORY_HOST,  /* Or unknown to CUDA, as freed memory is */
    UCT_CUDA_RC_MEMORY_PLAIN, /* From cuMemAlloc */
    UCT_CUDA_RC_MEMORY_MANAGED,
    UCT_CUDA_RC_MEMORY_POOL,
    UCT_CUDA_RC_MEMORY_VMM,
    UCT_CUDA_RC_MEMORY_OTHER
} uct_cuda_rc_memory_t;

/* The allocation of this process that an address lies in. In a virtual memory
 * range, that is the run of chunks which the queried bytes touch. */
typedef struct {
    uct_cuda_rc_memory_t kind; /* For host memory, the rest means nothing */
    CUdeviceptr base;
    size_t size;
    unsigned long long buffer_id; /* Ids only grow. Of a run, the newest. */
    CUcontext context;            /* NULL for pools and virtual memory ranges */
    CUdevice device;
    int suits_kernel; /* All of it is resident on that device */
    int has_fd_handles;

    struct {
        CUmemoryPool handle;
        unsigned long long block_id; /* Unlike the handle, never reused */
    } pool;

    struct {
        uint64_t digest;
        CUdeviceptr reserved_base;
        size_t reserved_size;
    } vmm;
} uct_cuda_rc_pointer_t;

/* Needs no current context. The allocation may end before the bytes do. */
ucs_status_t uct_cuda_rc_pointer_query(uint64_t address, size_t length,
                                       uct_cuda_rc_pointer_t *pointer);

/* The first half of that. It leaves pools and virtual memory ranges as "other",
 * and a range's extent as its reservation. */
ucs_status_t uct_cuda_rc_pointer_query_owner(uint64_t address,
                                             uct_cuda_rc_pointer_t *pointer);

/* Cheaper than the above. Zero for memory that CUDA does not know. */
ucs_status_t uct_cuda_rc_pointer_buffer_id(ucs_log_level_t level,
                                           uint64_t address,
                                           unsigned long long *id_p);

/* A CUmemorytype, or zero for memory that CUDA does not know */
ucs_status_t uct_cuda_rc_pointer_memory_type(uint64_t address,
                                             unsigned *type_p);

/* Whether kernels of the current context may read and write it */
int uct_cuda_rc_pointer_is_accessible(uint64_t address);

/* The context that copies this device memory */
ucs_status_t uct_cuda_rc_pointer_context(const uct_cuda_rc_pointer_t *pointer,
                                         uct_cuda_rc_context_t **context_p);

static inline int
uct_cuda_rc_pointer_covers(const uct_cuda_rc_pointer_t *pointer,
                           uint64_t address, uint64_t length)
{
    return (pointer->kind != UCT_CUDA_RC_MEMORY_HOST) &&
           uct_cuda_rc_range_contains(pointer->base, pointer->size, address,
                                      length);
}

/* A digest names a run of chunks. It starts at zero. */
static inline uint64_t uct_cuda_rc_digest_add(uint64_t digest,
                                              uint64_t buffer_id)
{
    digest = (digest + buffer_id + 1) * 0x9e3779b97f4a7c15ULL;
    return digest ^ (digest >> 29);
}

#endif
