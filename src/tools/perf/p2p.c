/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "p2p.h"
#include "allocator.h"
#include "evidence.h"
#include "probe.h"
#include "rank.h"
#include "samples.h"
#include "util.h"
#include "wire.h"

/* An automatic warm-up doubles its batches until one takes this long */
#define PERF_P2P_WARMUP_NS       (PERF_NSEC_PER_SEC / 20)
#define PERF_P2P_BRIEF_WARMUP_NS (PERF_NSEC_PER_SEC / 200)

/* After the timed pass, --verify moves about this much more, in rounds */
#define PERF_P2P_VERIFY_BYTES      (UINT64_C(256) << 20)
#define PERF_P2P_VERIFY_MIN_ROUNDS 2
#define PERF_P2P_VERIFY_MAX_ROUNDS 32

/* A number of iterations, from a common start until all data has landed */
typedef struct {
    const char *phase; /* NULL if the caller shows the progress */
    uint64_t count;
    perf_samples_t *samples; /* Or NULL */
    uint64_t start_ns;
    uint64_t lap_ns;
    uint64_t elapsed_ns;
} perf_p2p_pass_t;

static int perf_p2p_is_client(const perf_p2p_t *p2p)
{
    return p2p->peer == PERF_RANK_SERVER;
}

static unsigned perf_p2p_messages_per_iteration(const perf_p2p_t *p2p)
{
    return p2p->pingpong ? 2 : 1;
}

static void perf_p2p_on_posted(void *request, ucs_status_t status,
                               void *user_data)
{
    perf_p2p_t *p2p = user_data;

    perf_check_ucx(status, p2p->op->call);
    --p2p->posts_pending;
    ucp_request_free(request);
}

static void perf_p2p_post_and_describe(perf_p2p_t *p2p, size_t offset)
{
    /* Without a datatype, such a stream send of UCX 1.22 sends nothing */
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL |
                                                 UCP_OP_ATTR_FIELD_DATATYPE |
                                                 p2p->op_flags,
                                 .datatype = ucp_dt_make_contig(1)};
    ucs_status_ptr_t request  = p2p->op->post(p2p, offset, &param);

    perf_conn_complete_described(&p2p->conn, request, p2p->op->call,
                                 p2p->protocol);
    p2p->protocol = NULL;
}

static size_t perf_p2p_offset(const perf_p2p_t *p2p, size_t slot)
{
    return perf_buffer_offset(
            (p2p->source.length > 0) ? &p2p->source : &p2p->destination, slot);
}

static void perf_p2p_post(perf_p2p_t *p2p, size_t slot)
{
    size_t offset = perf_p2p_offset(p2p, slot);
    ucs_status_ptr_t request;

    if (ucs_unlikely(p2p->protocol != NULL)) {
        perf_p2p_post_and_describe(p2p, offset);
        return;
    }

    request = p2p->op->post(p2p, offset, &p2p->post_param);
    if (UCS_PTR_IS_PTR(request)) {
        ++p2p->posts_pending;
    } else {
        perf_check_ucx(UCS_PTR_STATUS(request), p2p->op->call);
    }
}

static void perf_p2p_receive(perf_p2p_t *p2p, size_t slot)
{
    ++p2p->receives_pending;
    if (p2p->op->receive != NULL) {
        p2p->op->receive(p2p, perf_p2p_offset(p2p, slot));
    }
}

/* Take a sample: the time per message since the previous one */
static void perf_p2p_lap(perf_p2p_pass_t *pass, uint64_t messages,
                         uint64_t done)
{
    uint64_t now = perf_time_ns();

    if (pass->samples != NULL) {
        perf_samples_add(pass->samples,
                         (double)(now - pass->lap_ns) / messages);
    }

    if (pass->phase != NULL) {
        perf_rank_progress(pass->phase, done, pass->count, now);
    }

    pass->lap_ns = now;
}

static void perf_p2p_ping(perf_p2p_t *p2p)
{
    PERF_CONN_WAIT(&p2p->conn, p2p->posts_pending == 0);
    perf_p2p_post(p2p, 0);

    /* Polling GPU memory for a put's arrival would cost more than the put */
    if (p2p->op->kind == PERF_P2P_PUT) {
        perf_conn_flush(&p2p->conn, p2p->peer);
        perf_conn_send_token(&p2p->conn, p2p->peer);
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

static void perf_p2p_pingpong(perf_p2p_t *p2p, perf_p2p_pass_t *pass)
{
    uint64_t i;

    for (i = 1; i <= pass->count; ++i) {
        if (perf_p2p_is_client(p2p)) {
            perf_p2p_ping(p2p);
            perf_p2p_await_ping(p2p);
            perf_p2p_lap(pass, 2, i);
        } else {
            perf_p2p_await_ping(p2p);
            perf_p2p_ping(p2p);
        }
    }

    PERF_CONN_WAIT(&p2p->conn, p2p->posts_pending == 0);
}

static void perf_p2p_one_way_client(perf_p2p_t *p2p, perf_p2p_pass_t *pass)
{
    int64_t window   = p2p->window;
    uint64_t sampled = 0;
    size_t slot      = 0;
    uint64_t i, done;

    for (i = 0; i < pass->count; ++i, ++slot) {
        PERF_CONN_WAIT(&p2p->conn, p2p->posts_pending < window);

        /* Once a window: at millions of messages a second, the clock shows */
        if (slot == p2p->window) {
            done = i - p2p->posts_pending;
            perf_p2p_lap(pass, done - sampled, done);
            sampled = done;
            slot    = 0;
        }

        perf_p2p_post(p2p, slot);
    }

    PERF_CONN_WAIT(&p2p->conn, p2p->posts_pending == 0);
    if (p2p->op->kind == PERF_P2P_TWO_SIDED) {
        perf_conn_recv_token(&p2p->conn);
    } else {
        perf_conn_flush(&p2p->conn, p2p->peer);
        perf_conn_send_token(&p2p->conn, p2p->peer);
    }

    perf_p2p_lap(pass, i - sampled, i);
}

static void perf_p2p_one_way_server(perf_p2p_t *p2p, uint64_t count)
{
    int64_t window = p2p->window;
    size_t slot    = 0;
    uint64_t i;

    if (p2p->op->kind != PERF_P2P_TWO_SIDED) {
        perf_conn_recv_token(&p2p->conn);
        return;
    }

    for (i = 0; i < count; ++i) {
        PERF_CONN_WAIT(&p2p->conn, p2p->receives_pending < window);
        perf_p2p_receive(p2p, slot);
        slot = (slot + 1 == p2p->window) ? 0 : (slot + 1);
    }

    PERF_CONN_WAIT(&p2p->conn, p2p->receives_pending == 0);
    perf_conn_send_token(&p2p->conn, p2p->peer);
}

static void perf_p2p_run_pass(perf_p2p_t *p2p, perf_p2p_pass_t *pass)
{
    /* The clock starts, and data moves, only once the server is ready */
    if (perf_p2p_is_client(p2p)) {
        perf_conn_recv_token(&p2p->conn);
    } else {
        perf_conn_send_token(&p2p->conn, p2p->peer);
    }

    pass->start_ns = pass->lap_ns = perf_time_ns();
    if (p2p->pingpong) {
        perf_p2p_pingpong(p2p, pass);
    } else if (perf_p2p_is_client(p2p)) {
        perf_p2p_one_way_client(p2p, pass);
    } else {
        perf_p2p_one_way_server(p2p, pass->count);
    }

    pass->elapsed_ns = pass->lap_ns - pass->start_ns;
}

/* Both sides get the client's time, so that they come to the same decisions */
static uint64_t perf_p2p_warm_up_pass(perf_p2p_t *p2p, uint64_t count)
{
    perf_p2p_pass_t pass = {.phase = "warm-up", .count = count};
    uint64_t elapsed[PERF_MAX_RANKS];

    perf_p2p_run_pass(p2p, &pass);
    perf_conn_gather_value(&p2p->conn, pass.elapsed_ns, elapsed);
    return elapsed[PERF_RANK_CLIENT];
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
    *warmup_p = (params->warmup == PERF_AUTO) ? p2p->window : params->warmup;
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

    if (params->iterations != PERF_AUTO) {
        return params->iterations;
    }

    windows = params->duration_ms * 1e6 / elapsed * count / p2p->window;
    return (windows + 1) * p2p->window;
}

/* Each round and each direction has a pattern of its own */
static uint64_t perf_p2p_seed(uint64_t round, unsigned source_rank)
{
    return (round * 2) + source_rank;
}

static void perf_p2p_fill(perf_p2p_t *p2p, uint64_t round)
{
    if (p2p->source.length > 0) {
        perf_buffer_fill(&p2p->source, perf_p2p_seed(round, perf_rank_index()));
    }

    if (p2p->destination.length > 0) {
        perf_buffer_poison(&p2p->destination, perf_p2p_seed(round, p2p->peer));
    }
}

/* Returns the number of messages that the two sides check together */
static uint64_t perf_p2p_check(perf_p2p_t *p2p, uint64_t round, uint64_t count)
{
    uint64_t slots = (count < p2p->window) ? count : p2p->window;

    if (p2p->destination.length > 0) {
        perf_buffer_verify(&p2p->destination, perf_p2p_seed(round, p2p->peer),
                           slots);
    }

    return slots * perf_p2p_messages_per_iteration(p2p);
}

/*
 * The timed pass shows only the last message in each slot. In these rounds no
 * slot is used twice, so that no message can cover up for a lost one.
 */
static uint64_t perf_p2p_verify(perf_p2p_t *p2p, uint64_t iterations)
{
    perf_p2p_pass_t pass = {.count = p2p->window};
    uint64_t checked     = perf_p2p_check(p2p, 0, iterations);
    uint64_t rounds      = PERF_P2P_VERIFY_MIN_ROUNDS;
    uint64_t round;

    while (!(p2p->params->flags & PERF_FLAG_BRIEF) &&
           (rounds < PERF_P2P_VERIFY_MAX_ROUNDS) &&
           (rounds * p2p->window < iterations) &&
           (rounds * p2p->window * p2p->params->size < PERF_P2P_VERIFY_BYTES)) {
        ++rounds;
    }

    for (round = 1; round <= rounds; ++round) {
        perf_p2p_fill(p2p, round);
        perf_p2p_run_pass(p2p, &pass);
        checked += perf_p2p_check(p2p, round, pass.count);
        if (perf_p2p_is_client(p2p)) {
            perf_rank_progress("verify round", round, rounds, perf_time_ns());
        }
    }

    return checked;
}

static void perf_p2p_report_speed(const perf_p2p_t *p2p,
                                  const perf_p2p_pass_t *pass,
                                  perf_record_t *record)
{
    perf_record_add_number(record, "window", p2p->window);
    perf_record_add_number(record, "iterations", pass->count);
    perf_samples_report_speed(
            pass->samples, pass->count * perf_p2p_messages_per_iteration(p2p),
            p2p->params->size, pass->elapsed_ns, record);
}

static void perf_p2p_report_transport(perf_p2p_t *p2p, uint64_t iterations,
                                      uint64_t own_rc_bytes,
                                      perf_record_t *record)
{
    char protocol[PERF_TEXT_MAX] = "";
    perf_p2p_pass_t pass         = {.count = 1};
    uint64_t rc_bytes[PERF_MAX_RANKS];

    /* One more message, outside the timing, that UCP is asked about */
    p2p->protocol = perf_p2p_is_client(p2p) ? protocol : NULL;
    perf_p2p_run_pass(p2p, &pass);
    p2p->protocol = NULL;
    if (p2p->op->kind == PERF_P2P_TWO_SIDED) {
        perf_probe_fragments(&p2p->conn,
                             perf_p2p_is_client(p2p) ? &p2p->source :
                                                       &p2p->destination,
                             p2p->op_flags, protocol);
    }

    perf_conn_gather_value(&p2p->conn, own_rc_bytes, rc_bytes);
    if (perf_p2p_is_client(p2p)) {
        perf_evidence_report_transport(
                protocol, rc_bytes[0] + rc_bytes[1],
                (double)iterations * perf_p2p_messages_per_iteration(p2p) *
                        p2p->params->size,
                record);
    }
}

void perf_p2p_run(const perf_case_t *params, perf_record_t *record)
{
    int verify           = params->flags & PERF_FLAG_VERIFY;
    perf_record_t before = {0}, after = {0};
    perf_samples_t samples;
    perf_p2p_pass_t timed = {.phase = "iteration", .samples = &samples};
    uint64_t checked      = 0;
    uint64_t warmup;
    perf_p2p_t p2p;

    perf_samples_init(&samples);
    perf_p2p_open(&p2p, params);
    p2p.post_param = (ucp_request_param_t){
            .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                            UCP_OP_ATTR_FIELD_USER_DATA | p2p.op_flags,
            .cb.send   = perf_p2p_on_posted,
            .user_data = &p2p};

    timed.count = perf_p2p_warm_up(&p2p, &warmup);
    if (verify) {
        perf_p2p_fill(&p2p, 0);
    }

    perf_evidence_read_counters(&before);
    perf_p2p_run_pass(&p2p, &timed);
    perf_evidence_read_counters(&after);

    /* Keep the server's checks off the GPU until the clock has stopped */
    perf_conn_barrier(&p2p.conn);
    if (verify) {
        checked = perf_p2p_verify(&p2p, timed.count);
    }

    if (perf_p2p_is_client(&p2p)) {
        perf_p2p_report_speed(&p2p, &timed, record);
        perf_allocator_report(&p2p.allocator, record);
        perf_record_add_number(record, "warmup", warmup);
        perf_record_add_number(record, "verified_messages", checked);
    }

    perf_p2p_report_transport(
            &p2p, timed.count,
            perf_evidence_report_counters(&before, &after, record), record);
    perf_p2p_close(&p2p);
    perf_samples_cleanup(&samples);
}
