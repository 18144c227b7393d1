/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_RANGE_H_
#define UCX_CUDA_RANGE_H_

#include <stdint.h>

/* Not empty, and does not wrap around */
static inline int ucx_cuda_range_is_valid(uint64_t base, uint64_t size)
{
    return base + size > base;
}

/* Whether [address, address + length) lies in [base, base + size), whatever
 * the sums would overflow to */
static inline int ucx_cuda_range_contains(uint64_t base, uint64_t size,
                                          uint64_t address, uint64_t length)
{
    return (address >= base) && (length <= size) &&
           (address - base <= size - length);
}

/* Both ranges must be valid */
static inline int ucx_cuda_ranges_overlap(uint64_t base1, uint64_t size1,
                                          uint64_t base2, uint64_t size2)
{
    return (base1 < base2 + size2) && (base2 < base1 + size1);
}

#endif
