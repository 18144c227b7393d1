/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Kernels for tests and benchmarks. Every call needs a current context, and
 * a launch does not wait for its kernel. */

#ifndef TEST_KERNELS_H_
#define TEST_KERNELS_H_

#include "test_pattern.h"

#include <cuda.h>
#include <stddef.h>

typedef struct {
    CUmodule module;
    CUfunction spin;
    CUfunction fill;
    CUfunction count_mismatches;
    unsigned blocks_to_fill_gpu; /* A spin of this many leaves no SM free */
} test_kernels_t;

/* The module's image, for tests of loading itself */
const void *test_kernels_image(void);

/* Loads each function too, so that no first launch stalls */
CUresult test_kernels_load(test_kernels_t *kernels);

CUresult test_kernels_unload(test_kernels_t *kernels);

CUresult test_kernels_spin(const test_kernels_t *kernels, uint64_t duration_ns,
                           unsigned num_blocks, CUstream stream);

/* Sets buffer[i] to test_pattern_byte(seed, i) */
CUresult test_kernels_fill(const test_kernels_t *kernels, CUdeviceptr buffer,
                           size_t length, uint32_t seed, CUstream stream);

/* Adds the number of bytes that differ from the pattern to the uint64_t at
 * `total`, which is in device or pinned memory */
CUresult test_kernels_count_mismatches(const test_kernels_t *kernels,
                                       CUdeviceptr buffer, size_t length,
                                       uint32_t seed, CUdeviceptr total,
                                       CUstream stream);

#endif
