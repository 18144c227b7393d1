/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Batches on every flow at once, with a thread for each worker */

#include "program.h"

#include <tools/perf/lib/util.h>
#include <tools/perf/rank/rank.h>
#include <tools/perf/rank/scope.h>

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

/* clang-format off */
static const perf_option_t perf_traffic_batches = {
    .name = "batches", .field = "batches", .min = 1, .max = 1000000,
    .defaults = "16", .help = "windows in a round"};

static const perf_option_t perf_source_offset = {
    .name = "source-offset", .field = "source_offset",
    .type = PERF_VALUE_BYTES, .max = PERF_BUFFER_GUARD - 1, .defaults = "1",
    .help = "past a 256-byte boundary"};

static const perf_option_t perf_destination_offset = {
    .name = "destination-offset", .field = "destination_offset",
    .type = PERF_VALUE_BYTES, .max = PERF_BUFFER_GUARD - 1, .defaults = "6",
    .help = "the same"};
/* clang-format on */

typedef struct {
    perf_flow_t *flows;
    size_t num_flows;
    uint64_t batches;
    CUcontext context;
    pthread_barrier_t *start;
    pthread_t thread;
    uint64_t start_ns;
    uint64_t end_ns;
} perf_traffic_worker_t;

static void perf_traffic_shift(perf_program_t *program)
{
    program->shape.source_shift      = perf_case_option(program->params,
                                                        &perf_source_offset);
    program->shape.destination_shift = perf_case_option(
            program->params, &perf_destination_offset);
}

/* Sizes from 1 byte to -s, with each order of magnitude equally likely */
static void perf_traffic_mix(perf_program_t *program)
{
    perf_flow_shape_t *shape = &program->shape;
    size_t *sizes = perf_scope_alloc(shape->num_slots, sizeof(*sizes));

    sizes[0] = shape->size;
    for (size_t slot = 1; slot < shape->num_slots; ++slot) {
        sizes[slot] = pow(shape->size, ldexp(perf_hash(slot) >> 32, -32));
    }

    shape->sizes = sizes;
}

static void *perf_traffic_work(void *arg)
{
    perf_traffic_worker_t *worker = arg;
    perf_flow_t *flows            = worker->flows;

    PERF_CUDA(cuCtxSetCurrent(worker->context));
    pthread_barrier_wait(worker->start);

    perf_flow_meet(flows, worker->num_flows);
    worker->start_ns = perf_time_ns();
    for (uint64_t batch = 0; batch < worker->batches; ++batch) {
        for (size_t i = 0; i < worker->num_flows; ++i) {
            perf_flow_post_slots(&flows[i], 0, flows[i].shape->num_slots);
        }

        for (size_t i = 0; i < worker->num_flows; ++i) {
            perf_flow_finish(&flows[i]);
        }
    }

    perf_flow_meet(flows, worker->num_flows);
    worker->end_ns = perf_time_ns();
    return NULL;
}

/* Returns the time from the first worker's start to the last one's end */
static uint64_t perf_traffic_run_workers(perf_program_t *program,
                                         uint64_t batches)
{
    size_t count                   = program->num_conns;
    perf_traffic_worker_t *workers = perf_alloc(count, sizeof(*workers));
    uint64_t start_ns = UINT64_MAX, end_ns = 0;
    perf_traffic_worker_t *worker;
    pthread_barrier_t start;

    /* The first worker comes last, and stays on this thread */
    PERF_PTHREAD(pthread_barrier_init(&start, NULL, count));
    for (size_t i = count; i-- > 0;) {
        worker            = &workers[i];
        worker->flows     = &program->flows[i * program->flows_per_conn];
        worker->num_flows = program->flows_per_conn;
        worker->batches   = batches;
        worker->start     = &start;
        PERF_CUDA(cuCtxGetCurrent(&worker->context));
        if (i > 0) {
            PERF_PTHREAD(pthread_create(&worker->thread, NULL,
                                        perf_traffic_work, worker));
        } else {
            perf_traffic_work(worker);
        }
    }

    for (worker = workers; worker < workers + count; ++worker) {
        if (worker != workers) {
            PERF_PTHREAD(pthread_join(worker->thread, NULL));
        }

        start_ns = (worker->start_ns < start_ns) ? worker->start_ns : start_ns;
        end_ns   = (worker->end_ns > end_ns) ? worker->end_ns : end_ns;
    }

    PERF_PTHREAD(pthread_barrier_destroy(&start));
    free(workers);
    return end_ns - start_ns;
}

static void perf_traffic_round(perf_program_t *program)
{
    /* Every flow has two ends */
    size_t num_flows = program->num_flows * perf_rank_count() / 2;
    uint64_t batches = perf_case_option(program->params, &perf_traffic_batches);
    uint64_t elapsed_ns[PERF_MAX_RANKS];
    double slowest_ns = 0;

    if (program->phase == PERF_PHASE_VERIFY) {
        batches = 1;
    }

    perf_conn_gather_value(program->conns,
                           perf_traffic_run_workers(program, batches),
                           elapsed_ns);
    for (unsigned rank = 0; rank < perf_rank_count(); ++rank) {
        slowest_ns = fmax(slowest_ns, elapsed_ns[rank]);
    }

    perf_program_sample(
            program, program->latency,
            slowest_ns / (num_flows * batches * program->shape.num_slots));
}

static const perf_scenario_t perf_one_way_traffic = {
        .plan = perf_traffic_shift, .round = perf_traffic_round};

static const perf_scenario_t perf_mutual_traffic = {
        .all_initiate = 1, .round = perf_traffic_round};

static const perf_scenario_t perf_mixed_traffic = {.plan  = perf_traffic_mix,
                                                   .round = perf_traffic_round};

/* clang-format off */
const perf_test_t perf_test_both_ways = {
    .name = "both_ways", .summary = "both directions at once",
    .run = perf_program_run, .arg = &perf_mutual_traffic, .num_ranks = 2,
    .size = 64 << 10, .window = 32, .iterations = 5, .warmup = 1,
    .options = {&perf_program_op, &perf_traffic_batches},
    .columns = "size op window latency_p50_us msg_rate bytes_per_sec "
               "transport"};

const perf_test_t perf_test_unaligned = {
    .name = "unaligned",
    .summary = "source and destination at different offsets",
    .run = perf_program_run, .arg = &perf_one_way_traffic, .num_ranks = 2,
    .size = 1 << 20, .window = 32, .iterations = 5, .warmup = 1,
    .options = {&perf_program_op, &perf_traffic_batches, &perf_source_offset,
        &perf_destination_offset},
    .columns = "size op source_offset destination_offset latency_p50_us "
               "bytes_per_sec transport"};

const perf_test_t perf_test_mixed_sizes = {
    .name = "mixed_sizes", .summary = "sizes from 1 byte to -s in one batch",
    .run = perf_program_run, .arg = &perf_mixed_traffic, .num_ranks = 2,
    .size = 4 << 20, .window = 64, .iterations = 5, .warmup = 1,
    .options = {&perf_program_op, &perf_traffic_batches},
    .columns = "size op window latency_p50_us msg_rate bytes_per_sec "
               "transport"};

const perf_test_t perf_test_threads = {
    .name = "threads", .summary = "threads with a worker each",
    .run = perf_program_run, .arg = &perf_one_way_traffic, .num_ranks = 2,
    .size = 64 << 10, .window = 32, .iterations = 5, .warmup = 1,
    .options = {&perf_program_op, &perf_traffic_batches, &perf_case_threads},
    .columns = "size op threads latency_p50_us msg_rate bytes_per_sec "
               "transport"};

const perf_test_t perf_test_all_to_all = {
    .name = "all_to_all", .summary = "8 processes, each to every other",
    .run = perf_program_run, .arg = &perf_mutual_traffic, .num_ranks = 8,
    .is_local = 1, .size = 64 << 10, .window = 16, .iterations = 5,
    .warmup = 1, .options = {&perf_program_op, &perf_traffic_batches},
    .columns = "size op window latency_p50_us msg_rate bytes_per_sec "
               "transport"};
/* clang-format on */
