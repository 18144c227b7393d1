/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef EXT_BUFFER_H_
#define EXT_BUFFER_H_

/* Buffers of any kind of memory that a stream writes and reads. They are never
 * freed, as a free waits for every gate. */

#include "ext_stream.h"

typedef enum {
    EXT_MEMORY_DEVICE,
    EXT_MEMORY_PINNED,
    EXT_MEMORY_PAGEABLE,
    EXT_MEMORY_LAST
} ext_memory_t;

typedef struct ext_buffer {
    ext_memory_t memory;
    void *data;
    size_t length;
    uint32_t seed;        /* Of the latest fill */
    uint64_t *mismatches; /* Found by ext_buffer_read() */
    struct ext_buffer *next;
} ext_buffer_t;

/* It holds the pattern of seed 0 */
ext_buffer_t *ext_buffer_create(ext_memory_t memory, size_t length);

/* Queues work that writes the pattern */
void ext_buffer_fill(ext_buffer_t *buffer, uint32_t seed, CUstream stream);

/* Queues work that counts the bytes which differ from the pattern of `seed` */
void ext_buffer_read(ext_buffer_t *buffer, CUstream stream);

/* Looks now, whatever other streams are doing */
bool ext_buffer_holds(const ext_buffer_t *buffer, uint32_t seed);

#endif
