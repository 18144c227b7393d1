/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The host time of one send call, plain and stream-aware, in five states */

#include "pair.h"

#include <tools/perf/lib/util.h>
#include <tools/perf/rank/evidence.h>
#include <tools/perf/rank/rank.h>
#include <tools/perf/rank/samples.h>
#include <tools/perf/rank/scope.h>

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

/* The kernel's length doubles whenever it ends before the call has returned */
#define PERF_CALL_KERNEL_NS     200000
#define PERF_CALL_MAX_KERNEL_NS PERF_NSEC_PER_SEC

typedef enum {
    PERF_CALL_IDLE_SYNCED,     /* No kernel since cuCtxSynchronize() */
    PERF_CALL_IDLE_PER_THREAD, /* The same on a default stream */
    PERF_CALL_IDLE_LAUNCHED,   /* One has run, which makes queries dearer */
    PERF_CALL_BUSY,
    PERF_CALL_BUSY_PROGRESS, /* And a thread polls for another stream's send */
    PERF_CALL_STATE_LAST
} perf_call_state_t;

typedef enum {
    PERF_CALL_PLAIN,
    PERF_CALL_AWARE,
    PERF_CALL_STREAM_SYNC, /* No send; timed only on an idle stream */
    PERF_CALL_KIND_LAST
} perf_call_kind_t;

enum {
    PERF_CALL_TIMED_SLOT,
    PERF_CALL_OTHER_SLOT,
    PERF_CALL_SLOTS
};

static const char *const perf_call_states[PERF_CALL_STATE_LAST] = {
        "idle_synced", "idle_per_thread", "idle_launched", "busy",
        "busy_progress"};
static const char *const perf_call_kinds[PERF_CALL_KIND_LAST] = {
        "plain", "aware", "stream_sync"};

typedef struct {
    perf_pair_t pair;
    CUstream streams[PERF_CALL_SLOTS];
    perf_call_state_t state;
    uint64_t kernel_ns;
    uint64_t messages;
    atomic_int stop_progress;
} perf_call_t;

static void *perf_call_progress_thread(void *arg)
{
    perf_call_t *call = arg;

    while (!call->stop_progress) {
        ucp_ext_worker_progress(call->pair.conn.ext);
    }

    return NULL;
}

static CUstream perf_call_stream(const perf_call_t *call, size_t slot)
{
    return (call->state == PERF_CALL_IDLE_PER_THREAD) ? CU_STREAM_PER_THREAD :
                                                        call->streams[slot];
}

static void *perf_call_send(perf_call_t *call, size_t slot, perf_sync_t sync)
{
    static const ucp_request_param_t param = {0};

    ++call->messages;
    return perf_pair_send(&call->pair, slot, sync, perf_call_stream(call, slot),
                          &param);
}

static void perf_call_complete(perf_call_t *call, perf_sync_t sync,
                               void *request)
{
    /* Progress is then the other thread's job alone */
    while ((call->state == PERF_CALL_BUSY_PROGRESS) && (request != NULL) &&
           (((sync == PERF_SYNC_AWARE) ?
                     ucp_ext_request_check_status(request) :
                     ucp_request_check_status(request)) == UCS_INPROGRESS)) {
        sched_yield();
    }

    perf_pair_complete(&call->pair, sync, request);
}

/* Returns the other stream's request, or NULL */
static void *perf_call_enter_state(perf_call_t *call)
{
    const test_kernels_t *kernels = call->pair.kernels;
    CUstream stream               = call->streams[PERF_CALL_TIMED_SLOT];
    void *other                   = NULL;

    if (call->state < PERF_CALL_IDLE_LAUNCHED) {
        PERF_CUDA(cuCtxSynchronize());
        return NULL;
    }

    if (call->state == PERF_CALL_IDLE_LAUNCHED) {
        PERF_CUDA(test_kernels_spin(kernels, 0, 1, stream));
        PERF_CUDA(cuStreamSynchronize(stream));
        return NULL;
    }

    /* With nothing waiting, the progress thread would stay out of the driver */
    if (call->state == PERF_CALL_BUSY_PROGRESS) {
        PERF_CUDA(test_kernels_spin(kernels, call->kernel_ns, 1,
                                    call->streams[PERF_CALL_OTHER_SLOT]));
        other = perf_call_send(call, PERF_CALL_OTHER_SLOT, PERF_SYNC_AWARE);
    }

    PERF_CUDA(test_kernels_spin(kernels, call->kernel_ns, 1, stream));
    return other;
}

/* Returns 0 if the kernel did not outlast the call */
static int perf_call_try(perf_call_t *call, perf_call_kind_t kind,
                         uint64_t *elapsed_ns_p)
{
    perf_sync_t sync  = (kind == PERF_CALL_AWARE) ? PERF_SYNC_AWARE :
                                                    PERF_SYNC_STREAM;
    CUstream stream   = perf_call_stream(call, PERF_CALL_TIMED_SLOT);
    void *other       = perf_call_enter_state(call);
    void *request     = NULL;
    uint64_t start_ns = perf_time_ns();
    int valid         = 1;

    if (kind == PERF_CALL_STREAM_SYNC) {
        PERF_CUDA(cuStreamSynchronize(stream));
    } else {
        request = perf_call_send(call, PERF_CALL_TIMED_SLOT, sync);
    }

    *elapsed_ns_p = perf_time_ns() - start_ns;
    if (call->state >= PERF_CALL_BUSY) {
        valid = perf_stream_is_busy(stream);
        PERF_CUDA(cuStreamSynchronize(stream));
    }

    perf_call_complete(call, sync, request);
    perf_call_complete(call, PERF_SYNC_AWARE, other);
    return valid;
}

static uint64_t perf_call_measure(perf_call_t *call, perf_call_kind_t kind)
{
    uint64_t elapsed_ns;

    for (call->kernel_ns = PERF_CALL_KERNEL_NS;
         !perf_call_try(call, kind, &elapsed_ns); call->kernel_ns *= 2) {
        if (call->kernel_ns > PERF_CALL_MAX_KERNEL_NS) {
            perf_fatal("the %s send call waits for the running kernel",
                       perf_call_kinds[kind]);
        }
    }

    return elapsed_ns;
}

static void perf_call_add_field(const perf_call_t *call, const char *name,
                                const char *unit, double value,
                                perf_record_t *record)
{
    char field[PERF_NAME_MAX];

    snprintf(field, sizeof(field), "%s_%s%s", perf_call_states[call->state],
             name, unit);
    perf_record_add_number(record, field, value);
}

static void perf_call_run_state(perf_call_t *call, const perf_case_t *params,
                                perf_record_t *record)
{
    unsigned num_kinds      = (call->state >= PERF_CALL_BUSY) ?
                                      PERF_CALL_STREAM_SYNC :
                                      PERF_CALL_KIND_LAST;
    uint64_t warmup         = PERF_CASE_COUNT(params, warmup);
    perf_samples_t *samples = perf_samples_create(num_kinds);
    double medians[PERF_CALL_KIND_LAST];
    uint64_t start_ns, i;
    unsigned kind;

    for (kind = 0; kind < num_kinds; ++kind) {
        for (i = 0; i < warmup; ++i) {
            perf_call_measure(call, kind);
            perf_rank_progress("warm-up", i, warmup, perf_time_ns());
        }
    }

    start_ns = perf_time_ns();
    i        = 0;
    do {
        /* The calls take turns, also at going first */
        for (unsigned turn = 0; turn < num_kinds; ++turn) {
            kind = (i + turn) % num_kinds;
            perf_samples_add(&samples[kind], perf_call_measure(call, kind));
        }

        ++i;
        perf_rank_progress("state", call->state + 1, PERF_CALL_STATE_LAST,
                           perf_time_ns());
    } while (!perf_case_is_over(params, i, perf_time_ns() - start_ns));

    for (kind = 0; kind < num_kinds; ++kind) {
        medians[kind] = perf_samples_median(&samples[kind]) / 1e3;
        perf_call_add_field(call, perf_call_kinds[kind], "_us", medians[kind],
                            record);
    }

    perf_call_add_field(call, "added", "_us",
                        medians[PERF_CALL_AWARE] - medians[PERF_CALL_PLAIN],
                        record);
    perf_call_add_field(call, "iterations", "", i, record);
}

static void perf_call_run_client(perf_call_t *call, const perf_case_t *params,
                                 perf_record_t *record)
{
    pthread_t thread;

    for (size_t slot = 0; slot < PERF_CALL_SLOTS; ++slot) {
        call->streams[slot] = perf_scope_stream();
    }

    perf_conn_recv_token(&call->pair.conn);
    for (call->state = 0; call->state < PERF_CALL_BUSY_PROGRESS;
         ++call->state) {
        perf_call_run_state(call, params, record);
    }

    PERF_PTHREAD(
            pthread_create(&thread, NULL, perf_call_progress_thread, call));
    perf_call_run_state(call, params, record);
    call->stop_progress = 1;
    PERF_PTHREAD(pthread_join(thread, NULL));
    perf_pair_end_pass(&call->pair);

    perf_record_add_number(
            record, "msg_rate",
            1e6 / perf_record_number(record, "idle_launched_aware_us"));

    /* No kernel writes these messages, so there is nothing to check */
    perf_record_add_number(record, "verified_messages", 0);
}

static void perf_send_call_run(const perf_case_t *params, perf_record_t *record)
{
    perf_call_t call = {0};

    perf_pair_open(&call.pair, params, PERF_CALL_SLOTS, UCS_THREAD_MODE_MULTI);
    perf_evidence_read_counters(&call.pair.conn.before);
    if (call.pair.conn.is_client) {
        perf_call_run_client(&call, params, record);
    } else {
        perf_pair_receive_pass(&call.pair, 0);
    }

    perf_pair_report_transport(&call.pair, call.messages, record);
    perf_conn_close(&call.pair.conn);
}

/* clang-format off */
const perf_test_t perf_test_send_call = {
    .name = "send_call",
    .summary = "host time of a stream-aware and of a plain send call",
    .run = perf_send_call_run, .num_ranks = 2, .size = 64 << 10, .warmup = 8,
    .columns = "size transport idle_synced_plain_us idle_synced_aware_us "
               "idle_synced_added_us idle_synced_stream_sync_us "
               "idle_per_thread_plain_us idle_per_thread_aware_us "
               "idle_per_thread_added_us idle_per_thread_stream_sync_us "
               "idle_launched_plain_us idle_launched_aware_us "
               "idle_launched_added_us idle_launched_stream_sync_us "
               "busy_plain_us busy_aware_us busy_progress_plain_us "
               "busy_progress_aware_us"};
/* clang-format on */
