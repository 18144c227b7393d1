/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "p2p.h"

#include <tools/perf/lib/util.h>
#include <tools/perf/rank/evidence.h>
#include <tools/perf/rank/laps.h>
#include <tools/perf/rank/rank.h>

/* An automatic warm-up doubles its batches until one takes this long */
#define PERF_P2P_WARMUP_NS       (PERF_NSEC_PER_SEC / 20)
#define PERF_P2P_BRIEF_WARMUP_NS (PERF_NSEC_PER_SEC / 200)

/* After the timed pass, --verify moves about this much more, in rounds */
#define PERF_P2P_VERIFY_BYTES      (UINT64_C(256) << 20)
#define PERF_P2P_VERIFY_MIN_ROUNDS 2
#define PERF_P2P_VERIFY_MAX_ROUNDS 32

static void perf_p2p_on_posted(void *request, ucs_status_t status,
                               void *user_data)
{
    perf_p2p_t *p2p = user_data;

    perf_check_ucx(status, p2p->op->call);
    --p2p->posts_pending;
    ucp_request_free(request);
}

static void perf_p2p_post(perf_p2p_t *p2p, size_t slot)
{
    if (ucs_unlikely(p2p->describes)) {
        /* Without a datatype, such a stream send of UCX 1.22 sends nothing */
        const ucp_request_param_t param = {
                .op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL |
                                UCP_OP_ATTR_FIELD_DATATYPE | p2p->op_flags,
                .datatype = ucp_dt_make_contig(1)};

        perf_conn_complete(&p2p->conn, p2p->op->post(p2p, slot, &param),
                           p2p->op->call, p2p->conn.protocol);
    } else if (perf_check_request(p2p->op->post(p2p, slot, &p2p->post_param),
                                  p2p->op->call)) {
        ++p2p->posts_pending;
    }
}

static void perf_p2p_receive(perf_p2p_t *p2p, size_t slot)
{
    ++p2p->receives_pending;
    if (p2p->op->receive != NULL) {
        p2p->op->receive(p2p, slot);
    }
}

static void perf_p2p_ping(perf_p2p_t *p2p)
{
    PERF_CONN_WAIT(&p2p->conn, p2p->posts_pending == 0);
    perf_p2p_post(p2p, 0);

    /* Polling GPU memory for a put's arrival would cost more than the put */
    if (p2p->op->kind == PERF_P2P_PUT) {
        perf_conn_flush(&p2p->conn, p2p->conn.peer);
        perf_conn_send_token(&p2p->conn, p2p->conn.peer);
    }
}

static void perf_p2p_await_ping(perf_p2p_t *p2p)
{
    if (p2p->op->kind == PERF_P2P_PUT) {
        perf_conn_recv_token(&p2p->conn);
    } else {
        perf_p2p_receive(p2p, 0);
        PERF_CONN_WAIT(&p2p->conn, p2p->receives_pending <= 0);
    }
}

static void perf_p2p_pingpong(perf_p2p_t *p2p, perf_laps_t *pass)
{
    for (uint64_t i = 1; i <= pass->total; ++i) {
        if (p2p->conn.is_client) {
            perf_p2p_ping(p2p);
            perf_p2p_await_ping(p2p);
            perf_laps_take(pass, i);
        } else {
            perf_p2p_await_ping(p2p);
            perf_p2p_ping(p2p);
        }
    }

    PERF_CONN_WAIT(&p2p->conn, p2p->posts_pending == 0);
}

static void perf_p2p_one_way_client(perf_p2p_t *p2p, perf_laps_t *pass)
{
    int64_t window = p2p->window;

    size_t slot = 0;
    uint64_t i;

    for (i = 0; i < pass->total; ++i, ++slot) {
        PERF_CONN_WAIT(&p2p->conn, p2p->posts_pending < window);

        /* Once a window: at millions of messages a second, the clock shows */
        if (slot == p2p->window) {
            perf_laps_take(pass, i - p2p->posts_pending);
            slot = 0;
        }

        perf_p2p_post(p2p, slot);
    }

    PERF_CONN_WAIT(&p2p->conn, p2p->posts_pending == 0);
    if (p2p->op->kind == PERF_P2P_TWO_SIDED) {
        perf_conn_recv_token(&p2p->conn);
    } else {
        perf_conn_flush(&p2p->conn, p2p->conn.peer);
        perf_conn_send_token(&p2p->conn, p2p->conn.peer);
    }

    perf_laps_take(pass, i);
}

static void perf_p2p_one_way_server(perf_p2p_t *p2p, uint64_t count)
{
    int64_t window = p2p->window;
    size_t slot    = 0;

    if (p2p->op->kind != PERF_P2P_TWO_SIDED) {
        perf_conn_recv_token(&p2p->conn);
        return;
    }

    for (uint64_t i = 0; i < count; ++i) {
        PERF_CONN_WAIT(&p2p->conn, p2p->receives_pending < window);
        perf_p2p_receive(p2p, slot);
        slot = (slot + 1 == p2p->window) ? 0 : (slot + 1);
    }

    PERF_CONN_WAIT(&p2p->conn, p2p->receives_pending == 0);
    perf_conn_send_token(&p2p->conn, p2p->conn.peer);
}

/* So many iterations, from a common start until all data has landed */
static void perf_p2p_run_pass(perf_p2p_t *p2p, perf_laps_t *pass)
{
    /* The clock starts, and data moves, only once the server is ready */
    if (p2p->conn.is_client) {
        perf_conn_recv_token(&p2p->conn);
    } else {
        perf_conn_send_token(&p2p->conn, p2p->conn.peer);
    }

    pass->messages = p2p->pingpong ? 2 : 1;
    perf_laps_start(pass);
    if (p2p->pingpong) {
        perf_p2p_pingpong(p2p, pass);
    } else if (p2p->conn.is_client) {
        perf_p2p_one_way_client(p2p, pass);
    } else {
        perf_p2p_one_way_server(p2p, pass->total);
    }
}

/* Both sides get the client's time, so that they come to the same decisions */
static uint64_t perf_p2p_warm_up_pass(perf_p2p_t *p2p, uint64_t count)
{
    perf_laps_t pass = {.phase = "warm-up", .total = count};

    perf_p2p_run_pass(p2p, &pass);
    return perf_conn_sum(&p2p->conn, pass.elapsed_ns);
}

/* Returns the number of iterations to time */
static uint64_t perf_p2p_warm_up(perf_p2p_t *p2p, uint64_t *warmup_p)
{
    const perf_case_t *params = p2p->params;
    uint64_t enough_ns        = (params->flags & PERF_FLAG_BRIEF) ?
                                        PERF_P2P_BRIEF_WARMUP_NS :
                                        PERF_P2P_WARMUP_NS;
    uint64_t count, elapsed, windows;

    /* This pass pays for mappings, so it says nothing about the speed */
    *warmup_p = perf_count_or(params->warmup, p2p->window);
    if (*warmup_p > 0) {
        perf_p2p_warm_up_pass(p2p, *warmup_p);
    }

    if ((params->warmup != PERF_AUTO) && (params->iterations != PERF_AUTO)) {
        return params->iterations;
    }

    for (count = p2p->window;; count *= 2) {
        elapsed = perf_p2p_warm_up_pass(p2p, count);
        *warmup_p += count;
        if (elapsed >= enough_ns) {
            break;
        }
    }

    windows = params->duration_ms * 1e6 / elapsed * count / p2p->window;
    return perf_count_or(params->iterations, (windows + 1) * p2p->window);
}

/* Each round and each direction has a pattern of its own */
static uint64_t perf_p2p_seed(uint64_t round, unsigned source_rank)
{
    return (round * 2) + source_rank;
}

static void perf_p2p_fill(perf_p2p_t *p2p, uint64_t round)
{
    if (p2p->source != NULL) {
        perf_buffer_fill(p2p->source, perf_p2p_seed(round, perf_rank_index()));
    }

    if (p2p->destination != NULL) {
        perf_buffer_poison(p2p->destination,
                           perf_p2p_seed(round, p2p->conn.peer));
    }
}

/* Returns the number of messages that the two sides check together */
static uint64_t perf_p2p_check(perf_p2p_t *p2p, uint64_t round, uint64_t count)
{
    uint64_t slots = (count < p2p->window) ? count : p2p->window;

    if (p2p->destination != NULL) {
        perf_buffer_verify(p2p->destination,
                           perf_p2p_seed(round, p2p->conn.peer), slots);
    }

    return slots * (p2p->pingpong ? 2 : 1);
}

/*
 * The timed pass shows only the last message in each slot. In these rounds no
 * slot is used twice, so that no message can cover up for a lost one.
 */
static uint64_t perf_p2p_verify(perf_p2p_t *p2p, uint64_t iterations)
{
    perf_laps_t pass = {.total = p2p->window};
    uint64_t checked = perf_p2p_check(p2p, 0, iterations);
    uint64_t rounds  = PERF_P2P_VERIFY_MIN_ROUNDS;

    while (!(p2p->params->flags & PERF_FLAG_BRIEF) &&
           (rounds < PERF_P2P_VERIFY_MAX_ROUNDS) &&
           (rounds * p2p->window < iterations) &&
           (rounds * p2p->window * p2p->params->size < PERF_P2P_VERIFY_BYTES)) {
        ++rounds;
    }

    for (uint64_t round = 1; round <= rounds; ++round) {
        perf_p2p_fill(p2p, round);
        perf_p2p_run_pass(p2p, &pass);
        checked += perf_p2p_check(p2p, round, pass.total);
        perf_rank_progress("verify round", round, rounds, perf_time_ns());
    }

    return checked;
}

/* One more message, outside the timing, that UCP is asked about */
static void perf_p2p_describe(perf_p2p_t *p2p)
{
    perf_laps_t pass = {.total = 1};

    p2p->describes = p2p->conn.is_client;
    perf_p2p_run_pass(p2p, &pass);
    if (p2p->op->kind == PERF_P2P_TWO_SIDED) {
        perf_conn_probe_fragments(&p2p->conn,
                                  p2p->conn.is_client ? p2p->source :
                                                        p2p->destination,
                                  p2p->op_flags);
    }
}

void perf_p2p_run(const perf_case_t *params, perf_record_t *record)
{
    int verify        = params->flags & PERF_FLAG_VERIFY;
    perf_laps_t timed = {.phase   = "iteration",
                         .samples = perf_samples_create(1)};
    uint64_t warmup, checked;
    perf_p2p_t p2p;

    perf_p2p_open(&p2p, params);
    p2p.post_param = (ucp_request_param_t){
            .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                            UCP_OP_ATTR_FIELD_USER_DATA | p2p.op_flags,
            .cb.send   = perf_p2p_on_posted,
            .user_data = &p2p};

    timed.total = perf_p2p_warm_up(&p2p, &warmup);
    if (verify) {
        perf_p2p_fill(&p2p, 0);
    }

    perf_evidence_read_counters(&p2p.conn.before);
    perf_p2p_run_pass(&p2p, &timed);
    perf_evidence_read_counters(&p2p.conn.after);

    /* Keep the server's checks off the GPU until the clock has stopped */
    perf_conn_barrier(&p2p.conn);
    checked = verify ? perf_p2p_verify(&p2p, timed.total) : 0;
    if (p2p.conn.is_client) {
        perf_record_add_number(record, "window", p2p.window);
        perf_record_add_number(record, "iterations", timed.total);
        perf_laps_report(&timed, params->size, record);
        perf_record_add_number(record, "chunk", p2p.conn.allocator->chunk_size);
        perf_record_add_number(record, "warmup", warmup);
        perf_record_add_number(record, "verified_messages", checked);
    }

    perf_p2p_describe(&p2p);
    perf_conn_report_transport(
            &p2p.conn, (double)timed.total * timed.messages * params->size,
            record);
    perf_conn_close(&p2p.conn);
}
