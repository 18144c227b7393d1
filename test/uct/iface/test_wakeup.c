/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Callbacks go on busy streams only, and no wake-up is lost */

#include "rc_fixture.h"

#include <tools/perf/gpu/test_kernels.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define NUM_STREAMS 16
#define LONG_MS     10000
#define SHORT_MS    30

static bool drops_launches;

/* The module's calls come here first */
CUresult CUDAAPI cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy,
                                unsigned gz, unsigned bx, unsigned by,
                                unsigned bz, unsigned shared, CUstream stream,
                                void **params, void **extra)
{
    __typeof__(cuLaunchKernel) *launch = dlsym(RTLD_NEXT, __func__);

    return drops_launches ? CUDA_SUCCESS :
                            launch(f, gx, gy, gz, bx, by, bz, shared, stream,
                                   params, extra);
}

static void setup_kernel(void)
{
    setenv("UCX_CUDA_IPC_RC_SPIN_TIME", "0", 1);
    rc_setup();
}

/* Such copies report by an event, not by the completion counter */
static void setup_memcpy(void)
{
    setenv("UCX_CUDA_IPC_RC_KERNEL_MAX_SIZE", "0", 1);
    setup_kernel();
}

static void setup_mixed(void)
{
    setenv("UCX_CUDA_IPC_RC_KERNEL_MAX_SIZE", "64k", 1);
    setenv("UCX_CUDA_IPC_RC_DETOUR", "auto", 1);
    setenv("UCX_CUDA_IPC_RC_SPIN_TIME", "5us", 1);
    rc_setup();
}

static void setup_long_spin(void)
{
    setenv("UCX_CUDA_IPC_RC_SPIN_TIME", "20s", 1);
    rc_setup();
}

static uint64_t driver_calls(void)
{
    const emu_control_t *emulator = test_emulator();

    return test_rc_counter("driver_calls") +
           ((emulator != NULL) ? emulator->num_calls(NULL) : 0);
}

/* Gives every stream something to do once, and returns the last */
static CUstream use_all_streams(uct_ep_h eps[NUM_STREAMS])
{
    CUstream stream;

    uct_ep_destroy(rc.ep);
    rc.ep = NULL;
    for (int i = 0; i < NUM_STREAMS; ++i) {
        eps[i] = rc_node_connect(&rc.node, &rc.owner.address);
        stream = rc_find_stream(eps[i]);
    }

    ck_assert_uint_eq(test_rc_counter("streams_open"), NUM_STREAMS);
    return stream;
}

static void destroy_all(uct_ep_h eps[NUM_STREAMS])
{
    for (int i = 0; i < NUM_STREAMS; ++i) {
        uct_ep_destroy(eps[i]);
    }
}

START_TEST(an_idle_interface_makes_no_cuda_call)
{
    uct_ep_h eps[NUM_STREAMS];
    uint64_t calls;

    use_all_streams(eps);
    calls = driver_calls();
    for (int i = 0; i < 1000; ++i) {
        UCS_CHECK(rc_node_arm(&rc.node));
        uct_worker_progress(rc.node.worker);
    }

    ck_assert_uint_eq(driver_calls(), calls);
    ck_assert_uint_eq(test_rc_counter("callbacks_armed"), 0);
    ck_assert(!rc_node_is_woken(&rc.node, SHORT_MS));
    destroy_all(eps);
}
END_TEST

START_TEST(one_busy_stream_of_16_gets_one_callback)
{
    uct_ep_h eps[NUM_STREAMS];
    uint64_t calls, wakeups;
    test_gate_t gate;

    test_gate_init(&gate);
    test_gate_park(&gate, use_all_streams(eps));
    for (size_t i = 0; i < 5; ++i) {
        UCS_EXPECT(rc_put_at(eps[NUM_STREAMS - 1], i * 4096, 4096, NULL),
                   UCS_INPROGRESS);
    }

    UCS_CHECK(rc_node_arm(&rc.node));
    ck_assert_uint_eq(test_rc_counter("callbacks_armed"), 1);

    calls   = driver_calls();
    wakeups = test_rc_counter("wakeups");
    for (int i = 0; i < 1000; ++i) {
        UCS_CHECK(rc_node_arm(&rc.node));
    }
    ck_assert_uint_eq(test_rc_counter("callbacks_armed"), 1);
    ck_assert_uint_eq(driver_calls(), calls);
    ck_assert(!rc_node_is_woken(&rc.node, SHORT_MS));

    test_gate_open(&gate);
    ck_assert(rc_node_is_woken(&rc.node, LONG_MS));
    ck_assert_uint_eq(test_rc_counter("wakeups"), wakeups + 1);

    /* Arming launched the four that were batched */
    test_gate_cleanup(&gate);
    rc_owner_expect(&rc.owner, rc.remote.address, 5 * 4096, RC_LOCAL_SEED);
    UCS_EXPECT(rc_node_arm(&rc.node), UCS_ERR_BUSY);
    rc_node_flush(&rc.node);
    destroy_all(eps);
}
END_TEST

static void keep_busy(const test_kernels_t *kernels, uct_ep_h ep)
{
    CU_CHECK(test_kernels_spin(kernels, 1000000000, 1, rc_find_stream(ep)));
    UCS_EXPECT(rc_put_at(ep, 0, 4096, NULL), UCS_INPROGRESS);
}

/* With 8 streams parked, every other stream of the process would stall */
START_TEST(helpers_take_half_of_the_hardware_queues)
{
    const emu_control_t *emulator = test_require_emulator();
    uct_ep_h eps[NUM_STREAMS];
    test_kernels_t kernels;

    if (_i == 1) {
        setenv("CUDA_DEVICE_MAX_CONNECTIONS", "2", 1);
    }

    CU_CHECK(test_kernels_load(&kernels));
    for (int i = 0; i < 10; ++i) {
        eps[i] = rc_node_connect(&rc.node, &rc.owner.address);
        keep_busy(&kernels, eps[i]);
    }

    UCS_CHECK(rc_node_arm(&rc.node));
    ck_assert_uint_eq(test_rc_counter("callbacks_armed"), 10);
    ck_assert_uint_eq(emulator->num_calls("cuStreamWaitValue32"),
                      (_i == 1) ? 1 : 4);
    ck_assert(rc_node_is_woken(&rc.node, LONG_MS));
    rc_node_flush(&rc.node);
    for (int i = 0; i < 10; ++i) {
        uct_ep_destroy(eps[i]);
    }
}
END_TEST

START_TEST(the_oldest_operation_wakes_the_sleeper)
{
    const CUstream stream = rc_find_stream(rc.ep);
    rc_completion_t oldest, newest;
    test_gate_t first, second;

    test_gate_init(&first);
    test_gate_init(&second);
    rc_completion_init(&oldest, 1);
    rc_completion_init(&newest, 1);
    test_gate_park(&first, stream);
    UCS_EXPECT(rc_put_at(rc.ep, 0, 4096, &oldest), UCS_INPROGRESS);
    test_gate_park(&second, stream);
    UCS_EXPECT(rc_put_at(rc.ep, 4096, 4096, &newest), UCS_INPROGRESS);
    UCS_CHECK(rc_node_arm(&rc.node));

    test_gate_open(&first);
    ck_assert(rc_node_is_woken(&rc.node, LONG_MS));
    uct_iface_progress(rc.node.iface);
    ck_assert_uint_eq(oldest.num_calls, 1);
    ck_assert_uint_eq(newest.num_calls, 0);

    UCS_CHECK(rc_node_arm(&rc.node));
    /* The first callback may not have run yet */
    ck_assert_uint_le(test_rc_counter("callbacks_armed"), 2);
    test_gate_open(&second);
    ck_assert(rc_node_is_woken(&rc.node, LONG_MS));
    UCS_CHECK(rc_node_wait(&rc.node, &newest));
    test_gate_cleanup(&first);
    test_gate_cleanup(&second);
}
END_TEST

/* In the first round the interface has never been armed, as when UCP takes it
 * into use while a thread already sleeps */
START_TEST(a_copy_behind_the_awaited_one_needs_no_signal)
{
    rc_completion_t comp;
    test_gate_t gate;

    rc_hold(rc.ep, &gate);
    rc_completion_init(&comp, 2);
    UCS_EXPECT(rc_put_at(rc.ep, 0, 4096, &comp), UCS_INPROGRESS);
    UCS_CHECK(rc_node_arm(&rc.node));
    UCS_EXPECT(rc_put_at(rc.ep, 4096, 4096, &comp), UCS_INPROGRESS);
    ck_assert(!rc_node_is_woken(&rc.node, 0));

    test_gate_open(&gate);
    ck_assert(rc_node_is_woken(&rc.node, LONG_MS));
    UCS_CHECK(rc_node_wait(&rc.node, &comp));
    test_gate_cleanup(&gate);
}
END_TEST

START_TEST(a_copy_posted_after_arming_wakes_the_sleeper)
{
    for (int round = 0; round < 2; ++round) {
        ck_assert(!rc_node_is_woken(&rc.node, 0));
        UCS_EXPECT(rc_put_at(rc.ep, 0, 4096, NULL), UCS_INPROGRESS);
        ck_assert(rc_node_is_woken(&rc.node, LONG_MS));
        rc_node_flush(&rc.node);
        UCS_CHECK(rc_node_arm(&rc.node));
    }
}
END_TEST

/* The copy never runs, so the counter stays behind. Sleeping, then polling. */
START_TEST(a_cuda_error_ends_the_wait)
{
    const bool sleeps = (_i == 0);
    test_kernels_t kernels;
    rc_completion_t comp;
    CUstream stream;

    CU_CHECK(test_kernels_load(&kernels));
    stream = rc_find_stream(rc.ep);
    CU_CHECK(test_kernels_spin(&kernels, 300000000, 1, stream));
    CU_CHECK(test_kernels_fill(&kernels, 8, 1, 0, stream));
    rc_completion_init(&comp, 1);
    UCS_EXPECT(rc_put_at(rc.ep, 0, 4096, &comp), UCS_INPROGRESS);

    while (comp.num_calls == 0) {
        if (sleeps && (rc_node_arm(&rc.node) == UCS_OK)) {
            ck_assert(rc_node_is_woken(&rc.node, LONG_MS));
        }
        uct_iface_progress(rc.node.iface);
    }

    UCS_EXPECT(comp.uct.status, UCS_ERR_IO_ERROR);
    ck_assert_uint_eq(rc.node.num_errors, 1);
    test_log_expect("CUDA_ERROR_ILLEGAL_ADDRESS");
}
END_TEST

START_TEST(a_late_callback_does_not_delay_the_sleeper)
{
    test_gate_t gate;

    rc_hold(rc.ep, &gate);
    UCS_EXPECT(rc_put_at(rc.ep, 0, 4096, NULL), UCS_INPROGRESS);
    UCS_CHECK(rc_node_arm(&rc.node));
    test_hold_callbacks(2 * LONG_MS);
    test_gate_open(&gate);
    ck_assert(rc_node_is_woken(&rc.node, LONG_MS));

    test_release_callbacks();
    test_gate_cleanup(&gate);
    rc_node_flush(&rc.node);
}
END_TEST

START_TEST(no_callback_outlives_its_interface)
{
    test_gate_t gate;

    rc_hold(rc.ep, &gate);
    UCS_EXPECT(rc_put_at(rc.ep, 0, 4096, NULL), UCS_INPROGRESS);
    UCS_CHECK(rc_node_arm(&rc.node));
    test_hold_callbacks(300);
    test_gate_open(&gate);

    uct_ep_destroy(rc.ep);
    rc.ep = NULL;
    rc_node_close_iface(&rc.node);
    ck_assert(!test_callbacks_are_held());
    test_gate_cleanup(&gate);
}
END_TEST

/* The close cannot wait for the callback. A sanitizer would see its write. */
START_TEST(a_callback_after_the_close_touches_nothing)
{
    const emu_control_t *emulator = test_require_emulator();
    uint64_t wakeups;
    test_gate_t gate;

    rc_hold(rc.ep, &gate);
    UCS_EXPECT(rc_put_at(rc.ep, 0, 4096, NULL), UCS_INPROGRESS);
    UCS_CHECK(rc_node_arm(&rc.node));
    test_hold_callbacks(2 * LONG_MS);
    test_gate_open(&gate);
    rc_node_flush(&rc.node);

    emulator->fail_call("cuStreamSynchronize", CUDA_ERROR_UNKNOWN, 0, 1);
    uct_ep_destroy(rc.ep);
    rc.ep = NULL;
    rc_node_close_iface(&rc.node);
    ck_assert(test_callbacks_are_held());
    test_log_forget();

    wakeups = test_rc_counter("wakeups");
    test_release_callbacks();
    test_gate_cleanup(&gate);
    ck_assert_uint_eq(test_rc_counter("wakeups"), wakeups);
}
END_TEST

/* The driver takes the launch, and nothing runs. First progress, then a close.
 */
START_TEST(a_copy_that_never_reports_its_end_fails)
{
    rc_completion_t comp;

    rc_find_stream(rc.ep);
    drops_launches = true;
    rc_completion_init(&comp, 1);
    UCS_EXPECT(rc_put_at(rc.ep, 0, 4096, &comp), UCS_INPROGRESS);
    if (_i == 0) {
        UCS_EXPECT(rc_node_wait(&rc.node, &comp), UCS_ERR_IO_ERROR);
    } else {
        uct_ep_destroy(rc.ep);
        rc.ep = NULL;
    }
    test_log_expect("have not reported completion");
}
END_TEST

START_TEST(a_copy_that_ends_soon_needs_no_callback)
{
    test_kernels_t kernels;

    CU_CHECK(test_kernels_load(&kernels));
    CU_CHECK(test_kernels_spin(&kernels, 20000000, 1, rc_find_stream(rc.ep)));
    UCS_EXPECT(rc_put_at(rc.ep, 0, 4096, NULL), UCS_INPROGRESS);
    UCS_EXPECT(rc_node_arm(&rc.node), UCS_ERR_BUSY);
    ck_assert_uint_eq(uct_iface_progress(rc.node.iface), 1);
    ck_assert_uint_eq(test_rc_counter("callbacks_armed"), 0);
}
END_TEST

#define STRESS_POSTERS  3
#define STRESS_ROUNDS   400
#define STRESS_DELAY_NS 500000

static pthread_mutex_t iface_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int posters_left;

typedef struct {
    uct_completion_t comp;
    atomic_int is_done;
    uct_ep_h ep;
    CUstream stream;
    uint64_t random;
    pthread_t thread;
} poster_t;

static void poster_on_completion(uct_completion_t *comp)
{
    UCS_CHECK(comp->status);
    ucs_container_of(comp, poster_t, comp)->is_done = 1;
}

/* It does not progress while it waits, so only a woken sleeper lets it go on */
static void *poster_main(void *arg)
{
    poster_t *poster = arg;

    for (int round = 0; round < STRESS_ROUNDS; ++round) {
        const int count = 1 + test_random(&poster->random, 4);

        poster->comp    = (uct_completion_t){.func  = poster_on_completion,
                                             .count = count};
        poster->is_done = 0;
        for (int i = 0; i < count; ++i) {
            const uct_iov_t iov = {
                    .buffer = (void *)rc.local,
                    .count  = 1,
                    .length = 1u << test_random(&poster->random, 21)};

            usleep(test_random(&poster->random, 4) * 20);
            pthread_mutex_lock(&iface_lock);
            UCS_EXPECT(uct_ep_put_zcopy(poster->ep, &iov, 1, rc.remote.address,
                                        rc.rkey.rkey, &poster->comp),
                       UCS_INPROGRESS);
            if (test_random(&poster->random, 8) == 0) {
                uct_iface_progress(rc.node.iface);
            }
            pthread_mutex_unlock(&iface_lock);
        }

        while (!poster->is_done) {
            usleep(10);
        }
    }

    /* A last copy, so that the sleeper sees the count */
    pthread_mutex_lock(&iface_lock);
    --posters_left;
    UCS_EXPECT(rc_put_at(poster->ep, 0, 1, NULL), UCS_INPROGRESS);
    pthread_mutex_unlock(&iface_lock);
    return NULL;
}

START_TEST(no_wakeup_is_lost_under_stress)
{
    const int num_posters = 1 + (_i % STRESS_POSTERS);
    poster_t posters[STRESS_POSTERS];
    uint64_t random = _i;
    test_kernels_t kernels;
    bool may_sleep;

    CU_CHECK(test_kernels_load(&kernels));
    posters_left = num_posters;
    for (int i = 0; i < num_posters; ++i) {
        posters[i].ep     = rc_node_connect(&rc.node, &rc.owner.address);
        posters[i].stream = rc_find_stream(posters[i].ep);
        posters[i].random = (_i * STRESS_POSTERS) + i;
    }
    for (int i = 0; i < num_posters; ++i) {
        ck_assert_int_eq(pthread_create(&posters[i].thread, NULL, poster_main,
                                        &posters[i]),
                         0);
    }

    while (posters_left > 0) {
        pthread_mutex_lock(&iface_lock);

        /* An idle GPU ends each copy before the sleeper has woken, and so
         * would never need a callback */
        if (test_random(&random, 16) == 0) {
            CU_CHECK(test_kernels_spin(
                    &kernels, STRESS_DELAY_NS, 1,
                    posters[test_random(&random, num_posters)].stream));
        }

        for (uint32_t calls = test_random(&random, 3); calls > 0; --calls) {
            uct_iface_progress(rc.node.iface);
        }
        may_sleep = (rc_node_arm(&rc.node) == UCS_OK) && (posters_left > 0);
        pthread_mutex_unlock(&iface_lock);

        if (may_sleep && !rc_node_is_woken(&rc.node, LONG_MS)) {
            ck_abort_msg("a wake-up was lost");
        }
    }

    for (int i = 0; i < num_posters; ++i) {
        ck_assert_int_eq(pthread_join(posters[i].thread, NULL), 0);
    }
    rc_node_flush(&rc.node);
    for (int i = 0; i < num_posters; ++i) {
        uct_ep_destroy(posters[i].ep);
    }
    ck_assert_uint_gt(test_rc_counter("callbacks_armed"), 0);
}
END_TEST

int main(void)
{
    Suite *suite  = suite_create("wakeup");
    TCase *wakeup = test_add_case(suite, "kernel", setup_kernel, rc_teardown);
    TCase *by_memcpy = test_add_case(suite, "memcpy", setup_memcpy,
                                     rc_teardown);
    TCase *mixed     = test_add_case(suite, "mixed", setup_mixed, rc_teardown);
    TCase *spin = test_add_case(suite, "spin", setup_long_spin, rc_teardown);

    tcase_add_test(wakeup, an_idle_interface_makes_no_cuda_call);
    tcase_add_test(wakeup, one_busy_stream_of_16_gets_one_callback);
    tcase_add_test(wakeup, the_oldest_operation_wakes_the_sleeper);
    tcase_add_test(wakeup, a_copy_posted_after_arming_wakes_the_sleeper);
    tcase_add_test(wakeup, a_copy_behind_the_awaited_one_needs_no_signal);
    tcase_add_loop_test(wakeup, a_cuda_error_ends_the_wait, 0, 2);
    tcase_add_test(wakeup, no_callback_outlives_its_interface);
    tcase_add_test(wakeup, a_callback_after_the_close_touches_nothing);
    tcase_add_loop_test(wakeup, a_copy_that_never_reports_its_end_fails, 0, 2);
    tcase_add_loop_test(wakeup, helpers_take_half_of_the_hardware_queues, 0, 2);
    tcase_add_loop_test(wakeup, no_wakeup_is_lost_under_stress, 0,
                        STRESS_POSTERS);
    tcase_add_test(wakeup, a_late_callback_does_not_delay_the_sleeper);
    tcase_add_test(by_memcpy, a_late_callback_does_not_delay_the_sleeper);
    tcase_add_test(by_memcpy, the_oldest_operation_wakes_the_sleeper);
    tcase_add_loop_test(by_memcpy, a_cuda_error_ends_the_wait, 0, 2);
    tcase_add_loop_test(mixed, no_wakeup_is_lost_under_stress, 1,
                        STRESS_POSTERS);
    tcase_add_test(spin, a_copy_that_ends_soon_needs_no_callback);
    return test_run_suite(suite);
}
