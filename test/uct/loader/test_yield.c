/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* One thread posts to a UCP worker, and another arms it through the loader.
 * Both run by a model clock, and the copies are held back. */

#include "rc_fixture.h"

#include <test_ucp.h>
#include <uct/cuda_ipc_rc/copy/burst.h>

#include <dlfcn.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LENGTH ((size_t)4096)

/* Fewer than a batch */
#define BURST (UCT_CUDA_RC_BURST_LENGTH + 8)

#define TRIAL (UCT_CUDA_RC_BURST_FIRST_TRIAL + 1)

/* An arm that has read the clock so often is spinning */
#define SPIN_READS 50

static const struct {
    unsigned num_puts;
    bool is_multi, by_poster, by_wait;
    bool sleeps, spins;
} * scene, scenes[] = {{.num_puts = BURST, .is_multi = true, .sleeps = true},
                       {.num_puts = TRIAL, .is_multi = true, .spins = true},
                       {.num_puts = 1, .is_multi = true},
                       {.num_puts = BURST, .is_multi = true, .by_wait = true},
                       {.num_puts = BURST, .is_multi = true, .by_poster = true},
                       {.num_puts = BURST},
                       {.num_puts = TRIAL}};

static ucp_worker_h worker;
static uint64_t start_time;
static unsigned num_sleeps, num_spins;

static _Thread_local uint64_t model_time;    /* Zero for the real clock */
static _Thread_local unsigned reads_to_spin; /* Counts down to zero */

static void on_another_thread(void *(*func)(void *))
{
    pthread_t thread;

    ck_assert_int_eq(pthread_create(&thread, NULL, func, NULL), 0);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
}

/* Never returns while another thread has the worker's lock */
static void *take_the_lock(void *unused)
{
    int fd;

    UCS_CHECK(ucp_worker_get_efd(worker, &fd));
    return NULL;
}

/* The module's calls of this function and the next come here first */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    __typeof__(clock_gettime) *read_clock = dlsym(RTLD_NEXT, __func__);

    if ((model_time == 0) || (clock != CLOCK_MONOTONIC)) {
        return read_clock(clock, time);
    }

    if ((reads_to_spin > 0) && (--reads_to_spin == 0)) {
        ++num_spins;
        on_another_thread(take_the_lock);
    }

    model_time += 20;
    *time = (struct timespec){model_time / UCX_CUDA_SEC,
                              model_time % UCX_CUDA_SEC};
    return 0;
}

int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
          const sigset_t *mask)
{
    __typeof__(ppoll) *real_ppoll = dlsym(RTLD_NEXT, __func__);
    int fd;

    if (model_time != 0) {
        ++num_sleeps;
        on_another_thread(take_the_lock);
        UCS_CHECK(ucp_worker_get_efd(worker, &fd));
        ck_assert_int_eq(fds[0].fd, fd);
        ck_assert((timeout->tv_sec == 0) &&
                  (timeout->tv_nsec < (long)UCX_CUDA_MSEC));
    }

    return real_ppoll(fds, count, timeout, mask);
}

static void *arm(void *unused)
{
    model_time    = start_time;
    reads_to_spin = scene->by_poster ? 0 : SPIN_READS;
    if (scene->by_wait) {
        UCS_CHECK(ucp_worker_wait(worker));
    } else {
        UCS_EXPECT(ucp_worker_arm(worker),
                   ((scene->num_puts < BURST) ? UCS_ERR_BUSY : UCS_OK));
    }
    model_time = 0;
    return NULL;
}

static void put(test_ucp_t *ucp, CUdeviceptr buffer,
                const test_ucp_window_t *window, unsigned count)
{
    for (size_t i = 0; i < count; ++i) {
        ucs_status_ptr_t request = ucp_put_nbx(
                ucp->ep, (void *)(buffer + (i * LENGTH)), LENGTH,
                window->address + (i * LENGTH), window->rkey,
                &test_ucp_no_param);

        ck_assert(UCS_PTR_IS_PTR(request));
        ucp_request_free(request);
    }
}

static void flush(test_ucp_t *ucp)
{
    UCS_CHECK(
            test_ucp_wait(ucp, ucp_ep_flush_nbx(ucp->ep, &test_ucp_no_param)));
}

static void play(test_ucp_t *ucp)
{
    const CUdeviceptr buffer = test_alloc_pattern(BURST * LENGTH,
                                                  1 + ucp->is_first);
    test_ucp_window_t window;
    test_gate_t gate;

    worker = ucp->worker;
    test_ucp_window_open(ucp, buffer, BURST * LENGTH, &window);
    if (ucp->is_first) {
        put(ucp, buffer, &window, 1);
        flush(ucp);
    }

    /* No message may come from here on, or be left unread */
    test_ucp_barrier(ucp);
    if (ucp->is_first) {
        while (ucp_worker_progress(worker) ||
               (ucp_worker_arm(worker) != UCS_OK)) {
        }

        test_gate_init(&gate);
        test_gate_park(&gate, rc_last_stream());
        usleep(UCT_CUDA_RC_BURST_IDLE_TIME / UCX_CUDA_USEC);
        model_time = ucx_cuda_now();
        put(ucp, buffer, &window, scene->num_puts);
        start_time = model_time;
        model_time = 0;

        if (scene->by_poster) {
            arm(NULL);
        } else {
            on_another_thread(arm);
        }
        ck_assert_uint_eq(num_sleeps, scene->sleeps);
        ck_assert_uint_eq(num_spins, scene->spins);
        test_gate_cleanup(&gate);
        flush(ucp);
    }

    test_peer_barrier(ucp->peer);
    test_ucp_window_close(ucp, &window);
    test_expect_pattern(buffer, scene->num_puts * LENGTH, 2);
}

START_TEST(an_arm_waits_only_for_another_thread_and_outside_the_lock)
{
    const test_ucp_options_t options = {.threads = scenes[_i].is_multi};

    scene = &scenes[_i];
    setenv("UCX_CUDA_IPC_RC_DETOUR", "off", 1);
    test_ucp_run_pair(&options, play);
}
END_TEST

static void restart_with_loader(char **argv)
{
    const char *preload = getenv("LD_PRELOAD");
    char *value;

    /* The loader comes before ASan's runtime, and replaces none of it */
    if ((asprintf(&value, "verify_asan_link_order=0:%s",
                  getenv("ASAN_OPTIONS")) >= 0) &&
        (setenv("ASAN_OPTIONS", value, 1) == 0) &&
        (asprintf(&value, "%s/libucx_cuda_rc_loader.so:%s",
                  getenv("UCX_MODULE_DIR"),
                  (preload != NULL) ? preload : "") >= 0) &&
        (setenv("LD_PRELOAD", value, 1) == 0)) {
        execl("/proc/self/exe", argv[0], "restarted", NULL);
    }

    perror("restarting with the loader");
    exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    Suite *suite;

    if (argc == 1) {
        restart_with_loader(argv);
    }

    suite = suite_create("yield");
    tcase_add_loop_test(
            test_add_case(suite, "yield", NULL, NULL),
            an_arm_waits_only_for_another_thread_and_outside_the_lock, 0,
            TEST_ARRAY_SIZE(scenes));
    return test_run_suite(suite);
}
