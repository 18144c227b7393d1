/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Address ranges that do not overlap, in order */

#ifndef EMU_RANGE_SET_H_
#define EMU_RANGE_SET_H_

#include <cuda.h>
#include <stddef.h>

typedef struct {
    CUdeviceptr start;
    size_t size;
} emu_range_t;

/* Holds pointers, so that a range can be the first member of an object */
typedef struct {
    emu_range_t **ranges;
    size_t count;
    size_t capacity;
} emu_range_set_t;

static inline CUdeviceptr emu_range_end(const emu_range_t *range)
{
    return range->start + range->size;
}

static inline CUdeviceptr emu_align_up(CUdeviceptr value, size_t alignment)
{
    return (value + alignment - 1) / alignment * alignment;
}

void emu_range_set_add(emu_range_set_t *set, emu_range_t *range);
void emu_range_set_remove(emu_range_set_t *set, const emu_range_t *range);

/* The lowest range that overlaps the given one, or NULL */
void *emu_range_set_find(const emu_range_set_t *set, CUdeviceptr start,
                         size_t size);

#endif
