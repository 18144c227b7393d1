/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Every message leaves a new allocation, and arrives in one */

#include "allocator.h"
#include "buffer.h"
#include "case.h"
#include "churn.h"
#include "conn.h"
#include "parse.h"
#include "rank.h"
#include "record.h"
#include "samples.h"
#include "util.h"

#include <tools/perf/gpu/test_alloc.h>

#define PERF_ALLOC_VERIFIED 16

/* clang-format off */
static const perf_option_t perf_alloc_beside = {
    .name = "beside", .field = "beside", .max = 1, .defaults = "0",
    .help = "small buffers that stay allocated"};
/* clang-format on */

/* These two return the number of messages */
static uint64_t perf_alloc_time_sends(perf_churn_t *churn,
                                      perf_record_t *record)
{
    const perf_case_t *params = churn->params;
    uint64_t count            = 0;
    uint64_t start_ns, lap_ns, now_ns;
    perf_samples_t samples;
    int is_last;

    perf_samples_init(&samples);
    perf_conn_recv_token(&churn->conn);
    start_ns = lap_ns = perf_time_ns();
    do {
        is_last = perf_case_is_over(params, ++count, lap_ns - start_ns);
        perf_churn_move(churn, is_last);

        /* Eager sends run ahead of the receiver */
        if (is_last) {
            perf_conn_recv_token(&churn->conn);
        }

        now_ns = perf_time_ns();
        perf_samples_add(&samples, now_ns - lap_ns);
        perf_rank_progress("iteration", count,
                           perf_count_or(params->iterations, count), now_ns);
        lap_ns = now_ns;
    } while (!is_last);

    perf_samples_report_speed(&samples, count, params->size, lap_ns - start_ns,
                              record);
    perf_samples_cleanup(&samples);
    return count;
}

static uint64_t perf_alloc_receive_all(perf_churn_t *churn)
{
    uint64_t count = 1;

    perf_conn_send_token(&churn->conn, PERF_RANK_CLIENT);
    while (!perf_churn_move(churn, 0)) {
        ++count;
    }

    perf_conn_send_token(&churn->conn, PERF_RANK_CLIENT);
    return count;
}

static void perf_alloc_send_free_run(const perf_case_t *params,
                                     perf_record_t *record)
{
    uint64_t warmup = PERF_CASE_COUNT(params, warmup);
    perf_churn_t churn;
    uint64_t count;
    CUdeviceptr neighbor = 0;

    /* It keeps the driver's block of small buffers alive, as in most programs
     */
    if (perf_case_option(params, &perf_alloc_beside)) {
        PERF_CUDA(cuMemAlloc(&neighbor, 4096));
    }

    perf_churn_open(&churn, params);

    /* As frameworks do; else a pool would shrink and grow for every message */
    PERF_CUDA(test_allocator_keep_memory(&churn.allocator));
    perf_buffer_release(&churn.buffer);
    perf_churn_warm_up(&churn, warmup);

    perf_churn_start_counting(&churn);
    if (churn.is_client) {
        count = perf_alloc_time_sends(&churn, record);
        perf_record_add_number(record, "warmup", warmup);
    } else {
        count = perf_alloc_receive_all(&churn);
    }

    perf_churn_report(&churn, count, record);
    perf_churn_verify(&churn, PERF_ALLOC_VERIFIED, record);
    perf_churn_close(&churn);
    if (neighbor != 0) {
        PERF_CUDA(cuMemFree(neighbor));
    }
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
