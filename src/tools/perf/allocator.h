/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_ALLOCATOR_H_
#define PERF_ALLOCATOR_H_

#include "case.h"

#include <tools/perf/gpu/test_alloc.h>

extern const perf_option_t perf_alloc_kind;

/* Whether --chunk means anything to a case */
int perf_allocator_has_chunks(const perf_case_t *params);

/* Open the allocator that --alloc and --chunk describe */
void perf_allocator_open(test_allocator_t *allocator,
                         const perf_case_t *params);

/* Add "chunk", which the driver's granularity may have raised */
void perf_allocator_report(const test_allocator_t *allocator,
                           perf_record_t *record);

#endif
