/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "sleep.h"
#include "callback.h"

#include <common/clock.h>
#include <ucp_ext/base/check.h>


/* Shorter than usual while a queue has no stream callback, since the poll
 * thread is then its only wake-up */
#define UCP_EXT_POLL_MAX_INTERVAL UCX_CUDA_MSEC

void ucp_ext_sleep_interrupt(ucp_ext_waiter_h waiter)
{
    if (waiter->is_armed && atomic_exchange(&waiter->is_armed, 0)) {
        ucp_ext_wakeup_signal(waiter->wakeup);
    }
}

/* Polls the queues for the sleeper, since stream callbacks are limited in
 * number and may be late */
uint64_t ucp_ext_sleep_poll(ucx_cuda_poll_thread_t *thread)
        UCX_CUDA_REQUIRES(thread->lock)
{
    ucp_ext_waiter_h waiter = ucs_container_of(thread, struct ucp_ext_waiter,
                                               poller);

    if (waiter->polling.is_active) {
        ucp_ext_waiter_sweep(waiter, 1);
        if (!ucs_list_is_empty(&waiter->completed)) {
            ucp_ext_wakeup_signal(waiter->wakeup);
        } else if (waiter->num_queues > 0) {
            return ucx_cuda_poll_next(waiter->polling.since,
                                      waiter->polling.max_interval);
        }
    }

    waiter->polling.is_active = 0;
    return UCX_CUDA_POLL_NEVER;
}

static ucs_status_t ucp_ext_poller_start(ucp_ext_waiter_h waiter,
                                         uint64_t max_interval)
        UCX_CUDA_REQUIRES(waiter->poller.lock)
{
    if (!waiter->polling.is_active ||
        (max_interval < waiter->polling.max_interval)) {
        const ucs_status_t status = ucx_cuda_poll_thread_wake(&waiter->poller);

        if (status != UCS_OK) {
            return status;
        }
        waiter->polling.is_active = 1;
        waiter->polling.since     = ucx_cuda_now();
    }

    waiter->polling.max_interval = max_interval;
    return UCS_OK;
}

static ucs_status_t ucp_ext_sleep_watch_queues(ucp_ext_waiter_h waiter)
        UCX_CUDA_REQUIRES(waiter->poller.lock)
{
    ucs_status_t status;
    ucp_ext_wait_queue_t *queue;

    ucs_list_for_each (queue, &waiter->queues, link) {
        if (ucp_ext_callback_is_pending(queue->callback)) {
            continue;
        }

        ucp_ext_callback_release(queue->callback);
        queue->callback = NULL;
        status          = ucp_ext_callback_set(waiter->wakeup,
                                               ucp_ext_wait_queue_oldest(queue),
                                               &queue->callback);
        if (status != UCS_OK) {
            return ucp_ext_poller_start(waiter, UCP_EXT_POLL_MAX_INTERVAL);
        }
        ++waiter->num_callbacks;
    }

    return (waiter->num_queues == 0) ?
                   UCS_OK :
                   ucp_ext_poller_start(waiter, UCX_CUDA_POLL_MAX_INTERVAL);
}

ucs_status_t ucp_ext_waiter_arm(ucp_ext_waiter_h waiter)
{
    ucs_status_t status;

    if (!UCP_EXT_REQUIRE(waiter != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    /* Old signals can go, since their causes are checked again below */
    status = ucx_cuda_eventfd_drain(&waiter->wakeup->event);
    if (status != UCS_OK) {
        return status;
    }

    /* Set before the sweep, so that a wait that it misses wakes the sleeper */
    waiter->is_armed = 1;

    pthread_mutex_lock(&waiter->poller.lock);
    ucp_ext_waiter_sweep(waiter, 0);
    status = ucs_list_is_empty(&waiter->completed) ?
                     ucp_ext_sleep_watch_queues(waiter) :
                     UCS_ERR_BUSY;
    pthread_mutex_unlock(&waiter->poller.lock);
    return status;
}

ucs_status_t ucp_ext_waiter_get_efd(ucp_ext_waiter_h waiter, int *fd_p)
{
    if (!UCP_EXT_REQUIRE(waiter != NULL) || !UCP_EXT_REQUIRE(fd_p != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    *fd_p = waiter->wakeup->event.fd;
    return UCS_OK;
}
