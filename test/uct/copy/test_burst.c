/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* One thread posts many copies, while another progresses and arms */

#include "rc_fixture.h"

#include <common/copy_kernel.h>
#include <uct/cuda_ipc_rc/copy/burst.h>

#include <dlfcn.h>
#include <stdlib.h>

#define LONG_MS 10000
#define LENGTH  64

/* More than two full batches, and no multiple of one */
#define NUM_COPIES 139

static uct_cuda_rc_burst_t burst;
static uint64_t now = UCX_CUDA_SEC;
static uint32_t posted;

static _Thread_local const struct timespec *frozen_time;

/* The module's calls come here first. With the clock frozen, the posts are a
 * burst however slow the machine is. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    __typeof__(clock_gettime) *read_clock = dlsym(RTLD_NEXT, __func__);

    if ((frozen_time == NULL) || (clock != CLOCK_MONOTONIC)) {
        return read_clock(clock, time);
    }

    *time = *frozen_time;
    return 0;
}

static void on_another_thread(void *(*func)(void *), void *arg)
{
    pthread_t thread;

    ck_assert_int_eq(pthread_create(&thread, NULL, func, arg), 0);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
}

static void post_singly(unsigned count, uint64_t interval)
{
    for (unsigned i = 0; i < count; ++i) {
        now += interval;
        uct_cuda_rc_burst_measure(&burst, ++posted, now);
    }
}

static void *look(void *goes_on)
{
    const struct timespec time = {now / UCX_CUDA_SEC, now % UCX_CUDA_SEC};

    frozen_time      = &time;
    *(bool *)goes_on = uct_cuda_rc_burst_goes_on(&burst);
    frozen_time      = NULL;
    return NULL;
}

static bool another_thread_sees_a_burst(void)
{
    bool goes_on;

    on_another_thread(look, &goes_on);
    return goes_on;
}

START_TEST(only_many_quick_posts_are_a_burst)
{
    post_singly(100, 20 * UCX_CUDA_USEC);
    ck_assert(!another_thread_sees_a_burst());

    now += UCX_CUDA_SEC;
    post_singly(20, UCX_CUDA_USEC);
    ck_assert(!another_thread_sees_a_burst());

    post_singly(20, UCX_CUDA_USEC);
    ck_assert(another_thread_sees_a_burst());
    ck_assert(!uct_cuda_rc_burst_goes_on(&burst));
}
END_TEST

START_TEST(a_burst_outlasts_a_short_pause_only)
{
    post_singly(40, UCX_CUDA_USEC);
    ck_assert(another_thread_sees_a_burst());

    now += UCT_CUDA_RC_BURST_TIME / 2;
    ck_assert(another_thread_sees_a_burst());

    now += UCT_CUDA_RC_BURST_TIME / 2;
    ck_assert(!another_thread_sees_a_burst());
}
END_TEST

static void *take_trial(void *is_taken)
{
    *(bool *)is_taken = uct_cuda_rc_burst_take_trial(&burst, posted);
    return NULL;
}

/* At the rate of a thread that waits for each copy */
static unsigned posts_until_a_trial(void)
{
    bool is_taken  = false;
    unsigned count = 0;

    for (; !is_taken; ++count) {
        post_singly(1, 10 * UCX_CUDA_USEC);
        ck_assert(!uct_cuda_rc_burst_take_trial(&burst, posted));
        on_another_thread(take_trial, &is_taken);
    }

    return count;
}

START_TEST(trials_grow_rare_until_a_pause_or_a_burst)
{
    static const unsigned intervals[] = {4, 8, 16, 32, 64, 64};

    for (int round = 0; round < 2; ++round) {
        post_singly(1, UCX_CUDA_SEC);
        for (size_t i = 0; i < TEST_ARRAY_SIZE(intervals); ++i) {
            ck_assert_uint_eq(posts_until_a_trial(), intervals[i]);
        }
    }

    while (!another_thread_sees_a_burst()) {
        post_singly(1, UCX_CUDA_USEC);
    }
    ck_assert_uint_eq(posts_until_a_trial(), intervals[0]);
}
END_TEST

static void *arm_at(void *time)
{
    frozen_time = time;
    UCS_CHECK(rc_node_arm(&rc.node));
    frozen_time = NULL;
    return NULL;
}

static void setup(void)
{
    setenv("UCX_CUDA_IPC_RC_SPIN_TIME", "0", 1);
    rc_setup();
}

START_TEST(an_arm_lets_the_batch_grow_until_a_flush)
{
    const bool flushes = _i;
    struct timespec time;
    rc_completion_t comp;
    test_gate_t gate;
    uint64_t copies;

    rc_hold(rc.ep, &gate);
    rc_completion_init(&comp, NUM_COPIES);
    ck_assert_int_eq(clock_gettime(CLOCK_MONOTONIC, &time), 0);

    frozen_time = &time;
    for (size_t i = 0; i < NUM_COPIES; ++i) {
        UCS_EXPECT(rc_put_at(rc.ep, i * LENGTH, LENGTH, &comp), UCS_INPROGRESS);
    }
    if (flushes) {
        UCS_EXPECT(uct_ep_flush(rc.ep, 0, NULL), UCS_INPROGRESS);
    }
    frozen_time = NULL;

    copies = test_rc_counter("copies");
    on_another_thread(arm_at, &time);
    ck_assert_uint_eq(test_rc_counter("copies"), copies);
    ck_assert_uint_eq(test_rc_counter("callbacks_armed"), flushes);

    /* The timed wake-up fires although no copy has completed. Otherwise nobody
     * would launch the rest. */
    ck_assert(flushes || rc_node_is_woken(&rc.node, LONG_MS));
    test_gate_cleanup(&gate);
    UCS_CHECK(rc_node_wait(&rc.node, &comp));
    rc_owner_expect(&rc.owner, rc.remote.address, (size_t)NUM_COPIES * LENGTH,
                    RC_LOCAL_SEED);
}
END_TEST

static void drop(uct_pending_req_t *request, void *unused)
{
}

/* A request is queued every microsecond. An arm that sees a burst adds no
 * callback. */
START_TEST(pending_requests_prolong_a_burst_for_a_while)
{
    static uct_pending_req_t
            requests[2 * UCT_CUDA_RC_BURST_PENDING_TIME / UCX_CUDA_USEC];
    const size_t count = TEST_ARRAY_SIZE(requests) / ((_i == 0) ? 4 : 1);
    struct timespec time;
    test_gate_t gate;

    rc_hold(rc.ep, &gate);
    time = (struct timespec){.tv_sec = (ucx_cuda_now() / UCX_CUDA_SEC) + 1};
    frozen_time = &time;
    while (rc_put_at(rc.ep, 0, LENGTH, NULL) == UCS_INPROGRESS) {
    }
    for (size_t i = 0; i < count; ++i) {
        time.tv_nsec += UCX_CUDA_USEC;
        UCS_CHECK(uct_ep_pending_add(rc.ep, &requests[i], 0));
    }
    frozen_time = NULL;

    on_another_thread(arm_at, &time);
    ck_assert_uint_eq(test_rc_counter("callbacks_armed"), _i);
    uct_ep_pending_purge(rc.ep, drop, NULL);
    test_gate_cleanup(&gate);
    rc_node_flush(&rc.node);
}
END_TEST

START_TEST(batches_are_large_behind_a_long_backlog)
{
    const size_t large = UCX_CUDA_COPY_MAX_LARGE_SEGS;
    uint64_t launches  = 0;
    test_gate_t gate;

    /* The first is launched alone, as the stream is idle */
    rc_hold(rc.ep, &gate);
    for (size_t i = 0; i <= 3 * large; ++i) {
        UCS_EXPECT(rc_put_at(rc.ep, i * LENGTH, LENGTH, NULL), UCS_INPROGRESS);
        if (i == large) {
            launches = test_rc_counter("kernel_launches");
            ck_assert_uint_gt(launches, large / 64);
        }
    }

    ck_assert_uint_eq(test_rc_counter("kernel_launches"), launches + 2);
    test_gate_cleanup(&gate);
    rc_node_flush(&rc.node);
    rc_owner_expect(&rc.owner, rc.remote.address, 3 * large * LENGTH,
                    RC_LOCAL_SEED);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("burst");
    TCase *clock = test_add_case(suite, "by_a_model_clock", NULL, NULL);
    TCase *iface = test_add_case(suite, "iface", setup, rc_teardown);

    tcase_add_test(clock, only_many_quick_posts_are_a_burst);
    tcase_add_test(clock, a_burst_outlasts_a_short_pause_only);
    tcase_add_test(clock, trials_grow_rare_until_a_pause_or_a_burst);
    tcase_add_loop_test(iface, an_arm_lets_the_batch_grow_until_a_flush, 0, 2);
    tcase_add_loop_test(iface, pending_requests_prolong_a_burst_for_a_while, 0,
                        2);
    tcase_add_test(iface, batches_are_large_behind_a_long_backlog);
    return test_run_suite(suite);
}
