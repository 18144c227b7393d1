/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* When a put arrives if its sender then leaves the worker alone */

#include "program.h"

#include <tools/perf/lib/util.h>
#include <tools/perf/rank/rank.h>
#include <tools/perf/rank/scope.h>

/* clang-format off */
static const perf_option_t perf_lone_put_pause = {
    .name = "pause", .field = "pause_ms", .type = PERF_VALUE_MSEC, .min = 1,
    .max = 60000, .defaults = "10ms", .help = "time without progress"};
/* clang-format on */

static void perf_lone_plan(perf_program_t *program)
{
    /* Counts the puts that arrived during their pause */
    program->state = perf_scope_alloc(1, sizeof(uint64_t));
}

/* A download takes a copy engine, so the sender keeps the compute engine */
static uint8_t perf_lone_read_last_byte(const perf_buffer_t *buffer,
                                        size_t slot)
{
    size_t offset = perf_buffer_offset(buffer, slot) + buffer->size - 1;

    PERF_CUDA(cuMemcpyDtoHAsync(buffer->staging, buffer->base + offset, 1,
                                buffer->stream));
    PERF_CUDA(cuStreamSynchronize(buffer->stream));
    return *(const uint8_t *)buffer->staging;
}

/* Returns the time at which the message had replaced the poison */
static uint64_t perf_lone_watch(perf_flow_t *flow, size_t slot)
{
    uint8_t poison = perf_lone_read_last_byte(flow->buffer, slot);

    perf_flow_meet(flow, 1);
    while (perf_lone_read_last_byte(flow->buffer, slot) == poison) {
        ucp_worker_progress(flow->conn->worker);
    }

    return perf_time_ns();
}

/* Returns the time of the put */
static uint64_t perf_lone_send(perf_flow_t *flow, size_t slot,
                               uint64_t pause_ns)
{
    uint64_t start_ns;

    perf_flow_meet(flow, 1);
    start_ns = perf_time_ns();
    perf_flow_post(flow, slot);
    perf_sleep_until(start_ns + pause_ns);
    perf_flow_finish(flow);
    return start_ns;
}

static void perf_lone_round(perf_program_t *program)
{
    uint64_t *arrived_in_pause = program->state;
    perf_flow_t *flow          = program->flows;
    uint64_t times[PERF_MAX_RANKS];
    uint64_t pause_ns = 0;
    uint64_t elapsed_ns;

    if (program->phase != PERF_PHASE_WARMUP) {
        pause_ns = perf_case_option(program->params, &perf_lone_put_pause) *
                   PERF_NSEC_PER_MSEC;
    }

    /* All slots at once: an upload would take the GPU from the sender */
    perf_program_fill(program);
    for (size_t slot = 0; slot < program->shape.num_slots; ++slot) {
        /* Processes of one machine share the clock */
        perf_conn_gather_value(flow->conn,
                               program->is_client ?
                                       perf_lone_send(flow, slot, pause_ns) :
                                       perf_lone_watch(flow, slot),
                               times);
        elapsed_ns = times[PERF_RANK_SERVER] - times[PERF_RANK_CLIENT];
        perf_program_sample(program, program->latency, elapsed_ns);
        *arrived_in_pause += (program->phase == PERF_PHASE_TIMED) &&
                             (elapsed_ns < pause_ns);
    }
}

static void perf_lone_report(perf_program_t *program, perf_record_t *record)
{
    const uint64_t *arrived_in_pause = program->state;

    perf_record_add_number(record, "arrived_in_pause", *arrived_in_pause);
}

static const perf_scenario_t perf_lone_put = {.op     = PERF_FLOW_PUT,
                                              .plan   = perf_lone_plan,
                                              .round  = perf_lone_round,
                                              .report = perf_lone_report};

/* clang-format off */
const perf_test_t perf_test_lone_put = {
    .name = "lone_put", .summary = "a put, and then no progress",
    .run = perf_program_run, .arg = &perf_lone_put, .num_ranks = 2,
    .is_local = 1, .size = 4 << 10, .window = 15, .iterations = 1, .warmup = 1,
    .options = {&perf_lone_put_pause},
    .columns = "size pause_ms samples arrived_in_pause latency_p50_us "
               "latency_max_us transport"};
/* clang-format on */
