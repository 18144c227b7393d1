/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_BUFFER_H_
#define PERF_BUFFER_H_

#include <tools/perf/gpu/test_alloc.h>
#include <tools/perf/lib/case.h>
#include <ucp/api/ucp.h>

#include <cuda.h>
#include <stddef.h>
#include <stdint.h>

/* The least gap around a slot, and the alignment of slots */
#define PERF_BUFFER_GUARD 256

/**
 * GPU memory with a slot for each outstanding message, and guard bytes around
 * every slot.
 *
 * A source holds a pattern that depends on a seed and on the offset. The
 * destination starts as its exact complement. So every byte that is lost, and
 * every byte copied beyond a message, shows; and a message from another slot or
 * another seed looks like noise.
 */
typedef struct {
    CUdeviceptr base;
    size_t length;
    size_t size;         /* Of a message */
    const size_t *sizes; /* If set, each slot's own, up to that */
    size_t shift;        /* From the allocation to the base */
    size_t stride;
    size_t num_slots;
    test_allocator_t *allocator;
    ucp_mem_h memh; /* If a connection has registered it */

    /* Patterns are made and checked on the host, by other means than UCX's */
    CUstream stream;
    void *staging;
} perf_buffer_t;

typedef struct {
    size_t slot;
    ptrdiff_t offset; /* From the slot's start; outside it for a guard byte */
    uint8_t expected;
    uint8_t found;
} perf_mismatch_t;

extern const perf_option_t perf_alloc_kind;

/* That of --alloc and --chunk. It and the buffers last until the run ends. */
test_allocator_t *perf_allocator_create(const perf_case_t *params);

/* The slots that fit a share of the free GPU memory; fails below `needed` */
size_t perf_buffer_room(size_t size, size_t needed, unsigned percent);

/* Every slot lies `shift` past its alignment */
perf_buffer_t *perf_buffer_create(test_allocator_t *allocator, size_t size,
                                  size_t num_slots, size_t shift);

/* Free only the GPU memory, and allocate it anew. The base is 0 in between. */
void perf_buffer_release(perf_buffer_t *buffer);

void perf_buffer_acquire(perf_buffer_t *buffer);

static inline size_t perf_buffer_offset(const perf_buffer_t *buffer,
                                        size_t slot)
{
    return PERF_BUFFER_GUARD + (slot * buffer->stride);
}

static inline size_t perf_buffer_message_size(const perf_buffer_t *buffer,
                                              size_t slot)
{
    return (buffer->sizes != NULL) ? buffer->sizes[slot] : buffer->size;
}

static inline void *perf_buffer_slot(const perf_buffer_t *buffer, size_t slot)
{
    return (void *)(uintptr_t)(buffer->base + perf_buffer_offset(buffer, slot));
}

/* These two return once the GPU has the data */
void perf_buffer_fill(const perf_buffer_t *buffer, uint64_t seed);

void perf_buffer_poison(const perf_buffer_t *buffer, uint64_t seed);

/**
 * Check that the first slots hold their messages, and that all else is poison.
 *
 * @return 1 if so; else 0 and the first wrong byte.
 */
int perf_buffer_check(const perf_buffer_t *buffer, uint64_t seed,
                      size_t num_received, perf_mismatch_t *mismatch);

/* The same check, which ends the process with a description of that byte */
void perf_buffer_verify(const perf_buffer_t *buffer, uint64_t seed,
                        size_t num_received);

/* The same for host memory, with the pattern that the test kernels write */
void perf_pattern_fill(uint8_t *bytes, size_t length, uint32_t seed);

void perf_pattern_verify(const uint8_t *bytes, size_t length, uint32_t seed,
                         const char *what);

#endif
