/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_PREFETCH_H_
#define UCP_EXT_PREFETCH_H_

#include <stddef.h>
#include <stdint.h>

#define UCP_EXT_CACHE_LINE 64

/* Prefetches memory that is about to be written, so that the cache misses
 * overlap with other work. The address need not be valid. */
static inline void ucp_ext_prefetch(const void *object, size_t size)
{
    const size_t lead = (uintptr_t)object % UCP_EXT_CACHE_LINE;

    for (size_t offset = 0; (object != NULL) && (offset < lead + size);
         offset += UCP_EXT_CACHE_LINE) {
        __builtin_prefetch((const void *)((uintptr_t)object + offset), 1);
    }
}

#endif
