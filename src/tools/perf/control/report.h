/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_REPORT_H_
#define PERF_REPORT_H_

#include <tools/perf/lib/case.h>

#include <stdio.h>

/* For people, row by row as results come in (table.c) */

void perf_table_print_header(const perf_record_t *first);

/**
 * @param records   One; or for a comparison, stock's and then cuda_rc's.
 * @param previous  The test of the case before, or NULL.
 */
void perf_table_print_case(const perf_record_t *records, int compare,
                           const perf_test_t *test,
                           const perf_test_t *previous);

void perf_table_print_footer(const perf_record_t *records, size_t count);

/* For programs, all at once, so that a failed run prints nothing (export.c) */

void perf_export_json(FILE *stream, const perf_record_t *records, size_t count);

void perf_export_csv(FILE *stream, const perf_record_t *records, size_t count);

#endif
