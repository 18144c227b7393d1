/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * What a send costs when many wait for their streams. The messages are in host
 * memory, as the cost of a GPU copy would hide that of the waiting.
 */

#include "pair.h"

#include <tools/perf/lib/util.h>
#include <tools/perf/rank/rank.h>
#include <tools/perf/rank/samples.h>
#include <tools/perf/rank/scope.h>

#define PERF_WAITING_PROGRESS_CALLS 1024
#define PERF_WAITING_MAX_BYTES      (UINT64_C(1) << 30)

/* The kernels' length doubles until they outlast the measurement */
#define PERF_WAITING_HOLD_NS     (PERF_NSEC_PER_SEC / 16)
#define PERF_WAITING_MAX_HOLD_NS (4 * PERF_NSEC_PER_SEC)

enum {
    PERF_WAITING_POST,
    PERF_WAITING_DRAIN,
    PERF_WAITING_EMPTY_PROGRESS,
    PERF_WAITING_IDLE_PROGRESS,
    PERF_WAITING_LAST
};

/* clang-format off */
static const char *const perf_waiting_names[PERF_WAITING_LAST] = {
    "post", "drain", "empty_progress", "idle_progress"};

static const perf_option_t perf_waiting_streams = {
    .name = "busy-streams", .field = "busy_streams", .min = 1, .max = 128,
    .defaults = "64", .help = "streams that they wait for"};

static const perf_option_t perf_waiting_operations = {
    .name = "operations", .field = "operations", .min = 1, .max = 1000000,
    .defaults = "1000,10000", .help = "sends that wait"};
/* clang-format on */

typedef struct {
    perf_conn_t conn;
    const test_kernels_t *kernels; /* The client's */
    size_t size;
    size_t num_streams;
    size_t num_operations;
    CUstream *streams;
    uint8_t *data;
    void **requests;
    uint32_t round;
    uint64_t hold_ns;
    size_t completed;
    uint64_t verified;
} perf_waiting_t;

static void perf_waiting_on_sent(void *request, ucs_status_t status,
                                 void *user_data)
{
    perf_waiting_t *waiting = user_data;

    perf_check_ucx(status, "ucp_ext_tag_send_nbx");
    ++waiting->completed;
    ucp_ext_request_free(request);
}

static void perf_waiting_post(perf_waiting_t *waiting)
{
    const ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                            UCP_OP_ATTR_FIELD_USER_DATA,
            .cb.send   = perf_waiting_on_sent,
            .user_data = waiting};
    perf_conn_t *conn = &waiting->conn;
    size_t stream     = 0;
    ucs_status_ptr_t request;

    for (size_t i = 0; i < waiting->num_operations; ++i) {
        request = ucp_ext_tag_send_nbx(conn->ext, conn->eps[PERF_RANK_SERVER],
                                       waiting->data + (i * waiting->size),
                                       waiting->size, i,
                                       waiting->streams[stream], &param);
        stream  = (stream + 1 == waiting->num_streams) ? 0 : (stream + 1);
        waiting->completed += !perf_check_request(request,
                                                  "ucp_ext_tag_send_nbx");
    }
}

/* On a busy machine it makes fewer calls, so as not to outlast the kernels. The
 * count doubles between two looks at the clock, which then costs nothing. */
static double perf_waiting_time_progress(perf_waiting_t *waiting)
{
    const uint64_t start_ns = perf_time_ns();
    uint64_t elapsed_ns     = 0;
    unsigned count          = 0;

    for (unsigned end = 1; (end <= PERF_WAITING_PROGRESS_CALLS) &&
                           (elapsed_ns < PERF_WAITING_HOLD_NS / 4);
         end *= 2) {
        for (; count < end; ++count) {
            ucp_ext_worker_progress(waiting->conn.ext);
        }
        elapsed_ns = perf_time_ns() - start_ns;
    }

    return (double)elapsed_ns / count;
}

/* Returns whether every send was still waiting when the progress was timed */
static int perf_waiting_send_round(perf_waiting_t *waiting,
                                   double times_ns[PERF_WAITING_LAST])
{
    uint64_t start_ns;
    int all_waited;

    perf_pattern_fill(waiting->data, waiting->num_operations * waiting->size,
                      waiting->round);
    waiting->completed = 0;
    perf_conn_recv_token(&waiting->conn);
    times_ns[PERF_WAITING_IDLE_PROGRESS] = perf_waiting_time_progress(waiting);

    /* Kernels, since a few streams parked on wait-values stall all others */
    for (size_t i = 0; i < waiting->num_streams; ++i) {
        PERF_CUDA(test_kernels_spin(waiting->kernels, waiting->hold_ns, 1,
                                    waiting->streams[i]));
    }

    start_ns = perf_time_ns();
    perf_waiting_post(waiting);
    /* This call takes the new sends in, so it is no empty one */
    ucp_ext_worker_progress(waiting->conn.ext);
    times_ns[PERF_WAITING_POST] = (double)(perf_time_ns() - start_ns) /
                                  waiting->num_operations;
    times_ns[PERF_WAITING_EMPTY_PROGRESS] = perf_waiting_time_progress(waiting);

    all_waited = (waiting->completed == 0);
    for (size_t i = 0; i < waiting->num_streams; ++i) {
        all_waited = all_waited && perf_stream_is_busy(waiting->streams[i]);
    }

    /* Not cuCtxSynchronize(), after which the driver's queries are cheaper */
    for (size_t i = 0; i < waiting->num_streams; ++i) {
        PERF_CUDA(cuStreamSynchronize(waiting->streams[i]));
    }

    start_ns = perf_time_ns();
    PERF_CONN_WAIT(&waiting->conn,
                   waiting->completed == waiting->num_operations);
    times_ns[PERF_WAITING_DRAIN] = (double)(perf_time_ns() - start_ns) /
                                   waiting->num_operations;
    return all_waited;
}

static void perf_waiting_receive_round(perf_waiting_t *waiting)
{
    const ucp_request_param_t param = {0};
    perf_conn_t *conn               = &waiting->conn;

    for (size_t i = 0; i < waiting->num_operations; ++i) {
        waiting->requests[i] = ucp_tag_recv_nbx(
                conn->worker, waiting->data + (i * waiting->size),
                waiting->size, i, UINT64_MAX, &param);
    }

    perf_conn_send_token(conn, PERF_RANK_CLIENT);
    for (size_t i = 0; i < waiting->num_operations; ++i) {
        perf_conn_complete(conn, waiting->requests[i], "ucp_tag_recv_nbx",
                           NULL);
    }

    if (conn->flags & PERF_FLAG_VERIFY) {
        perf_pattern_verify(waiting->data,
                            waiting->num_operations * waiting->size,
                            waiting->round, "the messages");
        waiting->verified += waiting->num_operations;
    }
}

/* Both sides repeat the round until the client's kernels were long enough */
static void perf_waiting_round(perf_waiting_t *waiting,
                               double times_ns[PERF_WAITING_LAST])
{
    int all_waited = 0;

    for (;; waiting->hold_ns *= 2) {
        ++waiting->round;
        if (waiting->conn.is_client) {
            all_waited = perf_waiting_send_round(waiting, times_ns);
        } else {
            perf_waiting_receive_round(waiting);
        }

        if (perf_conn_sum(&waiting->conn, all_waited) > 0) {
            return;
        }

        if (waiting->conn.is_client &&
            (waiting->hold_ns >= PERF_WAITING_MAX_HOLD_NS)) {
            perf_fatal("--operations: %zu sends never all waited at once. If "
                       "the driver's queues are full, "
                       "CUDA_DEVICE_MAX_CONNECTIONS=32 makes more of them.",
                       waiting->num_operations);
        }
    }
}

static void perf_waiting_measure(perf_waiting_t *waiting,
                                 const perf_case_t *params,
                                 perf_record_t *record)
{
    uint64_t warmup                    = PERF_CASE_COUNT(params, warmup);
    uint64_t iterations                = PERF_CASE_COUNT(params, iterations);
    double times_ns[PERF_WAITING_LAST] = {0};
    perf_samples_t *samples            = perf_samples_create(PERF_WAITING_LAST);

    for (uint64_t i = 0; i < warmup + iterations; ++i) {
        perf_waiting_round(waiting, times_ns);
        for (unsigned j = 0; (i >= warmup) && (j < PERF_WAITING_LAST); ++j) {
            perf_samples_add(&samples[j], times_ns[j]);
        }

        perf_rank_progress("round", i + 1, warmup + iterations, perf_time_ns());
    }

    if (waiting->conn.is_client) {
        perf_record_add_number(record, "iterations", iterations);
        perf_record_add_number(record, "hold_ms", waiting->hold_ns / 1e6);
        perf_record_add_number(
                record, "msg_rate",
                1e9 / (perf_samples_median(&samples[PERF_WAITING_POST]) +
                       perf_samples_median(&samples[PERF_WAITING_DRAIN])));
        for (unsigned j = 0; j < PERF_WAITING_LAST; ++j) {
            perf_samples_report(&samples[j], perf_waiting_names[j], record);
        }
    } else {
        perf_record_add_number(record, "verified_messages", waiting->verified);
    }
}

static void perf_many_waiting_run(const perf_case_t *params,
                                  perf_record_t *record)
{
    perf_waiting_t waiting = {
            .size           = params->size,
            .num_streams    = perf_case_option(params, &perf_waiting_streams),
            .num_operations = perf_case_option(params,
                                               &perf_waiting_operations),
            .hold_ns        = PERF_WAITING_HOLD_NS};
    perf_conn_t *conn = &waiting.conn;

    if (waiting.size * waiting.num_operations > PERF_WAITING_MAX_BYTES) {
        perf_fatal("-s times --operations must be at most 1 GiB");
    }

    perf_conn_open(conn, params, 0, UCS_THREAD_MODE_SINGLE);
    waiting.data     = perf_scope_alloc(waiting.num_operations, waiting.size);
    waiting.requests = perf_scope_alloc(waiting.num_operations, sizeof(void *));
    waiting.streams  = perf_scope_alloc(waiting.num_streams, sizeof(CUstream));
    if (conn->is_client) {
        waiting.kernels = perf_scope_kernels();
        PERF_UCX(ucp_ext_worker_create(conn->worker, NULL, &conn->ext));
        for (size_t i = 0; i < waiting.num_streams; ++i) {
            waiting.streams[i] = perf_scope_stream();
        }
    }

    perf_waiting_measure(&waiting, params, record);
    perf_conn_close(conn);
}

/* clang-format off */
const perf_test_t perf_test_many_waiting = {
    .name = "many_waiting",
    .summary = "the cost of sends that wait for their streams",
    .run = perf_many_waiting_run, .num_ranks = 2, .size = 8, .iterations = 5,
    .warmup = 1, .options = {&perf_waiting_streams, &perf_waiting_operations},
    .columns = "size busy_streams operations post_p50_us drain_p50_us "
               "empty_progress_p50_us idle_progress_p50_us"};
/* clang-format on */
