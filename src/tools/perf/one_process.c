/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Tag messages between two workers of one process, driven by one thread */

#include "allocator.h"
#include "buffer.h"
#include "case.h"
#include "conn.h"
#include "evidence.h"
#include "flow.h"
#include "rank.h"
#include "record.h"
#include "samples.h"
#include "util.h"

#include <tools/perf/gpu/test_alloc.h>

typedef struct {
    const perf_case_t *params;
    test_allocator_t allocator;
    perf_flow_shape_t shape;
    perf_conn_t conns[2];
    perf_flow_t sender;
    perf_flow_t receiver;
} perf_twins_t;

static void perf_twins_open(perf_twins_t *twins, size_t window)
{
    perf_allocator_open(&twins->allocator, twins->params);
    perf_conn_open(&twins->conns[0], twins->params, 0,
                   UCS_THREAD_MODE_SERIALIZED);
    perf_conn_open_sibling(&twins->conns[1], &twins->conns[0]);
    perf_conn_link(&twins->conns[0], &twins->conns[1]);

    twins->shape    = (perf_flow_shape_t){.op        = PERF_FLOW_TAG,
                                          .size      = twins->params->size,
                                          .num_slots = window,
                                          .allocator = &twins->allocator};
    twins->sender   = (perf_flow_t){.shape        = &twins->shape,
                                    .conn         = &twins->conns[0],
                                    .is_initiator = 1};
    twins->receiver = (perf_flow_t){.shape = &twins->shape,
                                    .conn  = &twins->conns[1]};
    perf_flow_open(&twins->sender);
    perf_flow_open(&twins->receiver);
}

static void perf_twins_close(perf_twins_t *twins)
{
    perf_flow_unmap(&twins->sender);
    perf_flow_unmap(&twins->receiver);
    perf_conn_unlink(&twins->conns[0], &twins->conns[1]);
    perf_conn_close(&twins->conns[1]);
    perf_conn_close(&twins->conns[0]);
    perf_flow_close(&twins->sender);
    perf_flow_close(&twins->receiver);
    PERF_CUDA(test_allocator_cleanup(&twins->allocator));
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
    uint64_t i;

    for (i = 0; i < count; ++i) {
        perf_twins_post(twins, i);
        perf_rank_progress(phase, i, count, perf_time_ns());
    }

    perf_twins_finish(twins);
}

/* Returns the number of messages */
static uint64_t perf_twins_time(perf_twins_t *twins, perf_record_t *record)
{
    const perf_case_t *params = twins->params;
    uint64_t count = 0, sampled = 0;
    uint64_t start_ns, lap_ns, now_ns, done;
    perf_samples_t samples;
    int is_last;

    perf_samples_init(&samples);
    start_ns = lap_ns = perf_time_ns();
    do {
        perf_twins_post(twins, count++);
        is_last = perf_case_is_over(params, count, lap_ns - start_ns);
        if (is_last) {
            perf_twins_finish(twins);
        }

        /* A sample for each window, as messages complete in bursts */
        done = count - twins->receiver.pending;
        if ((done > sampled) &&
            (is_last || ((count % twins->shape.num_slots) == 0))) {
            now_ns = perf_time_ns();
            perf_samples_add(&samples,
                             (double)(now_ns - lap_ns) / (done - sampled));
            perf_rank_progress("iteration", done,
                               perf_count_or(params->iterations, count),
                               now_ns);
            sampled = done;
            lap_ns  = now_ns;
        }
    } while (!is_last);

    perf_record_add_number(record, "iterations", count);
    perf_samples_report_speed(&samples, count, params->size,
                              perf_time_ns() - start_ns, record);
    perf_samples_cleanup(&samples);
    return count;
}

/* No slot is used twice, so that no message can cover up for a lost one */
static uint64_t perf_twins_verify(perf_twins_t *twins)
{
    perf_flow_fill(&twins->sender, 1);
    perf_flow_fill(&twins->receiver, 1);
    perf_twins_move(twins, "verify", twins->shape.num_slots);
    return perf_flow_verify(&twins->receiver, 1);
}

/* One more message, outside the timing, that UCP is asked about */
static void perf_twins_describe(perf_twins_t *twins,
                                char protocol[PERF_TEXT_MAX])
{
    const ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
    const perf_flow_t *sender = &twins->sender;
    void *message             = perf_buffer_at(&sender->buffer,
                                               perf_buffer_offset(&sender->buffer, 0));

    perf_flow_post(&twins->receiver, 0);
    perf_conn_complete_described(
            sender->conn,
            ucp_tag_send_nbx(sender->conn->eps[sender->peer], message,
                             twins->shape.size, sender->id, &param),
            "ucp_tag_send_nbx", protocol);
    perf_twins_finish(twins);
}

static void perf_one_process_run(const perf_case_t *params,
                                 perf_record_t *record)
{
    uint64_t window              = PERF_CASE_COUNT(params, window);
    uint64_t warmup              = perf_count_or(params->warmup, window);
    perf_twins_t twins           = {.params = params};
    char protocol[PERF_TEXT_MAX] = "";
    perf_record_t before = {0}, after = {0};
    uint64_t count, rc_bytes;

    perf_twins_open(&twins, window);
    perf_twins_move(&twins, "warm-up", warmup);

    perf_evidence_read_counters(&before);
    count = perf_twins_time(&twins, record);
    perf_evidence_read_counters(&after);
    rc_bytes = perf_evidence_report_counters(&before, &after, record);

    perf_record_add_number(record, "window", window);
    perf_record_add_number(record, "warmup", warmup);
    perf_record_add_number(
            record, "verified_messages",
            (params->flags & PERF_FLAG_VERIFY) ? perf_twins_verify(&twins) : 0);
    perf_allocator_report(&twins.allocator, record);
    perf_twins_describe(&twins, protocol);
    perf_evidence_report_transport(protocol, rc_bytes,
                                   (double)count * params->size, record);
    perf_twins_close(&twins);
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
