/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "reaper.h"

#include <common/clock.h>
#include <common/thread.h>

/* Closes that fall within this time share one wait for the GPU */
#define UCT_CUDA_RC_REAPER_DELAY (100 * UCX_CUDA_MSEC)

static struct {
    pthread_mutex_t lock;
    pthread_mutex_t drain_lock; /* Taken first, and held while releasing */
    pthread_cond_t changed;
    ucs_list_link_t garbage;
    pthread_t thread;
    int is_enabled;
    int has_thread;
} uct_cuda_rc_reaper = {
        .lock       = PTHREAD_MUTEX_INITIALIZER,
        .drain_lock = PTHREAD_MUTEX_INITIALIZER,
        .changed    = PTHREAD_COND_INITIALIZER,
        .garbage    = UCS_LIST_INITIALIZER(&uct_cuda_rc_reaper.garbage,
                                           &uct_cuda_rc_reaper.garbage),
};

void uct_cuda_rc_reaper_drain(void)
{
    uct_cuda_rc_garbage_t *garbage, *next;
    UCS_LIST_HEAD(batch);

    pthread_mutex_lock(&uct_cuda_rc_reaper.drain_lock);
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    ucs_list_splice_tail(&batch, &uct_cuda_rc_reaper.garbage);
    ucs_list_head_init(&uct_cuda_rc_reaper.garbage);
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);

    ucs_list_for_each_safe (garbage, next, &batch, link) {
        garbage->release(garbage);
    }
    pthread_mutex_unlock(&uct_cuda_rc_reaper.drain_lock);
}

/* False once the reaper is stopped */
static int uct_cuda_rc_reaper_await_batch(void)
{

    uint64_t due;
    int is_enabled;

    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    while (uct_cuda_rc_reaper.is_enabled &&
           ucs_list_is_empty(&uct_cuda_rc_reaper.garbage)) {
        pthread_cond_wait(&uct_cuda_rc_reaper.changed,
                          &uct_cuda_rc_reaper.lock);
    }

    due = ucx_cuda_now() + UCT_CUDA_RC_REAPER_DELAY;

    while (uct_cuda_rc_reaper.is_enabled && (ucx_cuda_now() < due)) {
        ucx_cuda_cond_wait_until(&uct_cuda_rc_reaper.changed,
                                 &uct_cuda_rc_reaper.lock, due);
    }

    is_enabled = uct_cuda_rc_reaper.is_enabled;
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
    return is_enabled;
}

static void *uct_cuda_rc_reaper_main(void *arg)
{
    while (uct_cuda_rc_reaper_await_batch()) {
        uct_cuda_rc_reaper_drain();
    }

    return NULL;
}


void uct_cuda_rc_reaper_add(uct_cuda_rc_garbage_t *garbage,
                            void (*release)(uct_cuda_rc_garbage_t *garbage))
{
    garbage->release = release;

    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    if (uct_cuda_rc_reaper.is_enabled && !uct_cuda_rc_reaper.has_thread) {
        uct_cuda_rc_reaper.has_thread = ucx_cuda_thread_create(
                                                &uct_cuda_rc_reaper.thread,
                                                "cuda_rc reaper",
                                                uct_cuda_rc_reaper_main,
                                                NULL) == UCS_OK;
    }
    if (ucs_list_is_empty(&uct_cuda_rc_reaper.garbage)) {
        pthread_cond_signal(&uct_cuda_rc_reaper.changed);
    }
    ucs_list_add_tail(&uct_cuda_rc_reaper.garbage, &garbage->link);
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
}

void uct_cuda_rc_reaper_init(int is_enabled)
{
    uct_cuda_rc_reaper.is_enabled = is_enabled;
}

void uct_cuda_rc_reaper_stop(void)
{
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    uct_cuda_rc_reaper.is_enabled = 0;
    pthread_cond_signal(&uct_cuda_rc_reaper.changed);
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);

    if (uct_cuda_rc_reaper.has_thread) {
        pthread_join(uct_cuda_rc_reaper.thread, NULL);
        uct_cuda_rc_reaper.has_thread = 0;
    }
}
