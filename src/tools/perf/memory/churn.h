/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_CHURN_H_
#define PERF_CHURN_H_

#include <tools/perf/rank/conn.h>

/**
 * Tag messages from the client to the server, one at a time. A side whose
 * buffer has no memory allocates it for each message, and frees it after.
 */
typedef struct {
    perf_conn_t conn;
    perf_buffer_t *buffer; /* Opens with memory */
    uint64_t seed;         /* Of the message being checked; else 0 */
} perf_churn_t;

/* Both sides call all of these together */
void perf_churn_open(perf_churn_t *churn, const perf_case_t *params);

/* Move a message. Both sides return the client's `is_last`. */
int perf_churn_move(perf_churn_t *churn, int is_last);

/* The counting starts after it */
void perf_churn_warm_up(perf_churn_t *churn, uint64_t count);

/* Report on the messages since then, verify so many more, and close */
void perf_churn_finish(perf_churn_t *churn, const perf_case_t *params,
                       uint64_t messages, uint64_t to_verify,
                       perf_record_t *record);

#endif
