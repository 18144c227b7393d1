/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Scattered blocks of a paged cache, posted as NIXL does, and one flush */

#include "program.h"

#include <tools/perf/lib/util.h>
#include <tools/perf/rank/scope.h>

/* Without -n, a small batch is repeated to time about so many blocks */
#define PERF_PAGED_TIMED_BLOCKS 50000

/* Without -w, a longer batch is not warmed up whole: stock takes seconds */
#define PERF_PAGED_WARMUP_BLOCKS 100000

/* clang-format off */
static const perf_option_t perf_paged_blocks = {
    .name = "blocks", .field = "blocks", .min = 1, .max = 10000000,
    .defaults = "10000,100000,1000000", .help = "before the flush"};
/* clang-format on */

static void perf_paged_plan(perf_program_t *program)
{
    uint64_t blocks = perf_case_option(program->params, &perf_paged_blocks);
    uint64_t enough = (PERF_PAGED_TIMED_BLOCKS + blocks - 1) / blocks;
    uint32_t *order;
    size_t other;

    if ((program->params->iterations == PERF_AUTO) &&
        (enough < program->rounds)) {
        program->rounds = enough;
    }

    if (blocks < program->shape.num_slots) {
        program->shape.num_slots = blocks;
    }

    /* A shuffle, and the same one in every run */
    order = perf_scope_alloc(program->shape.num_slots, sizeof(*order));
    for (size_t i = 0; i < program->shape.num_slots; ++i) {
        other        = perf_hash(i) % (i + 1);
        order[i]     = order[other];
        order[other] = i;
    }

    program->state = order;
}

static uint64_t perf_paged_batch_length(const perf_program_t *program)
{
    uint64_t blocks  = perf_case_option(program->params, &perf_paged_blocks);
    int short_warmup = (program->phase == PERF_PHASE_WARMUP) &&
                       (program->params->warmup == PERF_AUTO) &&
                       (blocks > PERF_PAGED_WARMUP_BLOCKS);

    return (short_warmup || (program->phase == PERF_PHASE_VERIFY)) ?
                   program->shape.num_slots :
                   blocks;
}

static void perf_paged_round(perf_program_t *program)
{
    const uint32_t *order = program->state;
    uint64_t blocks       = perf_paged_batch_length(program);
    perf_flow_t *flow     = program->flows;
    size_t next           = 0;
    uint64_t start_ns;

    perf_flow_meet(flow, 1);
    if (program->is_client) {
        start_ns = perf_time_ns();
        for (uint64_t i = 0; i < blocks; ++i) {
            perf_flow_post(flow, order[next]);
            next = (next + 1 == program->shape.num_slots) ? 0 : (next + 1);
        }

        perf_flow_finish(flow);
        perf_program_sample(program, program->latency,
                            (double)(perf_time_ns() - start_ns) / blocks);
    }

    perf_flow_meet(flow, 1);
}

static const perf_scenario_t perf_paged_put = {.op    = PERF_FLOW_PUT,
                                               .plan  = perf_paged_plan,
                                               .round = perf_paged_round};

static const perf_scenario_t perf_paged_get = {.op    = PERF_FLOW_GET,
                                               .plan  = perf_paged_plan,
                                               .round = perf_paged_round};

/* clang-format off */
const perf_test_t perf_test_paged_put = {
    .name = "paged_put", .summary = "put scattered blocks, then flush",
    .run = perf_program_run, .arg = &perf_paged_put, .num_ranks = 2,
    .flags = PERF_FLAG_PEER_ERRORS, .size = 32 << 10, .window = 32768,
    .iterations = 5, .warmup = 1, .options = {&perf_paged_blocks},
    .columns = "size blocks latency_p50_us msg_rate bytes_per_sec transport"};

const perf_test_t perf_test_paged_get = {
    .name = "paged_get", .summary = "get scattered blocks, then flush",
    .run = perf_program_run, .arg = &perf_paged_get, .num_ranks = 2,
    .flags = PERF_FLAG_PEER_ERRORS, .size = 32 << 10, .window = 32768,
    .iterations = 5, .warmup = 1, .options = {&perf_paged_blocks},
    .columns = "size blocks latency_p50_us msg_rate bytes_per_sec transport"};
/* clang-format on */
