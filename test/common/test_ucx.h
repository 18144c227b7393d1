/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_UCX_H_
#define TEST_UCX_H_

/* What suites that use UCX share */

#include "test_common.h"

#include <ucs/type/status.h>

#define UCS_EXPECT(_call, _expected) \
    test_ucs_expect(_call, _expected, #_call, __FILE__, __LINE__)
#define UCS_CHECK(_call) UCS_EXPECT(_call, UCS_OK)

void test_ucs_expect(ucs_status_t status, ucs_status_t expected,
                     const char *call, const char *file, int line);

/* One of cuda_rc's counters. UCX must have loaded the module. */
uint64_t test_rc_counter(const char *name);

void test_rc_pause_closes(bool is_paused);

/* Skips the test where UCX cannot use TCP on the loopback device */
void test_require_tcp(void);

/* From now on, keeps UCX's warnings and errors rather than printing them */
void test_log_capture(void);

/* Fails unless a kept message has this text, then forgets them all */
void test_log_expect(const char *text);

/* The same, for a message that another thread is yet to log */
void test_log_await(const char *text);

void test_log_expect_none(void);

/* For messages that depend on the driver or on timing */
void test_log_forget(void);

/* Seeded, and the same everywhere */
static inline uint32_t test_random(uint64_t *state, uint32_t bound)
{
    *state = (*state * 6364136223846793005ULL) + 1442695040888963407ULL;
    return (uint32_t)(*state >> 33) % bound;
}

/* Device memory that holds test_pattern_byte(seed, i) */
CUdeviceptr test_alloc_pattern(size_t length, uint32_t seed);

#endif
