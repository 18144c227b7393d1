/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "thread.h"
#include "clock.h"

#include <ucs/debug/log_def.h>

#include <signal.h>
#include <string.h>

ucs_status_t ucx_cuda_thread_create(pthread_t *thread_p, const char *name,
                                    void *(*func)(void *), void *arg)
{
    sigset_t all, previous;
    int error;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    error = pthread_create(thread_p, NULL, func, arg);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (error != 0) {
        ucs_error("cannot start thread %s: %s", name, strerror(error));
        return UCS_ERR_IO_ERROR;
    }

    pthread_setname_np(*thread_p, name);
    return UCS_OK;
}

void ucx_cuda_cond_init(pthread_cond_t *cond)
{
    pthread_condattr_t attributes;

    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
}

void ucx_cuda_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex,
                              uint64_t deadline)
{
    const struct timespec until = {.tv_sec  = deadline / UCX_CUDA_SEC,
                                   .tv_nsec = deadline % UCX_CUDA_SEC};

    pthread_cond_timedwait(cond, mutex, &until);
}
