/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Every message leaves a new allocation, and arrives in one */

#include "churn.h"

#include <tools/perf/lib/util.h>
#include <tools/perf/rank/laps.h>
#include <tools/perf/rank/rank.h>
#include <tools/perf/rank/scope.h>

#define PERF_ALLOC_VERIFIED 16

/* clang-format off */
static const perf_option_t perf_alloc_beside = {
    .name = "beside", .field = "beside", .max = 1, .defaults = "0",
    .help = "small buffers that stay allocated"};
/* clang-format on */

/* Returns the number of messages */
static uint64_t perf_alloc_time_sends(perf_churn_t *churn,
                                      const perf_case_t *params,
                                      perf_record_t *record)
{
    perf_laps_t laps = {.phase    = "iteration",
                        .total    = params->iterations,
                        .messages = 1,
                        .samples  = perf_samples_create(1)};
    int is_last;

    perf_conn_recv_token(&churn->conn);
    perf_laps_start(&laps);
    do {
        is_last = perf_case_is_over(params, laps.done + 1, laps.elapsed_ns);
        perf_churn_move(churn, is_last);

        /* Eager sends run ahead of the receiver */
        if (is_last) {
            perf_conn_recv_token(&churn->conn);
        }

        perf_laps_take(&laps, laps.done + 1);
    } while (!is_last);

    perf_laps_report(&laps, params->size, record);
    return laps.done;
}

static void perf_alloc_send_free_run(const perf_case_t *params,
                                     perf_record_t *record)
{
    uint64_t count = 0;
    perf_churn_t churn;

    /* As in most programs, it keeps the driver's block of small buffers */
    if (perf_case_option(params, &perf_alloc_beside)) {
        perf_scope_gpu_memory(4096);
    }

    perf_churn_open(&churn, params);

    /* As frameworks do; else a pool would shrink and grow for every message */
    PERF_CUDA(test_allocator_keep_memory(churn.conn.allocator));
    perf_buffer_release(churn.buffer);
    perf_churn_warm_up(&churn, PERF_CASE_COUNT(params, warmup));
    if (churn.conn.is_client) {
        count = perf_alloc_time_sends(&churn, params, record);
    } else {
        perf_conn_send_token(&churn.conn, PERF_RANK_CLIENT);
        while (!perf_churn_move(&churn, 0)) {
        }

        perf_conn_send_token(&churn.conn, PERF_RANK_CLIENT);
    }

    perf_churn_finish(&churn, params, count, PERF_ALLOC_VERIFIED, record);
}

/* clang-format off */
const perf_test_t perf_test_alloc_send_free = {
    .name = "alloc_send_free",
    .summary = "both sides allocate and free for each message",
    .run = perf_alloc_send_free_run, .num_ranks = 2, .size = 64 << 10,
    .warmup = 8, .options = {&perf_alloc_kind, &perf_alloc_beside},
    .columns = "size alloc iterations latency_avg_us latency_p50_us "
               "latency_p99_us transport path"};
/* clang-format on */
