/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_CHURN_H_
#define PERF_CHURN_H_

#include "buffer.h"
#include "conn.h"

/**
 * Tag messages from the client to the server, one at a time. A side whose
 * buffer has no memory allocates it for each message, and frees it after.
 */
typedef struct {
    const perf_case_t *params;
    perf_conn_t conn;
    int is_client;
    test_allocator_t allocator;
    perf_buffer_t buffer; /* Opens with memory */
    uint64_t seed;        /* Of the message being checked; else 0 */
    char *protocol;       /* If set, sends describe themselves here */
    perf_record_t counters_before;
} perf_churn_t;

/* Both sides call all of these together */
void perf_churn_open(perf_churn_t *churn, const perf_case_t *params);

void perf_churn_close(perf_churn_t *churn);

/* Move a message. Both sides return the client's `is_last`. */
int perf_churn_move(perf_churn_t *churn, int is_last);

void perf_churn_warm_up(perf_churn_t *churn, uint64_t count);

void perf_churn_start_counting(perf_churn_t *churn);

/* Add the counters and the transport, given the messages since then */
void perf_churn_report(perf_churn_t *churn, uint64_t messages,
                       perf_record_t *record);

/* With --verify, move and check so many more, each with its own pattern */
void perf_churn_verify(perf_churn_t *churn, uint64_t count,
                       perf_record_t *record);

#endif
