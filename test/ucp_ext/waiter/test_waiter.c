/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The waiter, with no UCP worker */

#include "ext_stream.h"

#include <ucp_ext/ucp_ext.h>

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>

typedef struct {
    unsigned calls;
    ucs_status_t status;
} result_t;

static ucp_ext_waiter_h waiter;
static int waiter_fd;

static void (*after_next_record)(CUstream stream);

/* The library's calls come here first, so that a test can cut in as another
 * thread might */
CUresult CUDAAPI cuEventRecord(CUevent event, CUstream stream)
{
    __typeof__(cuEventRecord) *record = dlsym(RTLD_NEXT, __func__);
    void (*hook)(CUstream)            = after_next_record;
    const CUresult result             = record(event, stream);

    if (hook != NULL) {
        after_next_record = NULL;
        hook(stream);
    }
    return result;
}

static void open_waiter(void)
{
    UCS_CHECK(ucp_ext_waiter_create(NULL, &waiter));
    UCS_CHECK(ucp_ext_waiter_get_efd(waiter, &waiter_fd));
}

static void setup(void)
{
    test_use_device(0);
    CU_CHECK(test_kernels_load(&ext_kernels));
    test_log_capture();
    open_waiter();
}

static void teardown(void)
{
    ucp_ext_waiter_destroy(waiter);
    ext_expect_no_cuda_objects();
}

static ucp_ext_counters_t counters(void)
{
    ucp_ext_counters_t values = {.field_mask = UCS_MASK(5)};

    UCS_CHECK(ucp_ext_waiter_query(waiter, &values));
    return values;
}

static void on_done(void *arg, ucs_status_t status)
{
    result_t *result = arg;

    ++result->calls;
    result->status = status;
}

static void add_busy_stream(CUstream stream, result_t *result)
{
    *result = (result_t){0};
    UCS_EXPECT(ucp_ext_waiter_add_stream(waiter, stream, on_done, result),
               UCS_INPROGRESS);
}

/* Fails if the waiter lets us sleep through it */
static ucs_status_t sleep_until(const result_t *result)
{
    while (result->calls == 0) {
        if ((ucp_ext_waiter_progress(waiter) == 0) &&
            (ucp_ext_waiter_arm(waiter) == UCS_OK)) {
            ck_assert(ext_is_readable(waiter_fd, EXT_PATIENCE_MS));
        }
    }
    ck_assert_uint_eq(result->calls, 1);
    return result->status;
}

static void finished_work_needs_no_wait(void)
{
    CUstream idle   = ext_stream_create();
    result_t result = {0};
    CUevent event;

    CU_CHECK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    UCS_CHECK(ucp_ext_waiter_add_event(waiter, event, on_done, &result));
    UCS_CHECK(ucp_ext_waiter_add_stream(waiter, idle, on_done, &result));
    UCS_CHECK(ucp_ext_waiter_add_stream(waiter, UCP_EXT_STREAM_NONE, on_done,
                                        &result));
    UCS_CHECK(ucp_ext_waiter_arm(waiter));
    ck_assert_uint_eq(ucp_ext_waiter_progress(waiter), 0);
    ck_assert_uint_eq(result.calls, 0);
    ck_assert_uint_eq(counters().waits, 0);
    ck_assert_uint_eq(counters().callbacks_armed, 0);
    CU_CHECK(cuEventDestroy(event));
    CU_CHECK(cuStreamDestroy(idle));
}

static void a_wait_covers_only_earlier_work(void)
{
    ext_slow_t slow = ext_slow_create();
    result_t first, second, by_event = {0};
    test_gate_t later;
    unsigned num_completed;
    CUevent event;

    test_gate_init(&later);
    CU_CHECK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    CU_CHECK(cuEventRecord(event, slow.stream));
    UCS_EXPECT(ucp_ext_waiter_add_event(waiter, event, on_done, &by_event),
               UCS_INPROGRESS);
    add_busy_stream(slow.stream, &first);
    test_gate_park(&later, slow.stream);
    add_busy_stream(slow.stream, &second);
    ck_assert_uint_eq(ucp_ext_waiter_progress(waiter), 0);
    ck_assert_uint_eq(counters().waiting, 3);

    UCS_CHECK(ucp_ext_waiter_arm(waiter));
    ck_assert(!ext_is_readable(waiter_fd, EXT_GRACE_MS));
    test_gate_open(&slow.gate);
    ck_assert(ext_is_readable(waiter_fd, EXT_PATIENCE_MS));
    UCS_CHECK(sleep_until(&first));
    UCS_CHECK(sleep_until(&by_event));
    ck_assert_uint_eq(second.calls, 0);

    test_gate_open(&later);
    ext_slow_finish(&slow);
    /* The GPU may not yet have got to a callback from an earlier arm */
    ck_assert((ucp_ext_waiter_arm(waiter) == UCS_ERR_BUSY) ||
              ext_is_readable(waiter_fd, EXT_PATIENCE_MS));
    /* A call does nothing while the waiter's own thread looks at the streams */
    do {
        num_completed = ucp_ext_waiter_progress(waiter);
    } while (num_completed == 0);
    ck_assert_uint_eq(num_completed, 1);
    UCS_CHECK(sleep_until(&second));
    ck_assert_uint_eq(counters().waits, 3);

    /* Fails if the waiter has destroyed it */
    CU_CHECK(cuEventDestroy(event));
}

static void a_wait_added_after_arming_wakes(void)
{
    ext_slow_t slow = ext_slow_create();
    result_t result;

    UCS_CHECK(ucp_ext_waiter_arm(waiter));
    add_busy_stream(slow.stream, &result);
    ck_assert(ext_is_readable(waiter_fd, 0));
    ext_slow_finish(&slow);
    UCS_CHECK(sleep_until(&result));
}

typedef struct {
    ext_slow_t next;
    result_t outer, inner;
} chain_t;

static void add_the_next_wait(void *arg, ucs_status_t status)
{
    chain_t *chain = arg;

    add_busy_stream(chain->next.stream, &chain->inner);
    ck_assert_uint_eq(ucp_ext_waiter_progress(waiter), 0);
    ck_assert_uint_eq(counters().waiting, 1);
    on_done(&chain->outer, status);
}

static void a_callback_may_call_the_waiter(void)
{
    ext_slow_t slow = ext_slow_create();
    chain_t chain   = {.next = ext_slow_create()};

    UCS_EXPECT(ucp_ext_waiter_add_stream(waiter, slow.stream, add_the_next_wait,
                                         &chain),
               UCS_INPROGRESS);
    ext_slow_finish(&slow);
    UCS_CHECK(sleep_until(&chain.outer));
    ext_slow_finish(&chain.next);
    UCS_CHECK(sleep_until(&chain.inner));
}

static void destroying_does_not_wait_for_the_gpu(void)
{
    ext_slow_t slow = ext_slow_create();
    result_t results[3];

    for (size_t i = 0; i < TEST_ARRAY_SIZE(results); ++i) {
        add_busy_stream(slow.stream, &results[i]);
    }
    UCS_CHECK(ucp_ext_waiter_arm(waiter));
    ucp_ext_waiter_destroy(waiter);

    /* It gets the old descriptor's number, which a late callback would hit */
    open_waiter();
    UCS_CHECK(ucp_ext_waiter_arm(waiter));
    ext_slow_finish(&slow);
    CU_CHECK(cuCtxSynchronize());
    ck_assert(!ext_is_readable(waiter_fd, EXT_GRACE_MS));
    for (size_t i = 0; i < TEST_ARRAY_SIZE(results); ++i) {
        ck_assert_uint_eq(results[i].calls, 1);
        UCS_EXPECT(results[i].status, UCS_ERR_CANCELED);
    }
}

static void expect_refusal(ucs_status_t status)
{
    UCS_EXPECT(status, UCS_ERR_INVALID_PARAM);
    test_log_expect("\n");
}

static void bad_arguments_are_refused(void)
{
    test_log_expect_none();
    expect_refusal(ucp_ext_waiter_create(NULL, NULL));
    expect_refusal(ucp_ext_waiter_add_stream(NULL, NULL, on_done, NULL));
    expect_refusal(ucp_ext_waiter_add_stream(waiter, NULL, NULL, NULL));
    expect_refusal(ucp_ext_waiter_add_event(waiter, NULL, on_done, NULL));
    expect_refusal(ucp_ext_waiter_get_efd(waiter, NULL));
    expect_refusal(ucp_ext_waiter_query(waiter, NULL));
}

static void a_fault_wakes_with_an_error(void)
{
    ext_slow_t slow = ext_slow_create();
    result_t result;

    ext_stream_fault(slow.stream);
    add_busy_stream(slow.stream, &result);
    UCS_CHECK(ucp_ext_waiter_arm(waiter));
    test_gate_open(&slow.gate);
    ck_assert(ext_is_readable(waiter_fd, EXT_PATIENCE_MS));
    ck_assert(UCS_STATUS_IS_ERR(sleep_until(&result)));
    ck_assert_int_ne(result.status, UCS_ERR_CANCELED);
    test_log_expect("\n");

    ck_assert(UCS_STATUS_IS_ERR(
            ucp_ext_waiter_add_stream(waiter, slow.stream, on_done, &result)));
    (void)cuStreamDestroy(slow.stream);
}

static void an_idle_stream_does_not_overtake_its_callbacks(void)
{
    ext_slow_t slow = ext_slow_create();
    result_t first, second;

    add_busy_stream(slow.stream, &first);
    test_gate_open(&slow.gate);
    CU_CHECK(cuStreamSynchronize(slow.stream));
    add_busy_stream(slow.stream, &second);
    UCS_CHECK(sleep_until(&second));
    ck_assert_uint_eq(first.calls, 1);
    ext_slow_finish(&slow);
}

START_TEST(each_wait_ends_once)
{
    finished_work_needs_no_wait();
    a_wait_covers_only_earlier_work();
    an_idle_stream_does_not_overtake_its_callbacks();
    a_wait_added_after_arming_wakes();
    a_callback_may_call_the_waiter();
    destroying_does_not_wait_for_the_gpu();
    bad_arguments_are_refused();
    a_fault_wakes_with_an_error();
}
END_TEST

#define NUM_SPINNERS 32
#define LONG_SPIN_MS 3000

/* Whichever streams get the few CUDA callbacks, one of these has none */
static unsigned spin_ms(int index)
{
    return ((index % 6) == 1) ? (1000 + (20 * (NUM_SPINNERS - index))) :
                                LONG_SPIN_MS;
}

START_TEST(a_sleeper_on_many_streams_stalls_no_other)
{
    CUstream streams[NUM_SPINNERS], other = ext_stream_create();
    result_t results[NUM_SPINNERS];

    for (int i = 0; i < NUM_SPINNERS; ++i) {
        /* A stream's first launch is slow, and would eat into the spins */
        streams[i] = ext_stream_create();
        CU_CHECK(test_kernels_spin(&ext_kernels, 0, 1, streams[i]));
    }
    CU_CHECK(test_kernels_spin(&ext_kernels, 0, 1, other));
    CU_CHECK(cuCtxSynchronize());
    for (int i = 0; i < NUM_SPINNERS; ++i) {
        CU_CHECK(test_kernels_spin(&ext_kernels, spin_ms(i) * EXT_NS_PER_MS, 1,
                                   streams[i]));
        add_busy_stream(streams[i], &results[i]);
    }

    UCS_CHECK(ucp_ext_waiter_arm(waiter));
    ck_assert_uint_le(counters().callbacks_armed, 4);
    CU_CHECK(test_kernels_spin(&ext_kernels, 0, 1, other));
    CU_CHECK(cuStreamSynchronize(other));
    for (int i = 0; i < NUM_SPINNERS; ++i) {
        CU_EXPECT(cuStreamQuery(streams[i]), CUDA_ERROR_NOT_READY);
    }

    for (int i = NUM_SPINNERS - 1; i >= 0; --i) {
        if (spin_ms(i) < LONG_SPIN_MS) {
            UCS_CHECK(sleep_until(&results[i]));
            CU_EXPECT(cuStreamQuery(streams[0]), CUDA_ERROR_NOT_READY);
        }
    }
    for (int i = 0; i < NUM_SPINNERS; ++i) {
        UCS_CHECK(sleep_until(&results[i]));
        CU_CHECK(cuStreamDestroy(streams[i]));
    }
    CU_CHECK(cuStreamDestroy(other));
}
END_TEST

#define NUM_THREADS 6
#define NUM_ROUNDS  100

static void count_atomically(void *arg, ucs_status_t status)
{
    UCS_CHECK(status);
    __atomic_add_fetch((unsigned *)arg, 1, __ATOMIC_RELEASE);
}

/* Any thread's progress may run any other's callback */
static void *add_and_progress(void *context)
{
    unsigned expected = 0, calls = 0;

    CU_CHECK(cuCtxSetCurrent(context));
    for (int i = 0; i < NUM_ROUNDS; ++i) {
        CU_CHECK(test_kernels_spin(&ext_kernels, 50000, 1,
                                   CU_STREAM_PER_THREAD));
        expected += ucp_ext_waiter_add_stream(waiter, CU_STREAM_PER_THREAD,
                                              count_atomically,
                                              &calls) == UCS_INPROGRESS;
        (void)ucp_ext_waiter_arm(waiter);
        ucp_ext_waiter_progress(waiter);
    }
    while (__atomic_load_n(&calls, __ATOMIC_ACQUIRE) < expected) {
        ucp_ext_waiter_progress(waiter);
        sched_yield();
    }
    ck_assert_uint_eq(calls, expected);
    CU_CHECK(cuStreamQuery(CU_STREAM_PER_THREAD));
    return NULL;
}

START_TEST(threads_share_a_waiter)
{
    pthread_t threads[NUM_THREADS];
    CUcontext context;

    CU_CHECK(cuCtxGetCurrent(&context));
    for (int i = 0; i < NUM_THREADS; ++i) {
        ck_assert_int_eq(
                pthread_create(&threads[i], NULL, add_and_progress, context),
                0);
    }
    for (int i = 0; i < NUM_THREADS; ++i) {
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
    }
    ck_assert_uint_gt(counters().waits, 0);
    ck_assert_uint_eq(counters().waiting, 0);
    test_log_expect_none();
}
END_TEST

static struct {
    test_gate_t gate;
    result_t result;
} intruder;

static void cut_in(CUstream stream)
{
    test_gate_park(&intruder.gate, stream);
    add_busy_stream(stream, &intruder.result);
}

START_TEST(the_newest_wait_answers_only_for_earlier_records)
{
    ext_slow_t slow = ext_slow_create();
    result_t results[100], overtaken;
    CUevent passed;

    test_gate_init(&intruder.gate);
    CU_CHECK(cuEventCreate(&passed, CU_EVENT_DISABLE_TIMING));
    for (size_t i = 0; i < TEST_ARRAY_SIZE(results); ++i) {
        add_busy_stream(slow.stream, &results[i]);
    }
    CU_CHECK(cuEventRecord(passed, slow.stream));
    after_next_record = cut_in;
    add_busy_stream(slow.stream, &overtaken);

    test_gate_open(&slow.gate);
    CU_CHECK(cuEventSynchronize(passed));
    test_sleep_ms(EXT_GRACE_MS);
    ck_assert_uint_eq(ucp_ext_waiter_progress(waiter),
                      TEST_ARRAY_SIZE(results));
    ck_assert_uint_eq(counters().queries, 3);

    test_gate_open(&intruder.gate);
    ext_slow_finish(&slow);
    UCS_CHECK(sleep_until(&intruder.result));
    UCS_CHECK(sleep_until(&overtaken));
    CU_CHECK(cuEventDestroy(passed));
}
END_TEST

START_TEST(a_failed_driver_call_loses_no_wait)
{
    const emu_control_t *emulator = test_require_emulator();
    ext_slow_t slow               = ext_slow_create();
    result_t result               = {0};
    ucs_status_t status;

    emulator->fail_call("cuEventRecord", CUDA_ERROR_OUT_OF_MEMORY, 0, 1);
    ck_assert(UCS_STATUS_IS_ERR(
            ucp_ext_waiter_add_stream(waiter, slow.stream, on_done, &result)));
    test_log_expect("cuEventRecord");
    ck_assert_uint_eq(counters().waiting, 0);

    /* It may refuse the sleep, but not allow one that never ends */
    add_busy_stream(slow.stream, &result);
    emulator->fail_call("cuStreamAddCallback", CUDA_ERROR_OUT_OF_MEMORY, 0, 1);
    status = ucp_ext_waiter_arm(waiter);
    ext_slow_finish(&slow);
    ck_assert((status != UCS_OK) ||
              ext_is_readable(waiter_fd, EXT_PATIENCE_MS));
    UCS_CHECK(sleep_until(&result));
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("waiter");
    TCase *tcase = test_add_case(suite, "waiter", setup, teardown);

    tcase_add_test(tcase, each_wait_ends_once);
    tcase_add_test(tcase, a_sleeper_on_many_streams_stalls_no_other);
    tcase_add_test(tcase, threads_share_a_waiter);
    tcase_add_test(tcase, the_newest_wait_answers_only_for_earlier_records);
    tcase_add_test(tcase, a_failed_driver_call_loses_no_wait);
    return test_run_suite(suite);
}
