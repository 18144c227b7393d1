/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "laps.h"
#include "rank.h"

#include <tools/perf/lib/util.h>

void perf_laps_start(perf_laps_t *laps)
{
    laps->done = laps->elapsed_ns = 0;
    laps->start_ns                = perf_time_ns();
}

void perf_laps_take(perf_laps_t *laps, uint64_t done)
{
    uint64_t now  = perf_time_ns();
    double lap_ns = now - laps->start_ns - laps->elapsed_ns;

    if (laps->samples != NULL) {
        perf_samples_add(laps->samples,
                         lap_ns / ((done - laps->done) * laps->messages));
    }

    if (laps->phase != NULL) {
        perf_rank_progress(laps->phase, done, perf_count_or(laps->total, done),
                           now);
    }

    laps->done       = done;
    laps->elapsed_ns = now - laps->start_ns;
}

void perf_laps_report(const perf_laps_t *laps, size_t size,
                      perf_record_t *record)
{
    double seconds = laps->elapsed_ns / 1e9;
    double rate    = laps->done * laps->messages / seconds;

    perf_record_add_number(record, "seconds", seconds);
    perf_record_add_number(record, "msg_rate", rate);
    perf_record_add_number(record, "bytes_per_sec", rate * size);
    perf_record_add_number(record, "latency_avg_us", 1e6 / rate);
    perf_samples_report(laps->samples, "latency", record);
}
