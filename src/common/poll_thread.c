/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "poll_thread.h"

#include <sys/prctl.h>
#include <unistd.h>

static void *ucx_cuda_poll_thread_main(void *arg)
{
    ucx_cuda_poll_thread_t *thread = arg;

    /* The default slack would add 50 us to every interval */
    prctl(PR_SET_TIMERSLACK, UCX_CUDA_USEC);

    pthread_mutex_lock(&thread->lock);
    while (!thread->is_stopping) {
        const uint64_t next = thread->poll(thread);

        if (next == UCX_CUDA_POLL_NEVER) {
            pthread_cond_wait(&thread->changed, &thread->lock);
        } else {
            ucx_cuda_cond_wait_until(&thread->changed, &thread->lock, next);
        }
    }
    pthread_mutex_unlock(&thread->lock);
    return NULL;
}

void ucx_cuda_poll_thread_init(ucx_cuda_poll_thread_t *thread, const char *name,
                               uint64_t (*poll)(ucx_cuda_poll_thread_t *thread))
{
    *thread = (ucx_cuda_poll_thread_t){
            .poll = poll, .name = name, .lock = PTHREAD_MUTEX_INITIALIZER};
    ucx_cuda_cond_init(&thread->changed);
}

ucs_status_t ucx_cuda_poll_thread_wake(ucx_cuda_poll_thread_t *thread)
{
    ucs_status_t status = UCS_OK;

    if (thread->pid == 0) {
        status      = ucx_cuda_thread_create(&thread->handle, thread->name,
                                             ucx_cuda_poll_thread_main, thread);
        thread->pid = (status == UCS_OK) ? getpid() : 0;
    }

    pthread_cond_signal(&thread->changed);
    return status;
}

void ucx_cuda_poll_thread_stop(ucx_cuda_poll_thread_t *thread)
{
    if (thread->pid != getpid()) {
        return;
    }

    pthread_mutex_lock(&thread->lock);
    thread->is_stopping = 1;
    pthread_cond_signal(&thread->changed);
    pthread_mutex_unlock(&thread->lock);
    pthread_join(thread->handle, NULL);
}
