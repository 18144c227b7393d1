/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_SAMPLES_H_
#define PERF_SAMPLES_H_

#include <tools/perf/lib/record.h>

#define PERF_SAMPLES_MAX 65536

/* Durations. Past the limit it keeps a uniform random choice of them. */
typedef struct {
    double values[PERF_SAMPLES_MAX];
    uint64_t seen;
    double min;
    double max;
} perf_samples_t;

/* An array of so many, until the run ends (scope.h) */
perf_samples_t *perf_samples_create(size_t count);

void perf_samples_add(perf_samples_t *samples, double nsec);

/* In nanoseconds; needs a sample */
double perf_samples_median(perf_samples_t *samples);

/* Add PREFIX_min_us, _p50_us, _p90_us, _p99_us and _max_us; needs a sample */
void perf_samples_report(perf_samples_t *samples, const char *prefix,
                         perf_record_t *record);

#endif
