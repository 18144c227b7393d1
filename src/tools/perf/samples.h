/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_SAMPLES_H_
#define PERF_SAMPLES_H_

#include "record.h"

#define PERF_SAMPLES_MAX 65536

/* Durations. Past the limit it keeps a uniform random choice of them. */
typedef struct {
    double *values;
    uint64_t seen;
    double min;
    double max;
} perf_samples_t;

void perf_samples_init(perf_samples_t *samples);

void perf_samples_cleanup(perf_samples_t *samples);

void perf_samples_add(perf_samples_t *samples, double nsec);

/* In nanoseconds; needs a sample */
double perf_samples_median(perf_samples_t *samples);

/* Add PREFIX_min_us, _p50_us, _p90_us, _p99_us and _max_us; needs a sample */
void perf_samples_report(perf_samples_t *samples, const char *prefix,
                         perf_record_t *record);

/* Add "seconds", the rates, and the samples as the latencies */
void perf_samples_report_speed(perf_samples_t *samples, uint64_t messages,
                               size_t size, uint64_t elapsed_ns,
                               perf_record_t *record);

#endif
