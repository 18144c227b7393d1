/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* How soon a sleeper learns that the first of many queued copies is done */

#include "program.h"

#include <tools/perf/lib/util.h>

/* clang-format off */
static const perf_option_t perf_sleeper_copies = {
    .name = "copies", .field = "copies", .min = 1, .max = 1000,
    .defaults = "21", .help = "queued puts, all of one buffer"};
/* clang-format on */

static void perf_sleeper_plan(perf_program_t *program)
{
    /* The times of one copy alone */
    program->state = perf_samples_create(1);
}

/* Polled, so that no wake-up hides in the yardstick */
static void perf_sleeper_time_one_copy(perf_program_t *program)
{
    perf_flow_t *flow = program->flows;
    uint64_t start_ns = perf_time_ns();

    perf_flow_post(flow, 0);
    while (flow->pending > 0) {
        ucp_worker_progress(flow->conn->worker);
    }

    perf_program_sample(program, program->state, perf_time_ns() - start_ns);
    perf_flow_finish(flow);
}

static void perf_sleeper_time_wake_up(perf_program_t *program)
{
    uint64_t copies   = perf_case_option(program->params, &perf_sleeper_copies);
    perf_flow_t *flow = program->flows;
    uint64_t start_ns = perf_time_ns();

    for (uint64_t i = 0; i < copies; ++i) {
        perf_flow_post(flow, 0);
    }

    PERF_CONN_WAIT(flow->conn, flow->pending < copies);
    perf_program_sample(program, program->latency, perf_time_ns() - start_ns);
    perf_flow_finish(flow);
}

static void perf_sleeper_round(perf_program_t *program)
{
    perf_flow_meet(program->flows, 1);
    if (program->is_client) {
        perf_sleeper_time_wake_up(program);
        perf_sleeper_time_one_copy(program);
    }

    perf_flow_meet(program->flows, 1);
}

static void perf_sleeper_report(perf_program_t *program, perf_record_t *record)
{
    perf_samples_report(program->state, "copy", record);
    perf_record_add_number(record, "wake_ratio",
                           perf_samples_median(program->latency) /
                                   perf_samples_median(program->state));
}

static const perf_scenario_t perf_sleeper = {.op     = PERF_FLOW_PUT,
                                             .plan   = perf_sleeper_plan,
                                             .round  = perf_sleeper_round,
                                             .report = perf_sleeper_report};

/* clang-format off */
const perf_test_t perf_test_sleeper = {
    .name = "sleeper",
    .summary = "sleep until the first of many queued puts has ended",
    .run = perf_program_run, .arg = &perf_sleeper, .num_ranks = 2,
    .flags = PERF_FLAG_SLEEP | PERF_FLAG_WAKEUP, .size = 1 << 30,
    .iterations = 5, .warmup = 1, .options = {&perf_sleeper_copies},
    .columns = "size copies latency_p50_us copy_p50_us wake_ratio transport"};
/* clang-format on */
