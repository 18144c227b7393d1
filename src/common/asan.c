/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include <stddef.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#include <ucs/debug/debug.h>

/* UCX's inline lists call this under AddressSanitizer. It is not forwarded,
 * since lists are used before a copy of UCX is bound, and a UCX built without
 * the sanitizer checks nothing. */
void ucs_debug_asan_validate_address(const char *ptr_name, void *address,
                                     size_t size)
{
    const volatile char *poisoned = __asan_region_is_poisoned(address, size);

    if (poisoned != NULL) {
        /* The read makes the sanitizer print its report */
        (void)*poisoned;
    }
}
#endif
