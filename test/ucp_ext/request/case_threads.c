/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Threads on their per-thread streams, served by one progress thread */

#include "cases.h"
#include "ext_fixture.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

#define NUM_THREADS 32
#define NUM_ROUNDS  6

typedef struct {
    unsigned index;
    ext_buffer_t *buffer;
    sem_t completed;
    pthread_t thread;
} job_t;

static bool is_stopping;

static void on_sent(void *request, ucs_status_t status, void *arg)
{
    UCS_CHECK(status);
    sem_post(&((job_t *)arg)->completed);
}

static void on_received(void *request, ucs_status_t status,
                        const ucp_tag_recv_info_t *info, void *arg)
{
    on_sent(request, status, arg);
}

/* The receiver's kernel still reads the last round's data */
static void *post(job_t *job, uint32_t seed)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                 UCP_OP_ATTR_FIELD_USER_DATA,
                                 .cb.send   = on_sent,
                                 .user_data = job};
    ext_buffer_t *buffer      = job->buffer;

    if (ucp->is_first) {
        ext_buffer_fill(buffer, seed, CU_STREAM_PER_THREAD);
        return ucp_ext_tag_send_nbx(ext, ucp->ep, buffer->data, buffer->length,
                                    job->index, CU_STREAM_PER_THREAD, &param);
    }

    ext_buffer_read(buffer, CU_STREAM_PER_THREAD);
    buffer->seed  = seed;
    param.cb.recv = on_received;
    return ucp_ext_tag_recv_nbx(ext, buffer->data, buffer->length, job->index,
                                EXT_FULL_TAG, CU_STREAM_PER_THREAD, &param);
}

static void *compute_and_transfer(void *arg)
{
    job_t *job     = arg;
    uint64_t state = (2 * job->index) + ucp->is_first;

    CU_CHECK(cuCtxSetCurrent(ucp->cuda));
    for (uint32_t round = 1; round <= NUM_ROUNDS; ++round) {
        void *request;

        CU_CHECK(test_kernels_spin(&ext_kernels,
                                   test_random(&state, 5 * EXT_NS_PER_MS), 1,
                                   CU_STREAM_PER_THREAD));
        request = post(job, (round * NUM_THREADS) + job->index);
        ck_assert(!UCS_PTR_IS_ERR(request));
        if (request != NULL) {
            while (sem_wait(&job->completed) != 0) {
            }

            /* The status shows once the callback has returned */
            while (ucp_ext_request_check_status(request) == UCS_INPROGRESS) {
                sched_yield();
            }
            UCS_CHECK(ucp_ext_request_check_status(request));
            ucp_ext_request_free(request);
        }
    }
    return NULL;
}

/* It has no context. The stop is looked at after arming, which eats signals. */
static void *progress(void *may_sleep)
{
    CUcontext context;
    int fd;

    UCS_CHECK(ucp_worker_get_efd(ucp->worker, &fd));
    while (!__atomic_load_n(&is_stopping, __ATOMIC_ACQUIRE)) {
        if (ucp_ext_worker_progress(ext) > 0) {
            continue;
        }

        if (!*(bool *)may_sleep || (ucp_ext_worker_arm(ext) != UCS_OK) ||
            __atomic_load_n(&is_stopping, __ATOMIC_ACQUIRE)) {
            sched_yield();
        } else if (!ext_is_readable(fd, EXT_PATIENCE_MS)) {
            ck_abort_msg("the progress thread was not woken");
        }
    }

    CU_CHECK(cuCtxGetCurrent(&context));
    ck_assert_ptr_null(context);
    return NULL;
}

static void run_threads(bool may_sleep)
{
    job_t jobs[NUM_THREADS];
    pthread_t progress_thread;

    for (unsigned i = 0; i < NUM_THREADS; ++i) {
        jobs[i].index  = i;
        jobs[i].buffer = ext_buffer_create(EXT_MEMORY_DEVICE,
                                           (i % 2) ? EXT_SMALL : 40000);
        ck_assert_int_eq(sem_init(&jobs[i].completed, 0, 0), 0);
    }
    test_ucp_barrier(ucp);

    is_stopping = false;
    ck_assert_int_eq(
            pthread_create(&progress_thread, NULL, progress, &may_sleep), 0);
    for (unsigned i = 0; i < NUM_THREADS; ++i) {
        ck_assert_int_eq(pthread_create(&jobs[i].thread, NULL,
                                        compute_and_transfer, &jobs[i]),
                         0);
    }
    for (unsigned i = 0; i < NUM_THREADS; ++i) {
        ck_assert_int_eq(pthread_join(jobs[i].thread, NULL), 0);
    }

    /* The peer may still need this side's progress */
    test_peer_barrier(ucp->peer);
    __atomic_store_n(&is_stopping, true, __ATOMIC_RELEASE);
    UCS_CHECK(ucp_worker_signal(ucp->worker));
    ck_assert_int_eq(pthread_join(progress_thread, NULL), 0);

    for (unsigned i = 0; i < NUM_THREADS; ++i) {
        ck_assert(ext_buffer_holds(jobs[i].buffer,
                                   (NUM_ROUNDS * NUM_THREADS) + i));
        ck_assert_uint_eq(*jobs[i].buffer->mismatches, 0);
        ck_assert_msg(sem_trywait(&jobs[i].completed) != 0,
                      "a callback too many");
        sem_destroy(&jobs[i].completed);
    }
    ck_assert_uint_gt(ext_counters().waits, 0);
    ck_assert(may_sleep || (ext_counters().callbacks_armed == 0));
}

static void the_progress_thread_polls(void)
{
    run_threads(false);
}

static void the_progress_thread_sleeps(void)
{
    run_threads(true);
}

START_TEST(threads_use_their_own_streams)
{
    static const test_ucp_options_t setups[] = {
            {.tls = "posix,cuda_copy,cuda_rc", .threads = true},
            {.tls = "tcp,cuda_copy", .threads = true}};
    static const ext_step_t steps[] = {the_progress_thread_polls,
                                       the_progress_thread_sleeps, NULL};

    ext_run_pair(&setups[_i], steps);
}
END_TEST

void add_threads_case(Suite *suite)
{
    tcase_add_loop_test(test_add_case(suite, "threads", NULL, NULL),
                        threads_use_their_own_streams, 0, 2);
}
