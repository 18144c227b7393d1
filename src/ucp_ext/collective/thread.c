/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "thread.h"
#include "progress.h"
#include "registry.h"

#include <common/clock.h>
#include <common/thread.h>
#include <ucp_ext/base/check.h>
#include <ucs/sys/math.h>

#include <sched.h>
#include <string.h>

/* One step of a round often follows another this soon */
#define UCP_EXT_COLL_THREAD_SPIN_TIME (200 * UCX_CUDA_USEC)

/* It naps on for the first of these after the last collective, and then for at
 * most the second at a time */
#define UCP_EXT_COLL_THREAD_LINGER (20 * UCX_CUDA_MSEC)
#define UCP_EXT_COLL_THREAD_NAP    (500 * UCX_CUDA_USEC)

/* Within this time, the thread that has started a collective may wait for it */
#define UCP_EXT_COLL_THREAD_COURTESY (50 * UCX_CUDA_USEC)

/* How old a last call on a board may be */
#define UCP_EXT_COLL_THREAD_CALL_AGE (10 * UCX_CUDA_MSEC)

/* Under the registry's lock */
static struct {
    pthread_t thread;
    pthread_cond_t wakeup;
    int is_running;
    int is_stopping;
    uint64_t sleeps_until; /* Zero while it is awake */
    uint64_t needed_at;    /* The last time that a group had no waiter */
    uint64_t call_due;     /* When to put it on the boards, or zero */
    char last_call[UCP_EXT_COLL_CALL_SIZE];
} ucp_ext_coll_thread;

static int ucp_ext_coll_thread_is_needed(const ucp_ext_coll_group_t *group)
{
    return group->is_busy && (group->num_waiters == 0);
}

static void ucp_ext_coll_thread_post_call(void)
{
    ucp_ext_coll_group_t *group;

    ucp_ext_coll_thread.call_due = 0;
    ucs_list_for_each (group, &ucp_ext_coll_groups, link) {
        if (group->board != NULL) {
            ucp_ext_coll_seat_set_call(ucp_ext_coll_seat_of(group, group->rank),
                                       ucp_ext_coll_thread.last_call);
        }
    }
}

static void ucp_ext_coll_thread_sleep(uint64_t now)
        UCX_CUDA_REQUIRES(ucp_ext_coll_registry_lock)
{
    const ucp_ext_coll_group_t *group;
    uint64_t active_at = 0, idle_time;
    int is_busy        = (ucp_ext_coll_thread.call_due != 0);

    ucs_list_for_each (group, &ucp_ext_coll_groups, link) {
        const uint64_t latest = group->active_at;

        active_at = ucs_max(active_at, latest);
        is_busy |= group->is_busy;
    }

    idle_time = (now > active_at) ? (now - active_at) : 0;
    if (is_busy || (idle_time < UCP_EXT_COLL_THREAD_LINGER)) {
        const uint64_t nap = ucp_ext_coll_nap_time(
                now - ucs_min(now, ucp_ext_coll_thread.needed_at));

        ucp_ext_coll_thread.sleeps_until =
                now + ucs_max(ucp_ext_coll_nap_time(idle_time),
                              ucs_min(nap, UCP_EXT_COLL_THREAD_NAP));
        ucx_cuda_cond_wait_until(&ucp_ext_coll_thread.wakeup,
                                 &ucp_ext_coll_registry_lock,
                                 ucp_ext_coll_thread.sleeps_until);
    } else {
        ucp_ext_coll_thread.sleeps_until = UINT64_MAX;
        pthread_cond_wait(&ucp_ext_coll_thread.wakeup,
                          &ucp_ext_coll_registry_lock);
    }
    ucp_ext_coll_thread.sleeps_until = 0;
}

/* Returns once no group has got on for a while, with the last time that one
 * needed it, or zero */
static uint64_t ucp_ext_coll_thread_run_groups(void)
{
    uint64_t spins_until = 0, needed_at = 0;
    ucp_ext_coll_group_t *group = NULL;
    int may_go_on;

    do {
        const uint64_t now = ucx_cuda_now();

        may_go_on = 0;
        while ((group = ucp_ext_coll_group_next(
                        group, ucp_ext_coll_thread_is_needed)) != NULL) {
            if ((spins_until == 0) &&
                (now < group->active_at + UCP_EXT_COLL_THREAD_COURTESY)) {
                continue;
            }

            needed_at = now;
            if (ucp_ext_coll_poll(group, spins_until != 0)) {
                spins_until = ucx_cuda_now() + UCP_EXT_COLL_THREAD_SPIN_TIME;
            }
            may_go_on |= group->is_busy && !group->awaits_stream;
        }
    } while (may_go_on && (ucx_cuda_now() < spins_until) &&
             (sched_yield() == 0));
    return needed_at;
}

static void *ucp_ext_coll_thread_main(void *unused)
{
    pthread_mutex_lock(&ucp_ext_coll_registry_lock);
    while (!ucp_ext_coll_thread.is_stopping) {
        const uint64_t now = ucx_cuda_now();
        uint64_t needed_at;

        if ((ucp_ext_coll_thread.call_due != 0) &&
            (now >= ucp_ext_coll_thread.call_due)) {
            ucp_ext_coll_thread_post_call();
        }

        ucp_ext_coll_thread_sleep(now);
        pthread_mutex_unlock(&ucp_ext_coll_registry_lock);
        needed_at = ucp_ext_coll_thread_run_groups();
        pthread_mutex_lock(&ucp_ext_coll_registry_lock);
        ucp_ext_coll_thread.needed_at = ucs_max(ucp_ext_coll_thread.needed_at,
                                                needed_at);
    }
    pthread_mutex_unlock(&ucp_ext_coll_registry_lock);
    return NULL;
}

/* The parent's groups stay as they are, and are in no list */
static void ucp_ext_coll_thread_in_child(void)
{
    memset(&ucp_ext_coll_thread, 0, sizeof(ucp_ext_coll_thread));
    pthread_mutex_init(&ucp_ext_coll_registry_lock, NULL);
    ucs_list_head_init(&ucp_ext_coll_groups);
}

static void ucp_ext_coll_thread_init(void)
{
    if ((pthread_atfork(NULL, NULL, ucp_ext_coll_thread_in_child) != 0) ||
        (atexit(ucp_ext_coll_shutdown) != 0)) {
        ucs_warn("no memory for the groups' handlers of fork() and exit()");
    }
}

ucs_status_t ucp_ext_coll_thread_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    ucs_status_t status        = UCS_OK;

    pthread_once(&once, ucp_ext_coll_thread_init);
    pthread_mutex_lock(&ucp_ext_coll_registry_lock);
    if (!ucp_ext_coll_thread.is_running) {
        ucx_cuda_cond_init(&ucp_ext_coll_thread.wakeup);
        status = ucx_cuda_thread_create(&ucp_ext_coll_thread.thread,
                                        "ucp_ext coll",
                                        ucp_ext_coll_thread_main, NULL);
        ucp_ext_coll_thread.is_running = (status == UCS_OK);
    }
    pthread_mutex_unlock(&ucp_ext_coll_registry_lock);
    return status;
}

void ucp_ext_coll_thread_stop(void)
{
    pthread_mutex_lock(&ucp_ext_coll_registry_lock);
    if (ucp_ext_coll_thread.is_running && !ucp_ext_coll_thread.is_stopping &&
        !pthread_equal(ucp_ext_coll_thread.thread, pthread_self())) {
        ucp_ext_coll_thread.is_stopping = 1;
        pthread_cond_signal(&ucp_ext_coll_thread.wakeup);
        pthread_mutex_unlock(&ucp_ext_coll_registry_lock);
        pthread_join(ucp_ext_coll_thread.thread, NULL);
        pthread_mutex_lock(&ucp_ext_coll_registry_lock);
        ucp_ext_coll_thread.is_running  = 0;
        ucp_ext_coll_thread.is_stopping = 0;
    }
    pthread_mutex_unlock(&ucp_ext_coll_registry_lock);
}

/* Unless it would wake within that time. Under the registry's lock. */
static void ucp_ext_coll_thread_wake_within(uint64_t now, uint64_t delay)
{
    if (ucp_ext_coll_thread.sleeps_until > now + delay) {
        ucp_ext_coll_thread.sleeps_until = 0;
        pthread_cond_signal(&ucp_ext_coll_thread.wakeup);
    }
}

static void ucp_ext_coll_thread_set_call(const char *call, uint64_t delay)
{
    const size_t length = strnlen(call, UCP_EXT_COLL_CALL_SIZE - 1);
    uint64_t now;

    pthread_mutex_lock(&ucp_ext_coll_registry_lock);
    now = ucx_cuda_now();
    memcpy(ucp_ext_coll_thread.last_call, call, length);
    ucp_ext_coll_thread.last_call[length] = '\0';
    if (ucp_ext_coll_thread.call_due == 0) {
        ucp_ext_coll_thread.call_due = now + UCP_EXT_COLL_THREAD_CALL_AGE;
    }
    ucp_ext_coll_thread_wake_within(now, delay);
    pthread_mutex_unlock(&ucp_ext_coll_registry_lock);
}

void ucp_ext_coll_thread_note(const char *call)
{
    ucp_ext_coll_thread_set_call(call, UCP_EXT_COLL_THREAD_NAP);
}

void ucp_ext_coll_thread_hurry(void)
{
    pthread_mutex_lock(&ucp_ext_coll_registry_lock);
    ucp_ext_coll_thread.needed_at = ucx_cuda_now();
    ucp_ext_coll_thread_wake_within(ucp_ext_coll_thread.needed_at,
                                    UCP_EXT_COLL_THREAD_SPIN_TIME);
    pthread_mutex_unlock(&ucp_ext_coll_registry_lock);
}

void ucp_ext_coll_set_last_call(const char *text)
{
    if (UCP_EXT_REQUIRE(text != NULL)) {
        ucp_ext_coll_thread_set_call(text, UCP_EXT_COLL_THREAD_CALL_AGE);
    }
}
