/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "scope.h"

#include <tools/perf/lib/util.h>

#include <stdlib.h>

typedef struct perf_held {
    struct perf_held *older;
    void *object;
    void (*cleanup)(void *object);
} perf_held_t;

static perf_held_t *perf_scope_latest;

static void *perf_scope_hold(void *object, void (*cleanup)(void *object))
{
    perf_held_t *held = perf_alloc(1, sizeof(*held));

    *held             = (perf_held_t){perf_scope_latest, object, cleanup};
    perf_scope_latest = held;
    return object;
}

void perf_scope_end(void)
{
    perf_held_t *held;

    while ((held = perf_scope_latest) != NULL) {
        perf_scope_latest = held->older;
        held->cleanup(held->object);
        free(held);
    }
}

void *perf_scope_alloc(size_t count, size_t size)
{
    return perf_scope_hold(perf_alloc(count, size), free);
}

void *perf_scope_object(size_t size, void (*cleanup)(void *object))
{
    return perf_scope_hold(perf_scope_alloc(1, size), cleanup);
}

static void perf_scope_destroy_stream(void *stream)
{
    PERF_CUDA(cuStreamDestroy(stream));
}

CUstream perf_scope_stream(void)
{
    CUstream stream;

    PERF_CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return perf_scope_hold(stream, perf_scope_destroy_stream);
}

static void perf_scope_free_gpu_memory(void *address)
{
    PERF_CUDA(cuMemFree((CUdeviceptr)address));
}

CUdeviceptr perf_scope_gpu_memory(size_t size)
{
    CUdeviceptr address;

    PERF_CUDA(cuMemAlloc(&address, size));
    perf_scope_hold((void *)address, perf_scope_free_gpu_memory);
    return address;
}

static void perf_scope_free_pinned_memory(void *address)
{
    PERF_CUDA(cuMemFreeHost(address));
}

void *perf_scope_pinned_memory(size_t size, unsigned flags)
{
    void *address;

    PERF_CUDA(cuMemHostAlloc(&address, size, flags));
    return perf_scope_hold(address, perf_scope_free_pinned_memory);
}

static void perf_scope_unload(void *kernels)
{
    PERF_CUDA(test_kernels_unload(kernels));
}

test_kernels_t *perf_scope_kernels(void)
{
    test_kernels_t *kernels = perf_scope_object(sizeof(*kernels),
                                                perf_scope_unload);

    PERF_CUDA(test_kernels_load(kernels));
    return kernels;
}
