/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * A ping-pong in which each side runs a kernel before it answers: through a
 * channel, by stream-aware calls, and by synchronizing and then sending.
 */

#include <tools/perf/lib/util.h>
#include <tools/perf/rank/conn.h>
#include <tools/perf/rank/evidence.h>
#include <tools/perf/rank/rank.h>
#include <tools/perf/rank/scope.h>

#include <math.h>

#define PERF_HOP_CHECKS 4
#define PERF_HOP_TAG    0

/* Rounds that the host enqueues at a time, which a channel's ring must hold */
#define PERF_HOP_BURST 60

/* clang-format off */
static const perf_option_t perf_hop_kernel = {
    .name = "hop-kernel", .field = "hop_kernel_us", .type = PERF_VALUE_USEC,
    .max = 100000, .defaults = "20us", .help = "its length"};
/* clang-format on */

typedef enum {
    PERF_HOP_CHANNEL,
    PERF_HOP_AWARE,
    PERF_HOP_SYNC
} perf_hop_mode_t;

typedef struct {
    perf_conn_t conn;
    unsigned rank;
    ucp_ext_channel_h channel;
    const test_kernels_t *kernels;
    CUstream stream;
    CUdeviceptr out;
    CUdeviceptr in;
    size_t size;
    uint64_t kernel_ns;
    uint64_t *mismatches; /* Pinned */
    uint32_t num_checked;
    perf_hop_mode_t mode;
    int is_checking;
    char *protocol; /* If set, a plain send describes itself there */
} perf_hop_t;

typedef struct {
    uint64_t elapsed_ns;
    uint64_t busy_ns; /* In the launches and the enqueues */
} perf_hop_times_t;

static void perf_hop_connect(perf_hop_t *hop)
{
    perf_msg_t parts[PERF_MAX_RANKS];
    const void *address;
    ucs_status_t status;
    size_t length;

    PERF_UCX(ucp_ext_channel_create(
            hop->conn.context, hop->conn.eps[!hop->rank], NULL, &hop->channel));
    PERF_UCX(ucp_ext_channel_get_address(hop->channel, &address, &length));
    perf_conn_gather(&hop->conn, address, length, parts);
    while ((status = ucp_ext_channel_connect(
                    hop->channel, parts[!hop->rank].data,
                    parts[!hop->rank].length)) == UCS_INPROGRESS) {
        ucp_worker_progress(hop->conn.worker);
    }

    perf_rank_gather_free(parts);
    if (status == UCS_ERR_UNREACHABLE) {
        perf_fatal("no channel reaches the peer: it needs one machine, and "
                   "cuda_rc or the cuda_ipc of UCX 1.21 or later");
    }
    perf_check_ucx(status, "ucp_ext_channel_connect");
}

static void perf_hop_open(perf_hop_t *hop, const perf_case_t *params)
{
    perf_conn_open(&hop->conn, params, 0, UCS_THREAD_MODE_SINGLE);
    perf_buffer_room(hop->size, 2, 100);
    hop->kernels     = perf_scope_kernels();
    hop->stream      = perf_scope_stream();
    hop->out         = perf_scope_gpu_memory(hop->size);
    hop->in          = perf_scope_gpu_memory(hop->size);
    hop->mismatches  = perf_scope_pinned_memory(sizeof(*hop->mismatches),
                                                CU_MEMHOSTALLOC_DEVICEMAP);
    *hop->mismatches = 0;
    perf_hop_connect(hop);
}

static void perf_hop_send(perf_hop_t *hop)
{
    const ucp_request_param_t param = {0};

    PERF_CUDA(hop->is_checking ?
                      test_kernels_fill(hop->kernels, hop->out, hop->size,
                                        (2 * hop->num_checked) + hop->rank,
                                        hop->stream) :
                      test_kernels_spin(hop->kernels, hop->kernel_ns, 1,
                                        hop->stream));
    if (hop->mode == PERF_HOP_CHANNEL) {
        PERF_UCX(ucp_ext_send_enqueue(hop->channel, (void *)hop->out, hop->size,
                                      hop->stream));
    } else if (hop->mode == PERF_HOP_AWARE) {
        perf_conn_complete_ext(
                &hop->conn,
                ucp_ext_tag_send_nbx(hop->conn.ext, hop->conn.eps[!hop->rank],
                                     (void *)hop->out, hop->size, PERF_HOP_TAG,
                                     hop->stream, &param),
                "ucp_ext_tag_send_nbx");
    } else {
        PERF_CUDA(cuStreamSynchronize(hop->stream));
        perf_conn_send(&hop->conn, (void *)hop->out, hop->size, PERF_HOP_TAG, 0,
                       hop->protocol);
    }
}

static void perf_hop_recv(perf_hop_t *hop)
{
    const ucp_request_param_t param = {0};

    if (hop->mode == PERF_HOP_CHANNEL) {
        PERF_UCX(ucp_ext_recv_enqueue(hop->channel, (void *)hop->in, hop->size,
                                      hop->stream));
    } else if (hop->mode == PERF_HOP_AWARE) {
        perf_conn_complete_ext(&hop->conn,
                               ucp_ext_tag_recv_nbx(hop->conn.ext,
                                                    (void *)hop->in, hop->size,
                                                    PERF_HOP_TAG, UINT64_MAX,
                                                    hop->stream, &param),
                               "ucp_ext_tag_recv_nbx");
    } else {
        perf_conn_recv(&hop->conn, (void *)hop->in, hop->size, PERF_HOP_TAG, 0);
    }

    if (hop->is_checking) {
        PERF_CUDA(test_kernels_count_mismatches(
                hop->kernels, hop->in, hop->size,
                (2 * hop->num_checked) + !hop->rank,
                (CUdeviceptr)hop->mismatches, hop->stream));
    }
}

static void perf_hop_round(perf_hop_t *hop)
{
    if (hop->rank == PERF_RANK_CLIENT) {
        perf_hop_send(hop);
        perf_hop_recv(hop);
    } else {
        perf_hop_recv(hop);
        perf_hop_send(hop);
    }
    hop->num_checked += hop->is_checking;
}

static perf_hop_times_t perf_hop_pass(perf_hop_t *hop, const char *phase,
                                      uint64_t rounds)
{
    perf_hop_times_t times = {0};
    uint64_t start_ns, done = 0;

    perf_conn_barrier(&hop->conn);
    start_ns = perf_time_ns();
    while (done < rounds) {
        const uint64_t burst_ns = perf_time_ns();

        do {
            perf_hop_round(hop);
        } while ((++done < rounds) && ((done % PERF_HOP_BURST) != 0));

        times.busy_ns += perf_time_ns() - burst_ns;
        PERF_CUDA(cuStreamSynchronize(hop->stream));
        PERF_UCX(ucp_ext_channel_check_status(hop->channel));
        perf_rank_progress(phase, done, rounds, perf_time_ns());
    }

    times.elapsed_ns = perf_time_ns() - start_ns;
    return times;
}

static perf_hop_times_t perf_hop_measure(perf_hop_t *hop,
                                         const perf_case_t *params,
                                         uint64_t rounds, perf_hop_mode_t mode)
{
    perf_hop_times_t times;

    hop->mode = mode;
    perf_hop_pass(hop, "warm-up", PERF_CASE_COUNT(params, warmup));
    times = perf_hop_pass(hop, "round", rounds);

    hop->is_checking = 1;
    perf_hop_pass(hop, "check", PERF_HOP_CHECKS);
    hop->is_checking = 0;
    if (*hop->mismatches != 0) {
        perf_fatal("wrong data: %s delivered other bytes than the kernel wrote",
                   (mode == PERF_HOP_CHANNEL) ? "the channel" :
                                                "a tag message");
    }
    return times;
}

static void perf_ordered_hop_run(const perf_case_t *params,
                                 perf_record_t *record)
{
    const uint64_t rounds = PERF_CASE_COUNT(params, iterations);
    const double hops     = 2.0 * rounds;
    perf_hop_t hop        = {.rank      = perf_rank_index(),
                             .size      = params->size,
                             .kernel_ns = perf_case_option(params, &perf_hop_kernel) *
                                          PERF_NSEC_PER_USEC};
    uint64_t busy_ns[PERF_MAX_RANKS];
    perf_hop_times_t ordered, aware, synced;

    perf_hop_open(&hop, params);
    ordered = perf_hop_measure(&hop, params, rounds, PERF_HOP_CHANNEL);
    perf_conn_gather_value(&hop.conn, ordered.busy_ns, busy_ns);

    PERF_UCX(ucp_ext_worker_create(hop.conn.worker, NULL, &hop.conn.ext));
    aware = perf_hop_measure(&hop, params, rounds, PERF_HOP_AWARE);
    ucp_ext_worker_destroy(hop.conn.ext);
    hop.conn.ext = NULL;

    /* Only a plain send says which transport carries it */
    perf_evidence_read_counters(&hop.conn.before);
    synced       = perf_hop_measure(&hop, params, rounds, PERF_HOP_SYNC);
    hop.protocol = hop.conn.protocol;
    perf_hop_pass(&hop, "check", 1);
    perf_evidence_read_counters(&hop.conn.after);

    if (hop.rank == PERF_RANK_CLIENT) {
        perf_record_add_number(record, "iterations", rounds);
        perf_record_add_number(record, "msg_rate",
                               hops * 1e9 / ordered.elapsed_ns);
        perf_record_add_number(record, "ordered_hop_us",
                               ordered.elapsed_ns / hops / 1e3);
        perf_record_add_number(record, "ordered_host_us",
                               fmax(busy_ns[0], busy_ns[1]) / hops / 1e3);
        perf_record_add_number(record, "ordered_both_hosts_us",
                               (busy_ns[0] + busy_ns[1]) / hops / 1e3);
        perf_record_add_number(record, "aware_hop_us",
                               aware.elapsed_ns / hops / 1e3);
        perf_record_add_number(record, "sync_hop_us",
                               synced.elapsed_ns / hops / 1e3);
        perf_record_add_number(record, "verified_messages",
                               2.0 * hop.num_checked);
    }

    perf_conn_report_transport(&hop.conn, hops * hop.size, record);
    ucp_ext_channel_destroy(hop.channel);
    perf_conn_close(&hop.conn);
}

/* clang-format off */
const perf_test_t perf_test_ordered_hop = {
    .name = "ordered_hop",
    .summary = "ping-pong with a kernel, by a channel and by tags",
    .run = perf_ordered_hop_run, .num_ranks = 2, .size = 1 << 20,
    .iterations = 1024, .warmup = 32, .options = {&perf_hop_kernel},
    .columns = "size hop_kernel_us ordered_hop_us ordered_host_us "
               "aware_hop_us sync_hop_us transport"};
/* clang-format on */
