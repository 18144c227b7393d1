/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "ext_buffer.h"

#include <stdlib.h>

/* Keeps them reachable for the leak checker */
static ext_buffer_t *all_buffers;

static uint64_t count_mismatches(const uint8_t *bytes, size_t length,
                                 uint32_t seed)
{
    uint64_t count = 0;

    for (size_t i = 0; i < length; ++i) {
        count += bytes[i] != test_pattern_byte(seed, i);
    }
    return count;
}

static void fill_on_host(void *arg)
{
    const ext_buffer_t *buffer = arg;

    for (size_t i = 0; i < buffer->length; ++i) {
        ((uint8_t *)buffer->data)[i] = test_pattern_byte(buffer->seed, i);
    }
}

static void read_on_host(void *arg)
{
    const ext_buffer_t *buffer = arg;

    *buffer->mismatches += count_mismatches(buffer->data, buffer->length,
                                            buffer->seed);
}

ext_buffer_t *ext_buffer_create(ext_memory_t memory, size_t length)
{
    ext_buffer_t *buffer = malloc(sizeof(*buffer));
    CUstream stream      = ext_stream_create();

    ck_assert_ptr_nonnull(buffer);
    *buffer = (ext_buffer_t){
            .memory = memory, .length = length, .next = all_buffers};
    all_buffers = buffer;

    if (memory == EXT_MEMORY_DEVICE) {
        CU_CHECK(cuMemAlloc((CUdeviceptr *)&buffer->data, length));
    } else if (memory == EXT_MEMORY_PINNED) {
        CU_CHECK(cuMemAllocHost(&buffer->data, length));
    } else {
        buffer->data = malloc(length);
        ck_assert_ptr_nonnull(buffer->data);
    }
    CU_CHECK(cuMemAllocHost((void **)&buffer->mismatches, sizeof(uint64_t)));
    *buffer->mismatches = 0;

    ext_buffer_fill(buffer, 0, stream);
    CU_CHECK(cuStreamSynchronize(stream));
    CU_CHECK(cuStreamDestroy(stream));
    return buffer;
}

/* A copy to pageable memory would block the caller, hence a host function */
void ext_buffer_fill(ext_buffer_t *buffer, uint32_t seed, CUstream stream)
{
    buffer->seed = seed;
    CU_CHECK((buffer->memory == EXT_MEMORY_PAGEABLE) ?
                     cuLaunchHostFunc(stream, fill_on_host, buffer) :
                     test_kernels_fill(&ext_kernels, (CUdeviceptr)buffer->data,
                                       buffer->length, seed, stream));
}

void ext_buffer_read(ext_buffer_t *buffer, CUstream stream)
{
    CU_CHECK((buffer->memory == EXT_MEMORY_PAGEABLE) ?
                     cuLaunchHostFunc(stream, read_on_host, buffer) :
                     test_kernels_count_mismatches(
                             &ext_kernels, (CUdeviceptr)buffer->data,
                             buffer->length, buffer->seed,
                             (CUdeviceptr)buffer->mismatches, stream));
}

bool ext_buffer_holds(const ext_buffer_t *buffer, uint32_t seed)
{
    uint64_t mismatches;
    CUstream stream;
    uint8_t *copy;

    if (buffer->memory != EXT_MEMORY_DEVICE) {
        return count_mismatches(buffer->data, buffer->length, seed) == 0;
    }

    copy = malloc(buffer->length);
    ck_assert_ptr_nonnull(copy);
    stream = ext_stream_create();
    CU_CHECK(cuMemcpyDtoHAsync(copy, (CUdeviceptr)buffer->data, buffer->length,
                               stream));
    CU_CHECK(cuStreamSynchronize(stream));
    CU_CHECK(cuStreamDestroy(stream));
    mismatches = count_mismatches(copy, buffer->length, seed);
    free(copy);
    return mismatches == 0;
}
