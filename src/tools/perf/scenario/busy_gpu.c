/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Copies while a kernel runs: the peer's, or one that leaves no SM free */

#include "program.h"

#include <tools/perf/lib/util.h>
#include <tools/perf/rank/scope.h>

/* Time for a launched kernel to take its place on the GPU */
#define PERF_BUSY_SETTLE_NS PERF_NSEC_PER_MSEC

/* clang-format off */
static const perf_option_t perf_peer_kernel_length = {
    .name = "peer-kernel", .field = "kernel_ms", .type = PERF_VALUE_MSEC,
    .min = 2, .max = 60000, .defaults = "200ms", .help = "its length"};

static const perf_option_t perf_full_gpu_length = {
    .name = "full-kernel", .field = "kernel_ms", .type = PERF_VALUE_MSEC,
    .min = 2, .max = 60000, .defaults = "20ms", .help = "its length"};
/* clang-format on */

typedef struct {
    int on_copier; /* Which side runs the kernel */
    unsigned num_blocks;
    uint64_t length_ms;
    size_t batch; /* Messages that are posted and timed together */
} perf_busy_t;

static void perf_busy_plan(perf_program_t *program)
{
    program->state = perf_scope_kernels();
}

/* In a tag rendezvous it is the receiver that copies */
static int perf_busy_is_copier(const perf_program_t *program)
{
    return program->is_client != (program->shape.op == PERF_FLOW_TAG);
}

/* Returns the time until the data is known to be at its destination */
static uint64_t perf_busy_deliver(perf_flow_t *flow, size_t first, size_t count)
{
    uint64_t start_ns = perf_time_ns();

    perf_flow_post_slots(flow, first, count);
    perf_flow_finish(flow);

    /* An eager send completes before its data has arrived */
    if ((flow->shape->op == PERF_FLOW_TAG) && flow->is_initiator) {
        perf_conn_recv_token(flow->conn);
    } else if (flow->shape->op == PERF_FLOW_TAG) {
        perf_conn_send_token(flow->conn, flow->peer);
    }

    return perf_time_ns() - start_ns;
}

static void perf_busy_round(perf_program_t *program, const perf_busy_t *busy)
{
    perf_flow_t *flow = program->flows;
    CUstream stream   = flow->buffer->stream;
    uint64_t kernel_end_ns, elapsed_ns;
    int is_beside;

    /* The launch follows the second meeting, so the kernel lasts until then */
    perf_flow_meet(flow, 1);
    kernel_end_ns = perf_time_ns() + (busy->length_ms * PERF_NSEC_PER_MSEC);
    perf_flow_meet(flow, 1);

    /* The warm-up has none, as mapping and loading may wait for a kernel */
    if ((program->phase != PERF_PHASE_WARMUP) &&
        (busy->on_copier == perf_busy_is_copier(program))) {
        PERF_CUDA(test_kernels_spin(program->state,
                                    busy->length_ms * PERF_NSEC_PER_MSEC,
                                    busy->num_blocks, stream));
        perf_sleep_until(perf_time_ns() + PERF_BUSY_SETTLE_NS);
    }

    perf_flow_meet(flow, 1);
    for (size_t slot = 0; slot < program->shape.num_slots;
         slot += busy->batch) {
        is_beside  = (slot == 0) || (perf_time_ns() < kernel_end_ns);
        elapsed_ns = perf_busy_deliver(flow, slot, busy->batch);
        if (is_beside) {
            perf_program_sample(program, program->latency,
                                (double)elapsed_ns / busy->batch);
        }
    }

    perf_flow_meet(flow, 1);
    PERF_CUDA(cuStreamSynchronize(stream));
}

static void perf_peer_kernel_round(perf_program_t *program)
{
    const perf_busy_t busy = {
            .num_blocks = 1,
            .length_ms  = perf_case_option(program->params,
                                           &perf_peer_kernel_length),
            .batch      = 1};

    perf_busy_round(program, &busy);
}

static void perf_full_gpu_round(perf_program_t *program)
{
    const test_kernels_t *kernels = program->state;
    const perf_busy_t busy        = {.on_copier  = 1,
                                     .num_blocks = kernels->blocks_to_fill_gpu,
                                     .length_ms  = perf_case_option(
                                              program->params, &perf_full_gpu_length),
                                     .batch = program->shape.num_slots};

    perf_busy_round(program, &busy);
}

static const perf_scenario_t perf_peer_kernel = {
        .plan = perf_busy_plan, .round = perf_peer_kernel_round};

static const perf_scenario_t perf_full_gpu = {.plan  = perf_busy_plan,
                                              .round = perf_full_gpu_round};

/* clang-format off */
const perf_test_t perf_test_peer_kernel = {
    .name = "peer_kernel",
    .summary = "messages while the side that does not copy computes",
    .run = perf_program_run, .arg = &perf_peer_kernel, .num_ranks = 2,
    .size = 4 << 10, .window = 64, .iterations = 1, .warmup = 1,
    .options = {&perf_program_op, &perf_peer_kernel_length},
    .columns = "size op window kernel_ms samples latency_p50_us "
               "latency_max_us transport"};

const perf_test_t perf_test_full_gpu = {
    .name = "full_gpu",
    .summary = "copies beside a kernel that fills every SM",
    .run = perf_program_run, .arg = &perf_full_gpu, .num_ranks = 2,
    .size = 64 << 10, .window = 32, .iterations = 5, .warmup = 1,
    .options = {&perf_program_op, &perf_full_gpu_length},
    .columns = "size op window kernel_ms samples latency_p50_us "
               "latency_max_us transport"};
/* clang-format on */
