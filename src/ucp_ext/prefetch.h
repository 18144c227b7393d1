/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_PREFETCH_H_
#define UCP_EXT_PREFETCH_H_

#include <stddef.h>
#include <stdint.h>

#define UCP_EXT_CACHE_LINE 64

/* Thousands of waiting operations outgrow the CPU's cache. So a walk over them
 * asks for the next one while it deals with this one. Any address will do. */
static inline void ucp_ext_prefetch(const void *object, size_t size)
{
    const uintptr_t end = (uintptr_t)object + size;

    for (uintptr_t line = (uintptr_t)object & -(uintptr_t)UCP_EXT_CACHE_LINE;
         (object != NULL) && (line < end); line += UCP_EXT_CACHE_LINE) {
        __builtin_prefetch((const void *)line, 1);
    }
}

#endif
