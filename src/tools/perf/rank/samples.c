/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "samples.h"
#include "scope.h"

#include <tools/perf/lib/util.h>

#include <stdlib.h>
#include <string.h>

perf_samples_t *perf_samples_create(size_t count)
{
    perf_samples_t *samples = perf_scope_alloc(count, sizeof(*samples));

    /* Take the page faults before the clock runs */
    explicit_bzero(samples, count * sizeof(*samples));
    return samples;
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

    samples->min = ((samples->seen == 1) || (nsec < samples->min)) ?
                           nsec :
                           samples->min;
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
