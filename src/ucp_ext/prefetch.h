/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_PREFETCH_H_
#define UCP_EXT_PREFETCH_H_

#include <stddef.h>

#define UCP_EXT_CACHE_LINE 64

/* Thousands of waiting operations outgrow the CPU's cache. So a walk over them
 * asks for the next one while it deals with this one. Any address will do. */
static inline void ucp_ext_prefetch(const void *object, size_t size)
{
    for (size_t offset = 0; offset < size; offset += UCP_EXT_CACHE_LINE) {
        __builtin_prefetch((const char *)object + offset, 1);
    }
}

#endif
