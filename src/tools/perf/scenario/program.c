/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "program.h"

#include <tools/perf/lib/util.h>
#include <tools/perf/rank/evidence.h>
#include <tools/perf/rank/rank.h>
#include <tools/perf/rank/scope.h>

#include <sys/param.h>

static const char *const perf_program_op_words[PERF_FLOW_OP_LAST] = {
        "tag", "put", "get"};

/* clang-format off */
const perf_option_t perf_program_op = {
    .name = "op", .field = "op", .words = perf_program_op_words,
    .max = PERF_FLOW_OP_LAST - 1, .defaults = "tag"};
/* clang-format on */

void perf_program_sample(perf_program_t *program, perf_samples_t *samples,
                         double nsec)
{
    if (program->phase == PERF_PHASE_TIMED) {
        perf_samples_add(samples, nsec);
    }
}

/* Connect one worker, and open its flows */
static void perf_program_connect(perf_program_t *program, size_t worker,
                                 unsigned num_initiators)
{
    perf_flow_t *flows = &program->flows[worker * program->flows_per_conn];
    perf_conn_t *conn  = &program->conns[worker];
    int is_rma         = (program->shape.op != PERF_FLOW_TAG);
    unsigned self      = perf_rank_index();
    perf_flow_t *flow  = flows;

    if (worker > 0) {
        perf_conn_open_sibling(conn, program->conns);
    } else {
        perf_conn_open(conn, program->params, is_rma ? UCP_FEATURE_RMA : 0,
                       (program->num_conns > 1) ? UCS_THREAD_MODE_SERIALIZED :
                                                  UCS_THREAD_MODE_SINGLE);
    }

    for (unsigned from = 0; from < num_initiators; ++from) {
        for (unsigned to = 0; to < perf_rank_count(); ++to) {
            if ((from == self) == (to == self)) {
                continue;
            }

            flow->shape        = &program->shape;
            flow->conn         = conn;
            flow->is_initiator = (from == self);
            flow->peer         = flow->is_initiator ? to : from;
            flow->id = (((worker * PERF_MAX_RANKS) + from) * PERF_MAX_RANKS) +
                       to;
            perf_flow_open(flow++);
        }
    }

    for (unsigned from = 0; is_rma && (from < num_initiators); ++from) {
        perf_flow_share_keys(flows, program->flows_per_conn, from);
    }
}

static void perf_program_open(perf_program_t *program, int all_initiate)
{
    program->num_conns = MAX(
            perf_case_option(program->params, &perf_case_threads), 1);
    program->flows_per_conn = all_initiate ? (2 * (perf_rank_count() - 1)) : 1;
    program->num_flows      = program->num_conns * program->flows_per_conn;
    program->latency        = perf_samples_create(1);
    program->conns = perf_scope_alloc(program->num_conns, sizeof(perf_conn_t));
    program->flows = perf_scope_alloc(program->num_flows, sizeof(perf_flow_t));
    for (size_t i = 0; i < program->num_conns; ++i) {
        perf_program_connect(program, i, all_initiate ? perf_rank_count() : 1);
    }

    perf_conn_barrier(program->conns);
}

void perf_program_fill(perf_program_t *program)
{
    ++program->pattern;
    for (size_t i = 0; i < program->num_flows; ++i) {
        perf_flow_fill(&program->flows[i], program->pattern);
    }

    perf_conn_barrier(program->conns);
}

static uint64_t perf_program_check(const perf_program_t *program)
{
    uint64_t checked = 0;

    for (size_t i = 0; i < program->num_flows; ++i) {
        checked += perf_flow_verify(&program->flows[i], program->pattern);
    }

    return checked;
}

static void perf_program_play(perf_program_t *program, perf_phase_t phase,
                              uint64_t rounds)
{
    static const char *const names[] = {"warm-up", "round", "verify round"};
    const perf_scenario_t *scenario  = program->params->test->arg;

    program->phase = phase;
    for (uint64_t i = 0; i < program->num_flows; ++i) {
        program->flows[i].messages = program->flows[i].bytes = 0;
    }

    for (uint64_t i = 1; i <= rounds; ++i) {
        scenario->round(program);
        perf_rank_progress(names[phase], i, rounds, perf_time_ns());
    }

    /* Keep a rank's checks off the GPU until every clock has stopped */
    perf_conn_barrier(program->conns);
}

/* The timed rounds may reuse a slot, which would hide a lost message */
static uint64_t perf_program_verify(perf_program_t *program)
{
    uint64_t checked = perf_program_check(program);

    perf_program_fill(program);
    perf_program_play(program, PERF_PHASE_VERIFY, 1);
    return perf_conn_sum(program->conns, checked + perf_program_check(program));
}

static void perf_program_report(const perf_program_t *program,
                                uint64_t messages, uint64_t bytes,
                                perf_record_t *record)
{
    double rate = 1e9 / perf_samples_median(program->latency);

    perf_record_add_number(record, "window", program->shape.num_slots);
    perf_record_add_number(record, "iterations", program->rounds);
    perf_record_add_number(record, "messages", messages);
    perf_record_add_number(record, "samples", program->latency->seen);
    perf_record_add_number(record, "msg_rate", rate);
    perf_record_add_number(record, "bytes_per_sec", rate * bytes / messages);
    perf_samples_report(program->latency, "latency", record);
}

void perf_program_run(const perf_case_t *params, perf_record_t *record)
{
    const perf_scenario_t *scenario = params->test->arg;
    int verify                      = params->flags & PERF_FLAG_VERIFY;
    uint64_t warmup                 = PERF_CASE_COUNT(params, warmup);
    perf_program_t program          = {.params = params};
    uint64_t messages = 0, bytes = 0, verified;
    perf_conn_t *conn;

    program.is_client       = (perf_rank_index() == PERF_RANK_CLIENT);
    program.rounds          = PERF_CASE_COUNT(params, iterations);
    program.shape.op        = scenario->op;
    program.shape.size      = params->size;
    program.shape.num_slots = (params->test->window == 0) ?
                                      1 :
                                      PERF_CASE_COUNT(params, window);
    if (perf_case_has_option(params, &perf_program_op)) {
        program.shape.op = perf_case_option(params, &perf_program_op);
    }

    if (scenario->plan != NULL) {
        scenario->plan(&program);
    }

    perf_program_open(&program, scenario->all_initiate);
    conn                    = program.conns;
    program.flows->protocol = program.is_client ? conn->protocol : NULL;
    perf_program_play(&program, PERF_PHASE_WARMUP, warmup);
    if (verify) {
        perf_program_fill(&program);
    }

    perf_evidence_read_counters(&conn->before);
    perf_program_play(&program, PERF_PHASE_TIMED, program.rounds);
    perf_evidence_read_counters(&conn->after);
    for (size_t i = 0; i < program.num_flows; ++i) {
        messages += program.flows[i].messages;
        bytes += program.flows[i].bytes;
    }

    messages = perf_conn_sum(conn, messages);
    bytes    = perf_conn_sum(conn, bytes);
    verified = verify ? perf_program_verify(&program) : 0;
    if (program.is_client) {
        perf_program_report(&program, messages, bytes, record);
        perf_record_add_number(record, "verified_messages", verified);
        if (scenario->report != NULL) {
            scenario->report(&program, record);
        }

        perf_record_add_number(record, "warmup", warmup);
    }

    perf_conn_report_transport(conn, bytes, record);

    /* The first one owns the context */
    for (size_t i = program.num_conns; i-- > 0;) {
        perf_conn_close(&program.conns[i]);
    }
}
