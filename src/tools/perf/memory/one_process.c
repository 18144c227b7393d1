/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Tag messages between two workers of one process, driven by one thread */

#include <tools/perf/lib/util.h>
#include <tools/perf/rank/evidence.h>
#include <tools/perf/rank/flow.h>
#include <tools/perf/rank/laps.h>
#include <tools/perf/rank/rank.h>

typedef struct {
    perf_flow_shape_t shape;
    perf_conn_t conns[2];
    perf_flow_t sender;
    perf_flow_t receiver;
} perf_twins_t;

static void perf_twins_open(perf_twins_t *twins, const perf_case_t *params)
{
    perf_conn_open(&twins->conns[0], params, 0, UCS_THREAD_MODE_SERIALIZED);
    perf_conn_open_sibling(&twins->conns[1], &twins->conns[0]);
    perf_conn_link(&twins->conns[0], &twins->conns[1]);
    twins->sender   = (perf_flow_t){.shape        = &twins->shape,
                                    .conn         = &twins->conns[0],
                                    .is_initiator = 1};
    twins->receiver = (perf_flow_t){.shape = &twins->shape,
                                    .conn  = &twins->conns[1]};
    perf_flow_open(&twins->sender);
    perf_flow_open(&twins->receiver);
}

/* Start a message, and return once the window has room for the next */
static void perf_twins_post(perf_twins_t *twins, uint64_t index)
{
    size_t window = twins->shape.num_slots;

    perf_flow_post(&twins->receiver, index % window);
    perf_flow_post(&twins->sender, index % window);
    PERF_CONN_WAIT(twins->conns, (twins->sender.pending < window) &&
                                         (twins->receiver.pending < window));
}

static void perf_twins_finish(perf_twins_t *twins)
{
    perf_flow_finish(&twins->sender);
    perf_flow_finish(&twins->receiver);
}

static void perf_twins_move(perf_twins_t *twins, const char *phase,
                            uint64_t count)
{
    for (uint64_t i = 0; i < count; ++i) {
        perf_twins_post(twins, i);
        perf_rank_progress(phase, i, count, perf_time_ns());
    }

    perf_twins_finish(twins);
}

static void perf_twins_time(perf_twins_t *twins, const perf_case_t *params,
                            perf_laps_t *laps)
{
    uint64_t count = 0, done;
    int is_last;

    perf_laps_start(laps);
    do {
        perf_twins_post(twins, count++);
        is_last = perf_case_is_over(params, count, laps->elapsed_ns);
        if (is_last) {
            perf_twins_finish(twins);
        }

        /* A sample for each window, as messages complete in bursts */
        done = count - twins->receiver.pending;
        if ((done > laps->done) &&
            (is_last || ((count % twins->shape.num_slots) == 0))) {
            perf_laps_take(laps, done);
        }
    } while (!is_last);
}

/* No slot is used twice, so that no message can cover up for a lost one */
static uint64_t perf_twins_verify(perf_twins_t *twins)
{
    perf_flow_fill(&twins->sender, 1);
    perf_flow_fill(&twins->receiver, 1);
    perf_twins_move(twins, "verify", twins->shape.num_slots);
    return perf_flow_verify(&twins->receiver, 1);
}

static void perf_one_process_run(const perf_case_t *params,
                                 perf_record_t *record)
{
    uint64_t window    = PERF_CASE_COUNT(params, window);
    uint64_t warmup    = perf_count_or(params->warmup, window);
    perf_twins_t twins = {.shape = {.op        = PERF_FLOW_TAG,
                                    .size      = params->size,
                                    .num_slots = window}};
    perf_laps_t laps   = {.phase    = "iteration",
                          .total    = params->iterations,
                          .messages = 1,
                          .samples  = perf_samples_create(1)};
    perf_conn_t *conn  = &twins.conns[0];

    perf_twins_open(&twins, params);
    perf_twins_move(&twins, "warm-up", warmup);
    perf_evidence_read_counters(&conn->before);
    perf_twins_time(&twins, params, &laps);
    perf_evidence_read_counters(&conn->after);

    perf_record_add_number(record, "iterations", laps.done);
    perf_laps_report(&laps, params->size, record);
    perf_record_add_number(record, "window", window);
    perf_record_add_number(record, "warmup", warmup);
    perf_record_add_number(
            record, "verified_messages",
            (params->flags & PERF_FLAG_VERIFY) ? perf_twins_verify(&twins) : 0);
    perf_record_add_number(record, "chunk", conn->allocator->chunk_size);

    /* One more message, outside the timing, that UCP is asked about */
    perf_flow_post(&twins.receiver, 0);
    perf_conn_send(conn, perf_buffer_slot(twins.sender.buffer, 0), params->size,
                   twins.sender.id, 0, conn->protocol);
    perf_twins_finish(&twins);
    perf_conn_report_transport(conn, (double)laps.done * params->size, record);

    perf_conn_unlink(conn, &twins.conns[1]);
    perf_conn_close(&twins.conns[1]);
    perf_conn_close(conn);
}

/* clang-format off */
const perf_test_t perf_test_one_process = {
    .name = "one_process",
    .summary = "tag messages between two workers of one process",
    .run = perf_one_process_run, .num_ranks = 1, .is_local = 1,
    .size = 64 << 20, .window = 8, .options = {&perf_alloc_kind},
    .columns = "size alloc window iterations latency_avg_us bytes_per_sec "
               "transport path"};
/* clang-format on */
