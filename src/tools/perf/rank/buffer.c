/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "buffer.h"
#include "scope.h"

#include <tools/perf/gpu/test_pattern.h>
#include <tools/perf/lib/util.h>

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define PERF_BUFFER_CHUNK ((size_t)4 << 20)

/* clang-format off */
const perf_option_t perf_alloc_kind = {
    .name = "alloc", .field = "alloc", .words = test_alloc_names,
    .max = TEST_ALLOC_LAST - 1, .defaults = "plain",
    .help = "kinds of memory"};
/* clang-format on */

static size_t perf_buffer_chunk(const perf_buffer_t *buffer, size_t offset)
{
    return MIN(buffer->length - offset, PERF_BUFFER_CHUNK);
}

static size_t perf_buffer_stride(size_t size)
{
    return roundup(size, PERF_BUFFER_GUARD) + PERF_BUFFER_GUARD;
}

static void perf_allocator_cleanup(void *allocator)
{
    PERF_CUDA(test_allocator_cleanup(allocator));
}

test_allocator_t *perf_allocator_create(const perf_case_t *params)
{
    test_allocator_t *allocator = perf_scope_object(sizeof(*allocator),
                                                    perf_allocator_cleanup);

    PERF_CUDA(test_allocator_init(allocator,
                                  perf_case_option(params, &perf_alloc_kind),
                                  params->chunk));
    return allocator;
}

size_t perf_buffer_room(size_t size, size_t needed, unsigned percent)
{
    size_t available, total, room;

    PERF_CUDA(cuMemGetInfo(&available, &total));
    room = available / 100 * percent / perf_buffer_stride(size);
    if (room < needed) {
        perf_fatal("-s and -O: a window of %zu does not fit; the GPU has %zu "
                   "MiB free",
                   needed, available >> 20);
    }

    return room;
}

static void perf_buffer_cleanup(void *object)
{
    perf_buffer_t *buffer = object;

    if (buffer->base != 0) {
        perf_buffer_release(buffer);
    }
}

perf_buffer_t *perf_buffer_create(test_allocator_t *allocator, size_t size,
                                  size_t num_slots, size_t shift)
{
    perf_buffer_t *buffer = perf_scope_object(sizeof(*buffer),
                                              perf_buffer_cleanup);

    perf_buffer_room(size, num_slots, 100);
    *buffer         = (perf_buffer_t){.size      = size,
                                      .shift     = shift,
                                      .stride    = perf_buffer_stride(size),
                                      .num_slots = num_slots,
                                      .allocator = allocator};
    buffer->length  = perf_buffer_offset(buffer, num_slots);
    buffer->staging = perf_scope_pinned_memory(perf_buffer_chunk(buffer, 0), 0);
    buffer->stream  = perf_scope_stream();
    perf_buffer_acquire(buffer);
    return buffer;
}

void perf_buffer_acquire(perf_buffer_t *buffer)
{
    test_allocator_t *allocator = buffer->allocator;
    size_t length               = buffer->shift + buffer->length;
    CUresult result             = test_alloc(allocator, length, &buffer->base);

    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        perf_fatal("-s, -O or --chunk: the buffers do not fit in GPU memory");
    }

    perf_check_cuda(result, "allocating GPU memory");

    /* Managed memory has no pages until it is used; put them on the GPU */
    if (allocator->kind == TEST_ALLOC_MANAGED) {
        PERF_CUDA(cuMemsetD8Async(buffer->base, 0, length, buffer->stream));
        PERF_CUDA(cuStreamSynchronize(buffer->stream));
    }

    buffer->base += buffer->shift;
}

void perf_buffer_release(perf_buffer_t *buffer)
{
    PERF_CUDA(test_free(buffer->allocator, buffer->base - buffer->shift,
                        buffer->shift + buffer->length));
    buffer->base = 0;
}

/* Make the chunk at an offset: the pattern, with the bits of a mask flipped */
static void perf_buffer_generate(const perf_buffer_t *buffer, size_t offset,
                                 uint64_t seed, uint64_t mask, uint64_t *words)
{
    size_t count   = perf_buffer_chunk(buffer, offset) / sizeof(*words);
    uint64_t first = perf_hash(seed) + (offset / sizeof(*words));

    for (size_t i = 0; i < count; ++i) {
        words[i] = perf_hash(first + i) ^ mask;
    }
}

static void perf_buffer_upload(const perf_buffer_t *buffer, uint64_t seed,
                               uint64_t mask)
{
    for (size_t offset = 0; offset < buffer->length;
         offset += PERF_BUFFER_CHUNK) {
        perf_buffer_generate(buffer, offset, seed, mask, buffer->staging);
        PERF_CUDA(cuMemcpyHtoDAsync(buffer->base + offset, buffer->staging,
                                    perf_buffer_chunk(buffer, offset),
                                    buffer->stream));
        PERF_CUDA(cuStreamSynchronize(buffer->stream));
    }
}

void perf_buffer_fill(const perf_buffer_t *buffer, uint64_t seed)
{
    perf_buffer_upload(buffer, seed, 0);
}

void perf_buffer_poison(const perf_buffer_t *buffer, uint64_t seed)
{
    perf_buffer_upload(buffer, seed, UINT64_MAX);
}

/* Make what a destination's chunk should hold */
static void perf_buffer_expect(const perf_buffer_t *buffer, size_t offset,
                               uint64_t seed, size_t num_received,
                               uint8_t *bytes)
{
    size_t end = offset + perf_buffer_chunk(buffer, offset);
    size_t gap_start, gap_end, i;

    perf_buffer_generate(buffer, offset, seed, 0, (uint64_t *)bytes);

    /* Gap n lies before message n, and the last one reaches to the end */
    for (size_t gap = 0; gap <= num_received; ++gap) {
        gap_start = (gap == 0) ?
                            0 :
                            perf_buffer_offset(buffer, gap - 1) +
                                    perf_buffer_message_size(buffer, gap - 1);
        gap_end   = (gap == num_received) ? buffer->length :
                                            perf_buffer_offset(buffer, gap);
        for (i = MAX(gap_start, offset); i < MIN(gap_end, end); ++i) {
            bytes[i - offset] ^= UINT8_MAX;
        }
    }
}

static void perf_buffer_locate(const perf_buffer_t *buffer, size_t offset,
                               const uint8_t *expected, const uint8_t *found,
                               perf_mismatch_t *mismatch)
{
    size_t i = 0;

    while (expected[i] == found[i]) {
        ++i;
    }

    offset += i;
    mismatch->slot     = (offset < PERF_BUFFER_GUARD) ?
                                 0 :
                                 (offset - PERF_BUFFER_GUARD) / buffer->stride;
    mismatch->offset   = offset - perf_buffer_offset(buffer, mismatch->slot);
    mismatch->expected = expected[i];
    mismatch->found    = found[i];
}

int perf_buffer_check(const perf_buffer_t *buffer, uint64_t seed,
                      size_t num_received, perf_mismatch_t *mismatch)
{
    uint8_t *expected = perf_alloc(perf_buffer_chunk(buffer, 0), 1);
    int intact        = 1;
    size_t length;

    for (size_t offset = 0; intact && (offset < buffer->length);
         offset += length) {
        length = perf_buffer_chunk(buffer, offset);
        PERF_CUDA(cuMemcpyDtoHAsync(buffer->staging, buffer->base + offset,
                                    length, buffer->stream));
        perf_buffer_expect(buffer, offset, seed, num_received, expected);
        PERF_CUDA(cuStreamSynchronize(buffer->stream));

        intact = (memcmp(expected, buffer->staging, length) == 0);
        if (!intact) {
            perf_buffer_locate(buffer, offset, expected, buffer->staging,
                               mismatch);
        }
    }

    free(expected);
    return intact;
}

void perf_buffer_verify(const perf_buffer_t *buffer, uint64_t seed,
                        size_t num_received)
{
    perf_mismatch_t bad;
    int in_message;

    if (perf_buffer_check(buffer, seed, num_received, &bad)) {
        return;
    }

    in_message = (bad.slot < num_received) && (bad.offset >= 0) &&
                 ((size_t)bad.offset <
                  perf_buffer_message_size(buffer, bad.slot));
    perf_fatal("wrong data: byte %td of slot %zu%s is 0x%02x, not 0x%02x",
               bad.offset, bad.slot, in_message ? "" : ", outside any message,",
               bad.found, bad.expected);
}

void perf_pattern_fill(uint8_t *bytes, size_t length, uint32_t seed)
{
    for (size_t i = 0; i < length; ++i) {
        bytes[i] = test_pattern_byte(seed, i);
    }
}

void perf_pattern_verify(const uint8_t *bytes, size_t length, uint32_t seed,
                         const char *what)
{
    for (size_t i = 0; i < length; ++i) {
        if (bytes[i] != test_pattern_byte(seed, i)) {
            perf_fatal("wrong data: byte %zu of %s is 0x%02x, not 0x%02x", i,
                       what, bytes[i], test_pattern_byte(seed, i));
        }
    }
}
