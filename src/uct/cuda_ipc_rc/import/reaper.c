/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "reaper.h"

#include <common/invariant.h>
#include <common/clock.h>
#include <common/thread.h>
#include <ucs/debug/log_def.h>
#include <ucs/sys/math.h>
#include <uct/cuda_ipc_rc/cuda_ipc_rc.h>

#define UCT_CUDA_RC_REAPER_PERIOD (100 * UCX_CUDA_MSEC)

/* This much garbage starts a round early, or an owner that frees and allocates
 * quickly could run out of GPU memory within one period */
#define UCT_CUDA_RC_URGENT_GARBAGE (256 * UCS_MBYTE)

#define UCT_CUDA_RC_EXIT_WAIT_SEC 1

/* drain_lock is held while releasing from `garbage`, and stall_lock while
 * releasing from `stalling`. Either is taken before a peer's lock and
 * `lock`. */
static struct {
    pthread_mutex_t lock; /* Guards the fields from `changed` on */
    pthread_mutex_t drain_lock;
    pthread_mutex_t stall_lock;
    pthread_cond_t changed;
    ucs_list_link_t garbage;
    ucs_list_link_t stalling; /* Garbage whose release stalls */
    pthread_cond_t stall_ended;
    unsigned num_pauses;
    int is_stalling;
    size_t garbage_size;
    int (*collect)(void); /* Constant while the thread runs */
    pthread_t thread;
    int may_stall;
    int is_enabled;
    int is_wanted;
    int has_thread;
} uct_cuda_rc_reaper = {
        .lock        = PTHREAD_MUTEX_INITIALIZER,
        .drain_lock  = PTHREAD_MUTEX_INITIALIZER,
        .stall_lock  = PTHREAD_MUTEX_INITIALIZER,
        .garbage     = UCS_LIST_INITIALIZER(&uct_cuda_rc_reaper.garbage,
                                            &uct_cuda_rc_reaper.garbage),
        .stalling    = UCS_LIST_INITIALIZER(&uct_cuda_rc_reaper.stalling,
                                            &uct_cuda_rc_reaper.stalling),
        .stall_ended = PTHREAD_COND_INITIALIZER,
};

static void uct_cuda_rc_reaper_release_quick(void)
{
    uct_cuda_rc_garbage_t *garbage, *next;
    UCS_LIST_HEAD(batch);

    pthread_mutex_lock(&uct_cuda_rc_reaper.drain_lock);
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    ucs_list_splice_tail(&batch, &uct_cuda_rc_reaper.garbage);
    ucs_list_head_init(&uct_cuda_rc_reaper.garbage);
    uct_cuda_rc_reaper.garbage_size = 0;
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);

    ucs_list_for_each_safe (garbage, next, &batch, link) {
        garbage->release(garbage);
    }
    pthread_mutex_unlock(&uct_cuda_rc_reaper.drain_lock);
}

static void uct_cuda_rc_reaper_release_stalling(int is_forced)
{
    ucs_list_link_t *stalling = &uct_cuda_rc_reaper.stalling;
    size_t count              = 0;

    pthread_mutex_lock(&uct_cuda_rc_reaper.stall_lock);
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    if ((is_forced || uct_cuda_rc_reaper.may_stall) &&
        (uct_cuda_rc_reaper.num_pauses == 0)) {
        count = ucs_list_length(stalling);
    }

    /* Garbage that is added meanwhile waits for the next round */
    for (; (count > 0) && (uct_cuda_rc_reaper.num_pauses == 0); --count) {
        uct_cuda_rc_garbage_t *garbage = ucs_list_extract_head(
                stalling, uct_cuda_rc_garbage_t, link);

        uct_cuda_rc_reaper.is_stalling = 1;
        pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
        garbage->release(garbage);
        pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
        uct_cuda_rc_reaper.is_stalling = 0;
        pthread_cond_broadcast(&uct_cuda_rc_reaper.stall_ended);
    }
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
    pthread_mutex_unlock(&uct_cuda_rc_reaper.stall_lock);
}

/* Quick garbage first, since releasing an import may add a close that stalls */
void uct_cuda_rc_reaper_drain(uct_cuda_rc_stall_t stall)
{
    uct_cuda_rc_reaper_release_quick();
    if (stall != UCT_CUDA_RC_STALL_NEVER) {
        uct_cuda_rc_reaper_release_stalling(stall == UCT_CUDA_RC_STALL_FORCED);
    }
}

/* False once the reaper is stopped */
static int uct_cuda_rc_reaper_await_round(int is_wanted)
{
    uint64_t due;
    int is_enabled;

    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    uct_cuda_rc_reaper.is_wanted |= is_wanted;
    while (uct_cuda_rc_reaper.is_enabled && !uct_cuda_rc_reaper.is_wanted) {
        pthread_cond_wait(&uct_cuda_rc_reaper.changed,
                          &uct_cuda_rc_reaper.lock);
    }

    due = ucx_cuda_now() + UCT_CUDA_RC_REAPER_PERIOD;
    while (uct_cuda_rc_reaper.is_enabled && (ucx_cuda_now() < due) &&
           (uct_cuda_rc_reaper.garbage_size < UCT_CUDA_RC_URGENT_GARBAGE)) {
        ucx_cuda_cond_wait_until(&uct_cuda_rc_reaper.changed,
                                 &uct_cuda_rc_reaper.lock, due);
    }

    uct_cuda_rc_reaper.is_wanted = 0;
    is_enabled                   = uct_cuda_rc_reaper.is_enabled;
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
    return is_enabled;
}

static void *uct_cuda_rc_reaper_main(void *arg)
{
    int is_wanted = 0;

    while (uct_cuda_rc_reaper_await_round(is_wanted)) {
        is_wanted = uct_cuda_rc_reaper.collect();
        uct_cuda_rc_reaper_drain(UCT_CUDA_RC_STALL_IF_ALLOWED);
    }

    return NULL;
}

static void uct_cuda_rc_reaper_wake_locked(void)
{
    UCX_CUDA_ASSERT_LOCKED(&uct_cuda_rc_reaper.lock);
    if (uct_cuda_rc_reaper.is_enabled && !uct_cuda_rc_reaper.has_thread) {
        uct_cuda_rc_reaper.has_thread = ucx_cuda_thread_create(
                                                &uct_cuda_rc_reaper.thread,
                                                "cuda_rc reaper",
                                                uct_cuda_rc_reaper_main,
                                                NULL) == UCS_OK;
    }

    if (!uct_cuda_rc_reaper.is_wanted ||
        (uct_cuda_rc_reaper.garbage_size >= UCT_CUDA_RC_URGENT_GARBAGE)) {
        uct_cuda_rc_reaper.is_wanted = 1;
        pthread_cond_signal(&uct_cuda_rc_reaper.changed);
    }
}

void uct_cuda_rc_reaper_wake(void)
{
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    uct_cuda_rc_reaper_wake_locked();
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
}

void uct_cuda_rc_reaper_add(uct_cuda_rc_garbage_t *garbage)
{
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    ucs_list_add_tail(garbage->stalls ? &uct_cuda_rc_reaper.stalling :
                                        &uct_cuda_rc_reaper.garbage,
                      &garbage->link);
    uct_cuda_rc_reaper.garbage_size += garbage->size;
    uct_cuda_rc_reaper_wake_locked();
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
}

void uct_cuda_ipc_rc_closes_pause(void)
{
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    ++uct_cuda_rc_reaper.num_pauses;
    while (uct_cuda_rc_reaper.is_stalling) {
        pthread_cond_wait(&uct_cuda_rc_reaper.stall_ended,
                          &uct_cuda_rc_reaper.lock);
    }
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
}

void uct_cuda_ipc_rc_closes_resume(void)
{
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    if (uct_cuda_rc_reaper.num_pauses == 0) {
        ucs_error("cannot resume the closing of mappings: it is not paused");
    } else if ((--uct_cuda_rc_reaper.num_pauses == 0) &&
               !ucs_list_is_empty(&uct_cuda_rc_reaper.stalling)) {
        uct_cuda_rc_reaper_wake_locked();
    }
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
}

void uct_cuda_rc_reaper_init(int may_stall, int (*collect)(void))
{
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    ucx_cuda_cond_init(&uct_cuda_rc_reaper.changed);
    uct_cuda_rc_reaper.is_enabled = 1;
    uct_cuda_rc_reaper.may_stall  = may_stall;
    uct_cuda_rc_reaper.collect    = collect;
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
}

/* Returns whether there is a thread to join */
static int uct_cuda_rc_reaper_disable(void)
{
    int had_thread;

    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    had_thread                    = uct_cuda_rc_reaper.has_thread;
    uct_cuda_rc_reaper.has_thread = 0;
    uct_cuda_rc_reaper.is_enabled = 0;
    pthread_cond_signal(&uct_cuda_rc_reaper.changed);
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
    return had_thread;
}

void uct_cuda_rc_reaper_stop(void)
{
    if (uct_cuda_rc_reaper_disable()) {
        pthread_join(uct_cuda_rc_reaper.thread, NULL);
    }
}

void uct_cuda_rc_reaper_abandon(void)
{
    struct timespec deadline;

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += UCT_CUDA_RC_EXIT_WAIT_SEC;
    if (uct_cuda_rc_reaper_disable()) {
        (void)pthread_timedjoin_np(uct_cuda_rc_reaper.thread, NULL, &deadline);
    }
}
