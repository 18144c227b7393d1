/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The tests of libucp_ext, for their rows in the registry */

#ifndef PERF_STREAM_TESTS_H_
#define PERF_STREAM_TESTS_H_

#include "registry.h"

/* A row lists its options in this order */
extern const perf_test_option_t perf_compute_threads, perf_compute_kernel,
        perf_compute_uneven, perf_compute_streams, perf_compute_sync;
extern const perf_test_option_t perf_beside_kernel_length;
extern const perf_test_option_t perf_waiting_streams, perf_waiting_operations;
extern const perf_test_option_t perf_hop_kernel;

extern const char *const perf_compute_send_fields[];
extern const char *const perf_send_call_fields[];
extern const char *const perf_beside_kernel_fields[];
extern const char *const perf_many_waiting_fields[];
extern const char *const perf_ordered_hop_fields[];

void perf_compute_send_run(const perf_test_t *test, const perf_case_t *params,
                           perf_record_t *record);

void perf_send_call_run(const perf_test_t *test, const perf_case_t *params,
                        perf_record_t *record);

void perf_beside_kernel_run(const perf_test_t *test, const perf_case_t *params,
                            perf_record_t *record);

void perf_many_waiting_run(const perf_test_t *test, const perf_case_t *params,
                           perf_record_t *record);

void perf_ordered_hop_run(const perf_test_t *test, const perf_case_t *params,
                          perf_record_t *record);

#endif
