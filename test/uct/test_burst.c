/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* One thread posts many copies, while another progresses and arms */

#include "rc_fixture.h"

/* NOLINTNEXTLINE(bugprone-suspicious-include) */
#include <uct/cuda_ipc_rc/burst.c>

#include <sched.h>
#include <stdatomic.h>

#define LONG_MS 10000
#define LENGTH  64

/* More than two full batches, and no multiple of one */
#define NUM_COPIES 139

static uct_cuda_rc_burst_t burst;
static uint64_t now = UCX_CUDA_SEC;
static uint32_t posted;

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
    *(bool *)goes_on = uct_cuda_rc_burst_goes_on(&burst, posted, now);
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
    ck_assert(!uct_cuda_rc_burst_goes_on(&burst, posted, now));
}
END_TEST

START_TEST(a_burst_outlasts_a_short_pause_only)
{
    post_singly(40, UCX_CUDA_USEC);
    ck_assert(another_thread_sees_a_burst());

    now += 10 * UCX_CUDA_USEC;
    ck_assert(another_thread_sees_a_burst());

    now += 10 * UCX_CUDA_USEC;
    ck_assert(!another_thread_sees_a_burst());

    post_singly(1, 0);
    ck_assert(another_thread_sees_a_burst());
}
END_TEST

/* It spins, as a thread that had to start would come too late for the burst */
typedef struct {
    atomic_int is_ready;
    atomic_int may_arm;
    bool left_them_gathered;
    rc_completion_t comp;
} sleeper_t;

static void *sleep_until_complete(void *arg)
{
    sleeper_t *sleeper = arg;
    uint64_t copies;

    sleeper->is_ready = 1;
    while (!sleeper->may_arm) {
        sched_yield();
    }

    copies = test_rc_counter("copies");
    for (bool is_first = true; sleeper->comp.num_calls == 0; is_first = false) {
        const ucs_status_t status = rc_node_arm(&rc.node);

        sleeper->left_them_gathered |= is_first &&
                                       (test_rc_counter("copies") == copies) &&
                                       (copies % NUM_COPIES != 0);
        ck_assert((status == UCS_ERR_BUSY) ||
                  rc_node_is_woken(&rc.node, LONG_MS));
        uct_worker_progress(rc.node.worker);
    }
    return NULL;
}

/* Returns whether the other thread's first arm launched nothing */
static bool arm_after_a_burst(void)
{
    sleeper_t sleeper = {0};
    pthread_t thread;

    rc_completion_init(&sleeper.comp, NUM_COPIES);
    ck_assert_int_eq(
            pthread_create(&thread, NULL, sleep_until_complete, &sleeper), 0);
    while (!sleeper.is_ready) {
        sched_yield();
    }

    for (size_t i = 0; i < NUM_COPIES; ++i) {
        UCS_EXPECT(rc_put_at(rc.ep, i * LENGTH, LENGTH, &sleeper.comp),
                   UCS_INPROGRESS);
    }

    sleeper.may_arm = 1;
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    UCS_CHECK(sleeper.comp.uct.status);
    return sleeper.left_them_gathered;
}

START_TEST(an_arm_leaves_the_batch_to_grow_and_still_wakes)
{
    /* A busy machine may spoil any one try, but not for the test's whole time
     */
    while (!arm_after_a_burst()) {
    }

    rc_owner_expect(&rc.owner, rc.remote.address, (size_t)NUM_COPIES * LENGTH,
                    RC_LOCAL_SEED);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("burst");
    TCase *clock = test_add_case(suite, "by_a_model_clock", NULL, NULL);
    TCase *iface = test_add_case(suite, "iface", rc_setup, rc_teardown);

    tcase_add_test(clock, only_many_quick_posts_are_a_burst);
    tcase_add_test(clock, a_burst_outlasts_a_short_pause_only);
    tcase_add_test(iface, an_arm_leaves_the_batch_to_grow_and_still_wakes);
    return test_run_suite(suite);
}
