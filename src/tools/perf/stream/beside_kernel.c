/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* How soon a message arrives while another stream runs a long kernel */

#include "pair.h"

#include <tools/perf/lib/util.h>
#include <tools/perf/rank/evidence.h>
#include <tools/perf/rank/rank.h>
#include <tools/perf/rank/samples.h>
#include <tools/perf/rank/scope.h>

/* clang-format off */
static const perf_option_t perf_beside_kernel_length = {
    .name = "long-kernel", .field = "long_kernel_ms", .type = PERF_VALUE_MSEC,
    .min = 1, .max = 60000, .defaults = "1s", .help = "its length"};
/* clang-format on */

typedef struct {
    perf_pair_t pair;
    CUstream unrelated;
    CUstream producer;
    perf_samples_t *arrival; /* By sync mode */
    uint64_t overtaken;      /* Long kernels that a stream-aware message beat */
} perf_beside_t;

/* From the launch of the producer until the server says that it has the data */
static uint64_t perf_beside_deliver(perf_beside_t *beside, perf_sync_t sync)
{
    const ucp_request_param_t param = {0};
    perf_pair_t *pair               = &beside->pair;
    uint64_t start_ns               = perf_time_ns();

    /* A slot per sync mode, so none waits for the check of another's data */
    perf_pair_produce(pair, sync, beside->producer);
    perf_pair_synchronize(sync, beside->producer);
    perf_pair_complete(
            pair, sync,
            perf_pair_send(pair, sync, sync, beside->producer, &param));
    perf_conn_recv_token(&pair->conn);
    return perf_time_ns() - start_ns;
}

/* A kernel of length 0 makes it a warm-up */
static void perf_beside_pass(perf_beside_t *beside, uint64_t count,
                             uint64_t kernel_ns)
{
    perf_pair_t *pair = &beside->pair;
    unsigned check = (pair->conn.flags & PERF_FLAG_VERIFY) ? PERF_PAIR_CHECK :
                                                             0;
    uint64_t elapsed_ns;

    if (!pair->conn.is_client) {
        perf_pair_receive_pass(pair, PERF_PAIR_ACKNOWLEDGE | check);
        return;
    }

    perf_conn_recv_token(&pair->conn);
    for (uint64_t i = 1; i <= count; ++i) {
        PERF_CUDA(test_kernels_spin(pair->kernels, kernel_ns, 1,
                                    beside->unrelated));

        /* One kernel serves all sync modes, as only the last waits for it */
        for (int sync = PERF_SYNC_AWARE; sync >= PERF_SYNC_DEVICE; --sync) {
            elapsed_ns = perf_beside_deliver(beside, sync);
            if (kernel_ns == 0) {
                continue;
            }

            perf_samples_add(&beside->arrival[sync], elapsed_ns);
            if (sync == PERF_SYNC_AWARE) {
                beside->overtaken += perf_stream_is_busy(beside->unrelated);
            }
        }

        perf_rank_progress((kernel_ns == 0) ? "warm-up" : "iteration", i, count,
                           perf_time_ns());
    }

    perf_pair_end_pass(pair);
}

static void perf_beside_report(perf_beside_t *beside, uint64_t iterations,
                               perf_record_t *record)
{
    double aware_ns = perf_samples_median(&beside->arrival[PERF_SYNC_AWARE]);

    perf_record_add_number(record, "iterations", iterations);
    perf_record_add_number(record, "msg_rate", 1e9 / aware_ns);
    for (unsigned sync = 0; sync < PERF_SYNC_LAST; ++sync) {
        perf_samples_report(&beside->arrival[sync], perf_sync_words[sync],
                            record);
    }

    perf_record_add_number(
            record, "times_sooner",
            perf_samples_median(&beside->arrival[PERF_SYNC_DEVICE]) / aware_ns);
    perf_record_add_number(record, "kernels_overtaken", beside->overtaken);
}

static void perf_beside_kernel_run(const perf_case_t *params,
                                   perf_record_t *record)
{
    uint64_t iterations  = PERF_CASE_COUNT(params, iterations);
    perf_beside_t beside = {.arrival = perf_samples_create(PERF_SYNC_LAST)};
    perf_pair_t *pair    = &beside.pair;

    perf_pair_open(pair, params, PERF_SYNC_LAST, UCS_THREAD_MODE_SINGLE);
    beside.unrelated = perf_scope_stream();
    beside.producer  = perf_scope_stream();
    perf_beside_pass(&beside, PERF_CASE_COUNT(params, warmup), 0);
    perf_evidence_read_counters(&pair->conn.before);
    perf_beside_pass(&beside, iterations,
                     perf_case_option(params, &perf_beside_kernel_length) *
                             PERF_NSEC_PER_MSEC);
    if (pair->conn.is_client) {
        perf_beside_report(&beside, iterations, record);
    } else {
        perf_record_add_number(record, "verified_messages", pair->verified);
    }

    perf_pair_report_transport(pair, iterations * PERF_SYNC_LAST, record);
    perf_conn_close(&pair->conn);
}

/* clang-format off */
const perf_test_t perf_test_beside_kernel = {
    .name = "beside_kernel",
    .summary = "a message beside the sender's unrelated long kernel",
    .run = perf_beside_kernel_run, .num_ranks = 2, .size = 1 << 20,
    .iterations = 3, .warmup = 3, .options = {&perf_beside_kernel_length},
    .columns = "size long_kernel_ms device_p50_us stream_p50_us aware_p50_us "
               "times_sooner transport"};
/* clang-format on */
