/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What the test kernels and the code that launches them agree on */

#ifndef TEST_PATTERN_H_
#define TEST_PATTERN_H_

#include <stdint.h>

#ifdef __CUDACC__
#define TEST_HOST_AND_DEVICE __host__ __device__
#else
#define TEST_HOST_AND_DEVICE
#endif

#define TEST_KERNEL_SPIN  "test_spin"
#define TEST_KERNEL_FILL  "test_fill"
#define TEST_KERNEL_COUNT "test_count_mismatches"

/* Divides the threads that an SM holds, on every architecture */
#define TEST_KERNEL_SPIN_THREADS 512

#define TEST_KERNEL_THREADS 128

/* Bytes that one block fills or checks */
#define TEST_KERNEL_TILE 16384u

/* A hash, so that data which is shifted, or of another seed, does not match */
static inline TEST_HOST_AND_DEVICE uint8_t test_pattern_byte(uint32_t seed,
                                                             uint64_t offset)
{
    uint32_t hash = ((uint32_t)(offset + (offset >> 32)) * 0x9e3779b1U) ^
                    ((seed + 1) * 0x85ebca6bU);

    hash ^= hash >> 15;
    return (uint8_t)((hash * 0x2c1b3c6dU) >> 24);
}

#endif
