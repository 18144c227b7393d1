/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef FUZZ_H_
#define FUZZ_H_

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Unlike assert(), it stays in under NDEBUG */
#define FUZZ_REQUIRE(_condition) \
    fuzz_require(_condition, #_condition, __FILE__, __LINE__)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void fuzz_require(int holds, const char *condition,
                                const char *file, int line)
{
    if (!holds) {
        fprintf(stderr, "%s:%d: violated: %s\n", file, line, condition);
        abort();
    }
}

/* On the heap and of just this size, so that ASan sees a read past its end */
static inline void *fuzz_duplicate(const void *data, size_t size)
{
    /* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI) */
    void *copy = malloc(size);

    FUZZ_REQUIRE(copy != NULL);
    return memcpy(copy, data, size);
}

/* In wider arithmetic than range.h's, so as not to share a mistake with it */
static inline unsigned __int128 fuzz_range_end(uint64_t base, uint64_t size)
{
    return (unsigned __int128)base + size;
}

static inline int fuzz_range_is_valid(uint64_t base, uint64_t size)
{
    return (size > 0) && (fuzz_range_end(base, size) <= UINT64_MAX);
}

static inline int fuzz_range_contains(uint64_t base, uint64_t size,
                                      uint64_t address, uint64_t length)
{
    return (address >= base) &&
           (fuzz_range_end(address, length) <= fuzz_range_end(base, size));
}

#endif
