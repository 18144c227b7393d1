/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Threads run kernels and send their output, while the main thread progresses.
 * The ways to synchronize differ only in perf_pair_synchronize() and in the
 * send call.
 */

#include "pair.h"

#include <tools/perf/lib/util.h>
#include <tools/perf/rank/evidence.h>
#include <tools/perf/rank/rank.h>
#include <tools/perf/rank/samples.h>
#include <tools/perf/rank/scope.h>

#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

/* Two, so that every slot has held another message before */
#define PERF_COMPUTE_VERIFY_WINDOWS 2

/* In the order of the test's options */
enum {
    PERF_COMPUTE_THREADS,
    PERF_COMPUTE_KERNEL,
    PERF_COMPUTE_UNEVEN,
    PERF_COMPUTE_STREAMS,
    PERF_COMPUTE_SYNC
};

enum {
    PERF_TIME_LATENCY,
    PERF_TIME_BLOCKED,
    PERF_TIME_STREAM_WAIT,
    PERF_TIME_TRANSFER,
    PERF_TIME_LAST
};

static const char *const perf_time_names[PERF_TIME_LAST] = {
        "latency", "blocked", "stream_wait", "transfer"};

static const char *const perf_stream_words[] = {"legacy", "per-thread"};

/* clang-format off */
static const perf_option_t perf_compute_kernel = {
    .name = "kernel", .field = "kernel_us", .type = PERF_VALUE_USEC,
    .max = 10000000, .defaults = "200us", .help = "the first thread's kernel"};

static const perf_option_t perf_compute_uneven = {
    .name = "uneven", .field = "uneven", .min = 1, .max = 10000,
    .defaults = "1", .help = "last thread's kernel over first's"};

static const perf_option_t perf_compute_streams = {
    .name = "streams", .field = "streams", .words = perf_stream_words,
    .max = 1, .defaults = "per-thread"};

static const perf_option_t perf_compute_sync = {
    .name = "sync", .field = "sync", .words = perf_sync_words,
    .max = PERF_SYNC_LAST - 1, .defaults = "device,stream,aware"};
/* clang-format on */

/* From a common start until every thread's last message has completed */
typedef struct {
    perf_pair_t *pair;
    const perf_case_t *params;
    const char *phase;
    size_t window;
    uint64_t count; /* Of each thread, or PERF_AUTO to run for the duration */

    CUcontext context;
    pthread_barrier_t barrier;
    uint64_t start_ns;
    uint64_t deadline_ns;
    atomic_uint running;
    int finished_fd; /* Wakes a sleeping main thread */

    pthread_mutex_t lock; /* Of all below; the progress thread never takes it */
    perf_samples_t *times; /* PERF_TIME_LAST of them */
    _Atomic uint64_t messages;
    uint64_t messages_in_time;
    uint64_t last_done_ns;
    double blocked_ns;
    double window_wait_ns;
} perf_compute_pass_t;

/* A slot and the message in it */
typedef struct {
    sem_t done; /* Its own, so that a completion wakes only its thread */
    int in_flight;
    uint64_t launch_ns;
    uint64_t launched_ns;
    uint64_t send_ns;
    uint64_t sent_ns;
    uint64_t done_ns;
    double deferred_ns; /* How long a stream-aware send waited to start */
} perf_compute_slot_t;

typedef struct {
    perf_compute_pass_t *pass;
    unsigned index;
    pthread_t thread;
    perf_compute_slot_t *slots;
} perf_compute_thread_t;

static void perf_compute_finish(perf_compute_slot_t *slot)
{
    slot->done_ns = perf_time_ns();
    PERF_SYSCALL(sem_post(&slot->done));
}

static void perf_compute_on_plain(void *request, ucs_status_t status,
                                  void *user_data)
{
    perf_check_ucx(status, "ucp_tag_send_nbx");
    ucp_request_free(request);
    perf_compute_finish(user_data);
}

static void perf_compute_on_aware(void *request, ucs_status_t status,
                                  void *user_data)
{
    ucp_ext_request_attr_t attr = {
            .field_mask = UCP_EXT_REQUEST_ATTR_FIELD_WAIT_TIME};
    perf_compute_slot_t *slot = user_data;

    perf_check_ucx(status, "ucp_ext_tag_send_nbx");
    PERF_UCX(ucp_ext_request_query(request, &attr));
    ucp_ext_request_free(request);
    slot->deferred_ns = attr.wait_time * 1e9;
    perf_compute_finish(slot);
}

/* Wait for the slot's message, if it has one, and account for it */
static void perf_compute_reclaim(perf_compute_pass_t *pass,
                                 perf_compute_slot_t *slot)
{
    uint64_t begin_ns = perf_time_ns();
    uint64_t waited_ns;

    if (!slot->in_flight) {
        return;
    }

    PERF_SYSCALL(TEMP_FAILURE_RETRY(sem_wait(&slot->done)));
    waited_ns       = perf_time_ns() - begin_ns;
    slot->in_flight = 0;

    pthread_mutex_lock(&pass->lock);
    perf_samples_add(&pass->times[PERF_TIME_LATENCY],
                     slot->done_ns - slot->launch_ns);
    perf_samples_add(&pass->times[PERF_TIME_BLOCKED],
                     slot->sent_ns - slot->launch_ns);
    perf_samples_add(&pass->times[PERF_TIME_STREAM_WAIT],
                     (slot->send_ns - slot->launched_ns) + slot->deferred_ns);
    perf_samples_add(&pass->times[PERF_TIME_TRANSFER],
                     (slot->done_ns - slot->send_ns) - slot->deferred_ns);
    pass->blocked_ns += slot->sent_ns - slot->launch_ns;
    pass->window_wait_ns += waited_ns;
    pass->messages_in_time += (slot->done_ns <= pass->deadline_ns);
    ++pass->messages;
    pass->last_done_ns = MAX(pass->last_done_ns, slot->done_ns);
    pthread_mutex_unlock(&pass->lock);
}

static void perf_compute_one_message(perf_compute_thread_t *self, size_t index,
                                     uint64_t kernel_ns, CUstream stream)
{
    perf_pair_t *pair         = self->pass->pair;
    perf_sync_t sync          = self->pass->params->options[PERF_COMPUTE_SYNC];
    size_t pair_slot          = (self->index * self->pass->window) + index;
    perf_compute_slot_t *slot = &self->slots[index];
    const ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                            UCP_OP_ATTR_FIELD_USER_DATA,
            .cb.send   = (sync == PERF_SYNC_AWARE) ? perf_compute_on_aware :
                                                     perf_compute_on_plain,
            .user_data = slot};

    slot->in_flight   = 1;
    slot->deferred_ns = 0;
    slot->launch_ns   = perf_time_ns();
    PERF_CUDA(test_kernels_spin(pair->kernels, kernel_ns, 1, stream));
    perf_pair_produce(pair, pair_slot, stream);
    slot->launched_ns = perf_time_ns();

    perf_pair_synchronize(sync, stream);
    slot->send_ns = perf_time_ns();
    if (perf_pair_send(pair, pair_slot, sync, stream, &param) == NULL) {
        perf_compute_finish(slot);
    }

    slot->sent_ns = perf_time_ns();

    /* A send may leave work for a progress thread that is already asleep */
    if (pair->conn.flags & PERF_FLAG_SLEEP) {
        PERF_UCX(ucp_worker_signal(pair->conn.worker));
    }
}

/* From the first thread to the last, the lengths rise in equal ratios */
static uint64_t perf_compute_kernel_ns(const perf_compute_thread_t *self)
{
    const uint64_t *options = self->pass->params->options;
    double steps            = options[PERF_COMPUTE_THREADS] - 1;

    return 1e3 * options[PERF_COMPUTE_KERNEL] *
           pow(options[PERF_COMPUTE_UNEVEN],
               (steps > 0) ? (self->index / steps) : 0);
}

/* Meet twice: once when all are ready, and again when the clock is set */
static void perf_compute_start_together(perf_compute_pass_t *pass,
                                        int sets_clock)
{
    pthread_barrier_wait(&pass->barrier);
    if (sets_clock) {
        pass->start_ns    = perf_time_ns();
        pass->deadline_ns = (pass->count != PERF_AUTO) ?
                                    UINT64_MAX :
                                    (pass->start_ns +
                                     (pass->params->duration_ms * 1000000));
    }

    pthread_barrier_wait(&pass->barrier);
}

static void *perf_compute_thread(void *arg)
{
    perf_compute_thread_t *self = arg;
    perf_compute_pass_t *pass   = self->pass;
    uint64_t kernel_ns          = perf_compute_kernel_ns(self);
    CUstream stream             = pass->params->options[PERF_COMPUTE_STREAMS] ?
                                          CU_STREAM_PER_THREAD :
                                          CU_STREAM_LEGACY;

    /* The driver creates a thread's stream on its first use */
    PERF_CUDA(cuCtxSetCurrent(pass->context));
    PERF_CUDA(test_kernels_spin(pass->pair->kernels, 0, 1, stream));
    PERF_CUDA(cuStreamSynchronize(stream));
    perf_compute_start_together(pass, 0);

    for (uint64_t i = 0; i < pass->count; ++i) {
        perf_compute_reclaim(pass, &self->slots[i % pass->window]);
        if ((i > 0) && (perf_time_ns() > pass->deadline_ns)) {
            break;
        }

        perf_compute_one_message(self, i % pass->window, kernel_ns, stream);
    }

    for (uint64_t i = 0; i < pass->window; ++i) {
        perf_compute_reclaim(pass, &self->slots[i]);
    }

    if (--pass->running == 0) {
        PERF_SYSCALL(eventfd_write(pass->finished_fd, 1));
    }

    return NULL;
}

static void perf_compute_progress(perf_compute_pass_t *pass)
{
    uint64_t shown = 0;
    unsigned idle  = 0;
    uint64_t now;

    while (pass->running > 0) {
        idle = perf_conn_progress(&pass->pair->conn, idle, pass->finished_fd);
        if (pass->messages == shown) {
            continue;
        }

        shown = pass->messages;
        now   = perf_time_ns();
        if (pass->count == PERF_AUTO) {
            perf_rank_progress("millisecond",
                               (MIN(now, pass->deadline_ns) - pass->start_ns) /
                                       PERF_NSEC_PER_MSEC,
                               pass->params->duration_ms, now);
        } else {
            perf_rank_progress(
                    pass->phase, shown,
                    pass->count * pass->params->options[PERF_COMPUTE_THREADS],
                    now);
        }
    }
}

static void perf_compute_run_threads(perf_compute_pass_t *pass)
{
    unsigned num_threads = pass->params->options[PERF_COMPUTE_THREADS];
    size_t num_slots     = num_threads * pass->window;
    perf_compute_thread_t *threads = perf_scope_alloc(num_threads,
                                                      sizeof(*threads));
    perf_compute_slot_t *slots = perf_scope_alloc(num_slots, sizeof(*slots));

    PERF_CUDA(cuCtxGetCurrent(&pass->context));
    PERF_PTHREAD(pthread_barrier_init(&pass->barrier, NULL, num_threads + 1));

    pass->finished_fd = eventfd(0, EFD_CLOEXEC);
    perf_check_errno((pass->finished_fd < 0) ? errno : 0, "eventfd");
    pass->running = num_threads;
    for (size_t i = 0; i < num_slots; ++i) {
        PERF_SYSCALL(sem_init(&slots[i].done, 0, 0));
    }

    perf_conn_recv_token(&pass->pair->conn);
    for (size_t i = 0; i < num_threads; ++i) {
        threads[i] = (perf_compute_thread_t){
                .pass = pass, .index = i, .slots = &slots[i * pass->window]};
        PERF_PTHREAD(pthread_create(&threads[i].thread, NULL,
                                    perf_compute_thread, &threads[i]));
    }

    perf_compute_start_together(pass, 1);
    perf_compute_progress(pass);
    for (size_t i = 0; i < num_threads; ++i) {
        PERF_PTHREAD(pthread_join(threads[i].thread, NULL));
    }

    perf_pair_end_pass(pass->pair);
    for (size_t i = 0; i < num_slots; ++i) {
        sem_destroy(&slots[i].done);
    }

    close(pass->finished_fd);

    pthread_barrier_destroy(&pass->barrier);
}

static void perf_compute_report(perf_compute_pass_t *pass,
                                perf_record_t *record)
{
    /*
     * The windows drain after the deadline, with the quick threads idle. That
     * time would count against whichever sync mode runs furthest ahead.
     */
    int to_deadline = (pass->count == PERF_AUTO) &&
                      (pass->messages_in_time > 0);
    uint64_t messages = to_deadline ? pass->messages_in_time : pass->messages;
    double seconds = ((to_deadline ? pass->deadline_ns : pass->last_done_ns) -
                      pass->start_ns) /
                     1e9;

    perf_record_add_number(record, "window", pass->window);
    perf_record_add_number(record, "messages", messages);
    perf_record_add_number(record, "seconds", seconds);
    perf_record_add_number(record, "msg_rate", messages / seconds);
    perf_record_add_number(record, "bytes_per_sec",
                           messages / seconds * pass->params->size);
    for (unsigned i = 0; i < PERF_TIME_LAST; ++i) {
        perf_samples_report(&pass->times[i], perf_time_names[i], record);
    }

    perf_record_add_number(record, "blocked_avg_us",
                           pass->blocked_ns / pass->messages / 1e3);
    perf_record_add_number(record, "window_wait_avg_us",
                           pass->window_wait_ns / pass->messages / 1e3);
}

/* Returns the number of messages that this side sent. `record` may be NULL. */
static uint64_t perf_compute_pass(perf_pair_t *pair, const perf_case_t *params,
                                  const char *phase, uint64_t count,
                                  unsigned receive_flags, perf_record_t *record)
{
    perf_compute_pass_t pass = {
            .pair   = pair,
            .params = params,
            .phase  = phase,
            .count  = count,
            .lock   = PTHREAD_MUTEX_INITIALIZER,
            .window = pair->buffer->num_slots /
                      params->options[PERF_COMPUTE_THREADS]};

    if (!pair->conn.is_client) {
        perf_pair_receive_pass(pair, receive_flags);
        return 0;
    }

    pass.times = perf_samples_create(PERF_TIME_LAST);
    perf_compute_run_threads(&pass);
    if (record != NULL) {
        perf_compute_report(&pass, record);
    }

    return pass.messages;
}

static void perf_compute_send_run(const perf_case_t *params,
                                  perf_record_t *record)
{
    uint64_t window = PERF_CASE_COUNT(params, window);
    int verify      = params->flags & PERF_FLAG_VERIFY;
    uint64_t messages;
    perf_pair_t pair;

    perf_pair_open(&pair, params,
                   params->options[PERF_COMPUTE_THREADS] * window,
                   UCS_THREAD_MODE_MULTI);
    perf_compute_pass(&pair, params, "warm-up", PERF_CASE_COUNT(params, warmup),
                      0, NULL);

    perf_evidence_read_counters(&pair.conn.before);
    messages = perf_compute_pass(&pair, params, "message", params->iterations,
                                 0, record);
    if (verify && !pair.conn.is_client) {
        perf_pair_check_slots(&pair);
    }

    perf_pair_report_transport(&pair, messages, record);
    if (verify) {
        perf_compute_pass(&pair, params, "verify message",
                          PERF_COMPUTE_VERIFY_WINDOWS * window, PERF_PAIR_CHECK,
                          NULL);
    }

    if (!pair.conn.is_client) {
        perf_record_add_number(record, "verified_messages", pair.verified);
    }

    perf_conn_close(&pair.conn);
}

/* clang-format off */
const perf_test_t perf_test_compute_send = {
    .name = "compute_send",
    .summary = "threads run kernels and send their output",
    .run = perf_compute_send_run, .num_ranks = 2, .size = 64 << 10,
    .window = 32, .warmup = 4,
    .options = {&perf_case_threads, &perf_compute_kernel, &perf_compute_uneven,
                &perf_compute_streams, &perf_compute_sync},
    .columns = "size threads kernel_us uneven streams sync msg_rate "
               "latency_p50_us latency_p99_us blocked_p50_us "
               "stream_wait_p50_us transfer_p50_us"};
/* clang-format on */
