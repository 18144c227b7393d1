/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_POLL_THREAD_H_
#define UCX_CUDA_POLL_THREAD_H_

/* The GPU runs a helper stream's callback only at a gap in the awaited stream's
 * work, and a queue of kernels or copies leaves no gap. So this thread also
 * polls for completions while the program sleeps, at growing intervals. */

#include "clock.h"
#include "thread.h"

#include <sys/types.h>

#define UCX_CUDA_POLL_MIN_INTERVAL (20 * UCX_CUDA_USEC)
#define UCX_CUDA_POLL_MAX_INTERVAL (20 * UCX_CUDA_MSEC)
#define UCX_CUDA_POLL_NEVER        UINT64_MAX

typedef struct ucx_cuda_poll_thread {
    /* Runs under the lock, and returns the time of its next run */
    uint64_t (*poll)(struct ucx_cuda_poll_thread *thread);
    const char *name;

    pthread_mutex_t lock; /* Guards the fields below, and what `poll` reads */
    pthread_cond_t changed;
    pthread_t handle;
    pid_t pid; /* Process that started the thread, or zero */
    int is_stopping UCX_CUDA_GUARDED_BY(lock);
} ucx_cuda_poll_thread_t;

void ucx_cuda_poll_thread_init(
        ucx_cuda_poll_thread_t *thread, const char *name,
        uint64_t (*poll)(ucx_cuda_poll_thread_t *thread));

/* Makes the thread poll now, starting it if needed */
ucs_status_t ucx_cuda_poll_thread_wake(ucx_cuda_poll_thread_t *thread)
        UCX_CUDA_REQUIRES(thread->lock);

void ucx_cuda_poll_thread_stop(ucx_cuda_poll_thread_t *thread);

/* The time of the next poll: the interval is an eighth of the wait so far */
static inline uint64_t ucx_cuda_poll_next(uint64_t since, uint64_t max_interval)
{
    const uint64_t now      = ucx_cuda_now();
    const uint64_t interval = UCX_CUDA_POLL_MIN_INTERVAL + ((now - since) / 8);

    return now + ((interval < max_interval) ? interval : max_interval);
}

#endif
