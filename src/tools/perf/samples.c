/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "samples.h"
#include "util.h"

#include <math.h>
#include <stdlib.h>

void perf_samples_init(perf_samples_t *samples)
{
    size_t i;

    *samples        = (perf_samples_t){.min = INFINITY};
    samples->values = perf_alloc(PERF_SAMPLES_MAX, sizeof(double));

    /* Take the page faults before the clock runs */
    for (i = 0; i < PERF_SAMPLES_MAX; ++i) {
        samples->values[i] = NAN;
    }
}

void perf_samples_cleanup(perf_samples_t *samples)
{
    free(samples->values);
}

void perf_samples_add(perf_samples_t *samples, double nsec)
{
    uint64_t index = samples->seen++;

    if (index >= PERF_SAMPLES_MAX) {
        index = perf_hash(index) % samples->seen;
    }

    if (index < PERF_SAMPLES_MAX) {
        samples->values[index] = nsec;
    }

    samples->min = (nsec < samples->min) ? nsec : samples->min;
    samples->max = (nsec > samples->max) ? nsec : samples->max;
}

static int perf_samples_compare(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

static void perf_samples_add_field(perf_record_t *record, const char *prefix,
                                   const char *statistic, double nsec)
{
    char name[PERF_NAME_MAX];

    snprintf(name, sizeof(name), "%s_%s_us", prefix, statistic);
    perf_record_add_number(record, name, nsec / 1e3);
}

/* Returns the number of values */
static size_t perf_samples_sort(perf_samples_t *samples)
{
    size_t count = (samples->seen < PERF_SAMPLES_MAX) ? samples->seen :
                                                        PERF_SAMPLES_MAX;

    qsort(samples->values, count, sizeof(double), perf_samples_compare);
    return count;
}

double perf_samples_median(perf_samples_t *samples)
{
    return samples->values[(perf_samples_sort(samples) - 1) / 2];
}

void perf_samples_report(perf_samples_t *samples, const char *prefix,
                         perf_record_t *record)
{
    size_t count   = perf_samples_sort(samples);
    double *values = samples->values;

    /* The nearest rank, so that each percentile is a time that was measured */
    perf_samples_add_field(record, prefix, "min", samples->min);
    perf_samples_add_field(record, prefix, "p50",
                           values[(count * 50 - 1) / 100]);
    perf_samples_add_field(record, prefix, "p90",
                           values[(count * 90 - 1) / 100]);
    perf_samples_add_field(record, prefix, "p99",
                           values[(count * 99 - 1) / 100]);
    perf_samples_add_field(record, prefix, "max", samples->max);
}

void perf_samples_report_speed(perf_samples_t *samples, uint64_t messages,
                               size_t size, uint64_t elapsed_ns,
                               perf_record_t *record)
{
    double seconds = elapsed_ns / 1e9;
    double rate    = messages / seconds;

    perf_record_add_number(record, "seconds", seconds);
    perf_record_add_number(record, "msg_rate", rate);
    perf_record_add_number(record, "bytes_per_sec", rate * size);
    perf_record_add_number(record, "latency_avg_us", 1e6 / rate);
    perf_samples_report(samples, "latency", record);
}
