/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Sleeping on the worker's descriptor, and what progress costs */

#include "cases.h"
#include "ext_fixture.h"

/* Nothing ever matches it, so only its stream can wake a sleeper */
static void *post_recv(ucp_tag_t tag, CUstream stream)
{
    void *request = ucp_ext_tag_recv_nbx(ext, NULL, 0, tag, EXT_FULL_TAG,
                                         stream, NULL);

    if (!UCS_PTR_IS_PTR(request)) {
        ck_abort_msg("no request");
    }
    return request;
}

static void cancel(void *request)
{
    ucp_ext_request_cancel(ext, request);
    UCS_EXPECT(ext_wait(request), UCS_ERR_CANCELED);
}

static void only_waiting_streams_get_a_callback(void)
{
    CUstream idle     = ext_stream_create();
    ext_slow_t slow   = ext_slow_create();
    void *requests[3] = {post_recv(0, idle)};
    uint64_t queries;
    double start;
    int fd;

    ext_arm();
    ck_assert_uint_eq(ext_counters().callbacks_armed, 0);

    requests[1] = post_recv(1, slow.stream);
    requests[2] = post_recv(2, slow.stream);
    for (int i = 0; i < 3; ++i) {
        fd = ext_arm();
        ck_assert_uint_eq(ext_counters().callbacks_armed, 1);
    }

    /* The poller's intervals soon reach 20 ms */
    ck_assert(!ext_is_readable(fd, 200));
    start   = test_time_seconds();
    queries = ext_counters().queries;
    ck_assert(!ext_is_readable(fd, 100));
    queries = ext_counters().queries - queries;
    ck_assert_double_le(queries, 2 + (test_time_seconds() - start) / 0.02);

    ext_slow_finish(&slow);
    ck_assert(ext_is_readable(fd, EXT_PATIENCE_MS));
    ck_assert_uint_gt(ext_counters().wakeups, 0);
    EXT_PROGRESS_UNTIL(ext_counters().waiting == 0);
    ck_assert(!ext_is_readable(ext_arm(), EXT_GRACE_MS));
    ck_assert_uint_eq(ext_counters().callbacks_armed, 1);

    for (size_t i = 0; i < TEST_ARRAY_SIZE(requests); ++i) {
        cancel(requests[i]);
    }
    CU_CHECK(cuStreamDestroy(idle));
}

static void a_late_callback_does_not_delay_the_sleeper(void)
{
    ext_slow_t slow = ext_slow_create();
    void *request   = post_recv(0, slow.stream);
    const int fd    = ext_arm();

    test_hold_callbacks(2 * EXT_PATIENCE_MS);
    test_gate_open(&slow.gate);
    ck_assert(ext_is_readable(fd, EXT_PATIENCE_MS));
    test_release_callbacks();
    ext_slow_finish(&slow);
    cancel(request);
}

static void arming_sees_a_stream_that_got_there(void)
{
    ext_slow_t slow = ext_slow_create();
    void *request   = post_recv(0, slow.stream);

    /* The signal has come and gone by the second arming */
    ck_assert(!ext_is_readable(ext_arm(), 0));
    ext_slow_finish(&slow);
    CU_CHECK(cuCtxSynchronize());
    UCS_EXPECT(ucp_ext_worker_arm(ext), UCS_ERR_BUSY);
    UCS_EXPECT(ucp_ext_worker_arm(ext), UCS_ERR_BUSY);
    cancel(request);
}

static void a_post_after_arming_wakes(void)
{
    ext_slow_t slow = ext_slow_create();
    const int fd    = ext_arm();
    void *request   = post_recv(0, slow.stream);

    ck_assert(ext_is_readable(fd, 0));
    cancel(request);
    ext_slow_finish(&slow);
}

static void a_cancelled_wait_does_not_hide_the_next(void)
{
    ext_slow_t slow = ext_slow_create();
    void *first     = post_recv(0, slow.stream), *second;
    test_gate_t later;
    int fd;

    test_gate_init(&later);
    test_gate_park(&later, slow.stream);
    second = post_recv(1, slow.stream);
    ext_arm();
    cancel(first);
    test_gate_open(&slow.gate);

    fd = ext_arm();
    test_gate_open(&later);
    ck_assert(ext_is_readable(fd, EXT_PATIENCE_MS));
    ext_slow_finish(&slow);
    cancel(second);
}

#define NUM_STREAMS 64
#define FEW         1000
#define MANY        10000

static uint64_t queries_by_empty_progress(void)
{
    const uint64_t before = ext_counters().queries;

    for (int i = 0; i < NUM_STREAMS; ++i) {
        ck_assert_uint_eq(ucp_ext_worker_progress(ext), 0);
    }
    return ext_counters().queries - before;
}

static void progress_does_not_grow_with_the_operations(void)
{
    static void *requests[MANY];
    CUstream streams[NUM_STREAMS];
    uint64_t with_few = 0, before;
    test_gate_t gate;

    test_gate_init(&gate);
    for (int i = 0; i < NUM_STREAMS; ++i) {
        streams[i] = ext_stream_create();
    }
    for (int i = 0; i < NUM_STREAMS; ++i) {
        test_gate_park(&gate, streams[i]);
    }
    for (int i = 0; i < MANY; ++i) {
        if (i == FEW) {
            with_few = queries_by_empty_progress();
        }
        requests[i] = post_recv(i, streams[i % NUM_STREAMS]);
    }

    ck_assert_uint_eq(ext_counters().waiting, MANY);
    ck_assert((with_few > 0) && (with_few <= 8 * NUM_STREAMS));
    ck_assert_uint_le(queries_by_empty_progress(), with_few);

    test_gate_cleanup(&gate);
    before = ext_counters().queries;
    EXT_PROGRESS_UNTIL(ext_counters().waiting == 0);
    ck_assert_uint_le(ext_counters().queries - before, MANY);
    for (int i = 0; i < MANY; ++i) {
        cancel(requests[i]);
    }
    for (int i = 0; i < NUM_STREAMS; ++i) {
        CU_CHECK(cuStreamDestroy(streams[i]));
    }
}

START_TEST(a_sleeper_wakes_for_its_streams)
{
    static const ext_step_t steps[] = {
            only_waiting_streams_get_a_callback,
            arming_sees_a_stream_that_got_there,
            a_post_after_arming_wakes,
            a_cancelled_wait_does_not_hide_the_next,
            a_late_callback_does_not_delay_the_sleeper,
            NULL};

    ext_run_alone(&ext_over_tcp, steps);
}
END_TEST

START_TEST(many_operations_may_wait)
{
    static const ext_step_t steps[] = {
            progress_does_not_grow_with_the_operations, NULL};

    ext_run_alone(&ext_over_self, steps);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("progress");
    TCase *tcase = test_add_case(suite, "progress", NULL, NULL);

    tcase_add_test(tcase, a_sleeper_wakes_for_its_streams);
    tcase_add_test(tcase, many_operations_may_wait);
    add_threads_case(suite);
    return test_run_suite(suite);
}
