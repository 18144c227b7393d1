/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "range_set.h"
#include "settings.h"

#include <stdlib.h>
#include <string.h>

static size_t first_ending_after(const emu_range_set_t *set,
                                 CUdeviceptr address)
{
    size_t low = 0, high = set->count;

    while (low < high) {
        const size_t middle = (low + high) / 2;

        if (emu_range_end(set->ranges[middle]) <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

void emu_range_set_add(emu_range_set_t *set, emu_range_t *range)
{
    const size_t index = first_ending_after(set, range->start);

    if (set->count == set->capacity) {
        set->capacity = (set->capacity * 2) + 16;
        set->ranges   = reallocarray(set->ranges, set->capacity, sizeof(range));
        if (set->ranges == NULL) {
            emu_fatal("cannot grow a table of addresses");
        }
    }

    memmove(&set->ranges[index + 1], &set->ranges[index],
            (set->count - index) * sizeof(range));
    set->ranges[index] = range;
    ++set->count;
}

void emu_range_set_remove(emu_range_set_t *set, const emu_range_t *range)
{
    const size_t index = first_ending_after(set, range->start);

    --set->count;
    memmove(&set->ranges[index], &set->ranges[index + 1],
            (set->count - index) * sizeof(range));
}

void *emu_range_set_find(const emu_range_set_t *set, CUdeviceptr start,
                         size_t size)
{
    const size_t index = first_ending_after(set, start);
    emu_range_t *range;

    if (index == set->count) {
        return NULL;
    }

    range = set->ranges[index];
    return ((range->start <= start) || (range->start - start < size)) ? range :
                                                                        NULL;
}
