/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_LAPS_H_
#define PERF_LAPS_H_

#include "samples.h"

/* The client's clock over a loop of iterations */
typedef struct {
    const char *phase;       /* NULL if the caller shows the progress */
    uint64_t total;          /* Or PERF_AUTO */
    unsigned messages;       /* In an iteration */
    perf_samples_t *samples; /* Or NULL */
    uint64_t done;
    uint64_t start_ns;
    uint64_t elapsed_ns; /* Until the latest lap */
} perf_laps_t;

void perf_laps_start(perf_laps_t *laps);

/* So many iterations are done: sample the time per message of this lap */
void perf_laps_take(perf_laps_t *laps, uint64_t done);

/* Add "seconds", the rates, and the samples as the latencies */
void perf_laps_report(const perf_laps_t *laps, size_t size,
                      perf_record_t *record);

#endif
