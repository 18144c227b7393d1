/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_POINTER_H_
#define UCT_CUDA_RC_POINTER_H_

#include "context.h"

/* The allocation of this process that an address lies in */
typedef struct {
    CUdeviceptr base;
    size_t size;
    unsigned long long buffer_id; /* Unlike the address, never reused */
    CUcontext context;            /* NULL for pools and virtual memory ranges */
    CUdevice device;
    int is_device;     /* If not, the other members mean nothing */
    int is_legacy_ipc; /* From cuMemAlloc, so cuIpcGetMemHandle exports it */
} uct_cuda_rc_pointer_t;

/* Needs no current context */
ucs_status_t uct_cuda_rc_pointer_query(uint64_t address,
                                       uct_cuda_rc_pointer_t *pointer);

/* The context that copies this device memory */
ucs_status_t uct_cuda_rc_pointer_context(const uct_cuda_rc_pointer_t *pointer,
                                         uct_cuda_rc_context_t **context_p);

/* Whether [address, address + length) lies in [base, base + size), whatever
 * the sums would overflow to */
static inline int uct_cuda_rc_range_contains(uint64_t base, uint64_t size,
                                             uint64_t address, uint64_t length)
{
    return (address >= base) && (length <= size) &&
           (address - base <= size - length);
}

#endif
