/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The tests of how memory is allocated, shared and freed, for the registry */

#ifndef PERF_MEMORY_TESTS_H_
#define PERF_MEMORY_TESTS_H_

#include "registry.h"

void perf_alloc_send_free_run(const perf_test_t *test,
                              const perf_case_t *params, perf_record_t *record);

void perf_one_process_run(const perf_test_t *test, const perf_case_t *params,
                          perf_record_t *record);

void perf_peer_frees_run(const perf_test_t *test, const perf_case_t *params,
                         perf_record_t *record);

void perf_host_memory_run(const perf_test_t *test, const perf_case_t *params,
                          perf_record_t *record);

extern const perf_test_option_t perf_alloc_beside, perf_host_direction,
        perf_host_kind, perf_host_pages;
extern const char *const perf_host_memory_fields[];

extern const perf_test_option_t perf_frees_kernel, perf_frees_period,
        perf_frees_give_up;

extern const char *const perf_alloc_send_free_fields[];
extern const char *const perf_one_process_fields[];
extern const char *const perf_peer_frees_fields[];

#endif
