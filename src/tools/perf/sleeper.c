/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* How soon a sleeper learns that the first of many queued copies is done */

#include "conn.h"
#include "flow.h"
#include "program.h"
#include "record.h"
#include "registry.h"
#include "samples.h"
#include "util.h"

/* clang-format off */
const perf_test_option_t perf_sleeper_copies = {
    "copies", 0, "copies", "queued puts", 1, 1000, "21", NULL};

const char *const perf_sleeper_fields[] = {
    "size", "copies", "latency_p50_us", "copy_p50_us", "wake_ratio",
    "transport", NULL};
/* clang-format on */

/* Polled, so that no wake-up hides in the yardstick */
static void perf_sleeper_time_one_copy(perf_program_t *program)
{
    perf_flow_t *flow = program->flows;
    uint64_t start_ns = perf_time_ns();

    perf_flow_post(flow, 0);
    while (flow->pending > 0) {
        ucp_worker_progress(flow->conn->worker);
    }

    perf_program_sample(program, &program->reference,
                        perf_time_ns() - start_ns);
    perf_flow_finish(flow);
}

static void perf_sleeper_time_wake_up(perf_program_t *program)
{
    uint64_t copies   = perf_program_option(program, &perf_sleeper_copies, 0);
    perf_flow_t *flow = program->flows;
    uint64_t start_ns = perf_time_ns();
    uint64_t i;

    for (i = 0; i < copies; ++i) {
        perf_flow_post(flow, 0);
    }

    PERF_CONN_WAIT(flow->conn, flow->pending < copies);
    perf_program_sample(program, &program->latency, perf_time_ns() - start_ns);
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
    perf_samples_report(&program->reference, "copy", record);
    perf_record_add_number(record, "wake_ratio",
                           perf_samples_median(&program->latency) /
                                   perf_samples_median(&program->reference));
}

const perf_scenario_t perf_sleeper = {.op     = PERF_FLOW_PUT,
                                      .rounds = 5,
                                      .round  = perf_sleeper_round,
                                      .report = perf_sleeper_report};
