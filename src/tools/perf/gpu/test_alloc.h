/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* GPU memory from each kind of allocator that programs use. Every call needs a
 * current context, and an allocator serves one thread at a time. */

#ifndef TEST_ALLOC_H_
#define TEST_ALLOC_H_

#include <cuda.h>
#include <stddef.h>

typedef enum {
    TEST_ALLOC_PLAIN,        /* cuMemAlloc */
    TEST_ALLOC_VMM,          /* A reservation of chunks with POSIX fd handles */
    TEST_ALLOC_VMM_PRIVATE,  /* The same without handle types */
    TEST_ALLOC_POOL,         /* A created pool with POSIX fd handles */
    TEST_ALLOC_DEFAULT_POOL, /* The device's own, which cannot be shared */
    TEST_ALLOC_MANAGED,
    TEST_ALLOC_LAST
} test_alloc_kind_t;

typedef struct {
    test_alloc_kind_t kind;
    CUdevice device;
    size_t chunk_size; /* VMM; 0 for the other kinds */
    CUmemoryPool pool; /* These two are NULL unless the kind is a pool */
    CUstream stream;
    int keeps_memory;

    /* The driver grants managed memory that the GPU has no room for, and using
     * it can hang the GPU. So only what was free at the start is handed out. */
    size_t managed_room;
} test_allocator_t;

extern const char *const test_alloc_names[TEST_ALLOC_LAST];

/* The chunk size is rounded up to the driver's granularity; 0 means 2 MiB */
CUresult test_allocator_init(test_allocator_t *allocator,
                             test_alloc_kind_t kind, size_t chunk_size);

/* Have a pool keep freed memory until the clean-up; other kinds ignore this */
CUresult test_allocator_keep_memory(test_allocator_t *allocator);

CUresult test_allocator_cleanup(test_allocator_t *allocator);

/* What an allocation takes at least: VMM memory comes in whole chunks */
size_t test_alloc_footprint(const test_allocator_t *allocator, size_t size);

/* Any stream may use the memory on return */
CUresult test_alloc(test_allocator_t *allocator, size_t size,
                    CUdeviceptr *address_p);

/* Puts a new chunk into a hole of a VMM allocation, which cuMemUnmap has made
 */
CUresult test_alloc_refill(test_allocator_t *allocator, CUdeviceptr address);

/* The work that uses the memory must have ended */
CUresult test_free(test_allocator_t *allocator, CUdeviceptr address,
                   size_t size);

#endif
