/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "reaper.h"
#include "cuda_ipc_rc.h"

#include <common/clock.h>
#include <common/thread.h>
#include <ucs/debug/log_def.h>
#include <ucs/sys/math.h>

#define UCT_CUDA_RC_REAPER_PERIOD (100 * UCX_CUDA_MSEC)

/* An owner that frees and allocates fast must not run out within one period */
#define UCT_CUDA_RC_URGENT_GARBAGE (256 * UCS_MBYTE)

#define UCT_CUDA_RC_EXIT_WAIT_SEC 1

static struct {
    pthread_mutex_t lock;
    pthread_mutex_t drain_lock; /* Taken first, and held while releasing */
    pthread_cond_t changed;
    ucs_list_link_t garbage;
    ucs_list_link_t kept;    /* Garbage that only a drain releases */
    ucs_list_link_t put_off; /* Garbage that waits for the pauses to end */
    pthread_cond_t stall_ended;
    unsigned num_pauses;
    int is_stalling;
    size_t garbage_size;
    int (*collect)(void);
    pthread_t thread;
    int may_stall;
    int is_enabled;
    int is_wanted;
    int has_thread;
} uct_cuda_rc_reaper = {
        .lock        = PTHREAD_MUTEX_INITIALIZER,
        .drain_lock  = PTHREAD_MUTEX_INITIALIZER,
        .changed     = PTHREAD_COND_INITIALIZER,
        .garbage     = UCS_LIST_INITIALIZER(&uct_cuda_rc_reaper.garbage,
                                            &uct_cuda_rc_reaper.garbage),
        .kept        = UCS_LIST_INITIALIZER(&uct_cuda_rc_reaper.kept,
                                            &uct_cuda_rc_reaper.kept),
        .put_off     = UCS_LIST_INITIALIZER(&uct_cuda_rc_reaper.put_off,
                                            &uct_cuda_rc_reaper.put_off),
        .stall_ended = PTHREAD_COND_INITIALIZER,
};

static void uct_cuda_rc_reaper_release_stalling(uct_cuda_rc_garbage_t *garbage)
{
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    if (uct_cuda_rc_reaper.num_pauses > 0) {
        ucs_list_add_tail(&uct_cuda_rc_reaper.put_off, &garbage->link);
    } else {
        uct_cuda_rc_reaper.is_stalling = 1;
        pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
        garbage->release(garbage);
        pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
        uct_cuda_rc_reaper.is_stalling = 0;
        pthread_cond_broadcast(&uct_cuda_rc_reaper.stall_ended);
    }
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
}

static void uct_cuda_rc_reaper_release(int includes_kept)
{
    uct_cuda_rc_garbage_t *garbage, *next;
    UCS_LIST_HEAD(batch);

    pthread_mutex_lock(&uct_cuda_rc_reaper.drain_lock);
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    ucs_list_splice_tail(&batch, &uct_cuda_rc_reaper.garbage);
    ucs_list_head_init(&uct_cuda_rc_reaper.garbage);
    uct_cuda_rc_reaper.garbage_size = 0;
    if (includes_kept) {
        ucs_list_splice_tail(&batch, &uct_cuda_rc_reaper.kept);
        ucs_list_head_init(&uct_cuda_rc_reaper.kept);
    }
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);

    ucs_list_for_each_safe (garbage, next, &batch, link) {
        if (garbage->stalls) {
            uct_cuda_rc_reaper_release_stalling(garbage);
        } else {
            garbage->release(garbage);
        }
    }
    pthread_mutex_unlock(&uct_cuda_rc_reaper.drain_lock);
}

void uct_cuda_rc_reaper_drain(void)
{
    uct_cuda_rc_reaper_release(1);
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
        uct_cuda_rc_reaper_release(0);
    }

    return NULL;
}

static void uct_cuda_rc_reaper_wake_locked(void)
{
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

static void uct_cuda_rc_reaper_add_locked(uct_cuda_rc_garbage_t *garbage)
{
    if (garbage->stalls && !uct_cuda_rc_reaper.may_stall) {
        ucs_list_add_tail(&uct_cuda_rc_reaper.kept, &garbage->link);
    } else {
        ucs_list_add_tail(&uct_cuda_rc_reaper.garbage, &garbage->link);
        uct_cuda_rc_reaper.garbage_size += garbage->size;
        uct_cuda_rc_reaper_wake_locked();
    }
}

void uct_cuda_rc_reaper_add(uct_cuda_rc_garbage_t *garbage)
{
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    uct_cuda_rc_reaper_add_locked(garbage);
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
    } else if (--uct_cuda_rc_reaper.num_pauses == 0) {
        while (!ucs_list_is_empty(&uct_cuda_rc_reaper.put_off)) {
            uct_cuda_rc_reaper_add_locked(ucs_list_extract_head(
                    &uct_cuda_rc_reaper.put_off, uct_cuda_rc_garbage_t, link));
        }
    }
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
}

void uct_cuda_rc_reaper_init(int may_stall, int (*collect)(void))
{
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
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
