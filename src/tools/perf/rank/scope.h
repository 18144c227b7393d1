/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_SCOPE_H_
#define PERF_SCOPE_H_

#include <tools/perf/gpu/test_kernels.h>

/*
 * What a test holds until its run has ended, and so until after it has closed
 * its connections. Only the main thread may call these.
 */

/* Zeroed memory */
void *perf_scope_alloc(size_t count, size_t size)
        __attribute__((returns_nonnull));

/* The same, for an object that needs more than free() */
void *perf_scope_object(size_t size, void (*cleanup)(void *object))
        __attribute__((returns_nonnull));

/* A non-blocking one */
CUstream perf_scope_stream(void);

CUdeviceptr perf_scope_gpu_memory(size_t size);

void *perf_scope_pinned_memory(size_t size, unsigned flags);

test_kernels_t *perf_scope_kernels(void);

/* Release all of it, the latest first */
void perf_scope_end(void);

#endif
