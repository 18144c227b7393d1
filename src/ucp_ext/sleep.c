/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "sleep.h"
#include "alarm.h"
#include "check.h"

#include <common/clock.h>
#include <common/lookout.h>
#include <common/thread.h>


#include <errno.h>
#include <sys/eventfd.h>

/* For as long as a lane has no alarm, the poller is its only wake-up */
#define UCP_EXT_POLL_MAX_INTERVAL UCX_CUDA_MSEC

void ucp_ext_sleep_interrupt(ucp_ext_waiter_h waiter)
{
    if (waiter->is_armed && atomic_exchange(&waiter->is_armed, 0)) {
        ucp_ext_bell_ring(waiter->bell);
    }
}

/* Watches the lanes on the sleeper's behalf, since alarms are few and may be
 * late */
static void *ucp_ext_poller_main(void *arg)
{
    ucp_ext_waiter_h waiter = arg;

    pthread_mutex_lock(&waiter->sweep_lock);
    while (waiter->poller.state != UCP_EXT_POLLER_STOPPING) {
        if (waiter->poller.state == UCP_EXT_POLLER_IDLE) {
            pthread_cond_wait(&waiter->poller.changed, &waiter->sweep_lock);
            continue;
        }

        ucp_ext_waiter_sweep(waiter, 1);
        if (!ucs_list_is_empty(&waiter->ended)) {
            waiter->poller.state = UCP_EXT_POLLER_IDLE;
            ucp_ext_bell_ring(waiter->bell);
        } else if (waiter->num_lanes == 0) {
            waiter->poller.state = UCP_EXT_POLLER_IDLE;
        } else {
            ucx_cuda_cond_wait_until(
                    &waiter->poller.changed, &waiter->sweep_lock,
                    ucx_cuda_lookout_next(waiter->poller.since,
                                          waiter->poller.max_interval));
        }
    }
    pthread_mutex_unlock(&waiter->sweep_lock);
    return NULL;
}

static ucs_status_t ucp_ext_poller_start(ucp_ext_waiter_h waiter,
                                         uint64_t max_interval)
{
    ucs_status_t status;

    if (waiter->poller.state == UCP_EXT_POLLER_ABSENT) {
        status = ucx_cuda_thread_create(&waiter->poller.thread,
                                        "ucp_ext poller", ucp_ext_poller_main,
                                        waiter);
        if (status != UCS_OK) {
            return status;
        }
    }

    if ((waiter->poller.state != UCP_EXT_POLLER_POLLING) ||
        (max_interval < waiter->poller.max_interval)) {
        waiter->poller.state = UCP_EXT_POLLER_POLLING;
        waiter->poller.since = ucx_cuda_now();
        pthread_cond_signal(&waiter->poller.changed);
    }

    waiter->poller.max_interval = max_interval;
    return UCS_OK;
}

void ucp_ext_sleep_cleanup(ucp_ext_waiter_h waiter)
{
    int has_thread;

    pthread_mutex_lock(&waiter->sweep_lock);
    has_thread           = (waiter->poller.state != UCP_EXT_POLLER_ABSENT);
    waiter->poller.state = UCP_EXT_POLLER_STOPPING;
    pthread_cond_signal(&waiter->poller.changed);
    pthread_mutex_unlock(&waiter->sweep_lock);

    if (has_thread) {
        pthread_join(waiter->poller.thread, NULL);
    }
}

static ucs_status_t ucp_ext_sleep_watch_lanes(ucp_ext_waiter_h waiter)
{
    ucs_status_t status;
    ucp_ext_lane_t *lane;

    ucs_list_for_each (lane, &waiter->lanes, link) {
        if (ucp_ext_alarm_is_pending(lane->alarm)) {
            continue;
        }

        ucp_ext_alarm_release(lane->alarm);
        lane->alarm = NULL;
        status      = ucp_ext_alarm_set(waiter->bell, ucp_ext_lane_oldest(lane),
                                        &lane->alarm);
        if (status != UCS_OK) {
            return ucp_ext_poller_start(waiter, UCP_EXT_POLL_MAX_INTERVAL);
        }
        ++waiter->num_callbacks;
    }

    return (waiter->num_lanes == 0) ?
                   UCS_OK :
                   ucp_ext_poller_start(waiter, UCX_CUDA_LOOKOUT_MAX_INTERVAL);
}

ucs_status_t ucp_ext_waiter_arm(ucp_ext_waiter_h waiter)
{
    ucs_status_t status;
    eventfd_t rings;

    if (!UCP_EXT_REQUIRE(waiter != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    /* What the old rings stood for is looked at below */
    if ((waiter->bell->fd >= 0) &&
        (eventfd_read(waiter->bell->fd, &rings) != 0) && (errno != EAGAIN)) {
        ucs_error("reading eventfd %d failed: %m", waiter->bell->fd);
        return UCS_ERR_IO_ERROR;
    }

    /* Before the sweep, so that a wait which it misses interrupts the sleep */
    waiter->is_armed = 1;

    pthread_mutex_lock(&waiter->sweep_lock);
    ucp_ext_waiter_sweep(waiter, 0);
    status = ucs_list_is_empty(&waiter->ended) ?
                     ucp_ext_sleep_watch_lanes(waiter) :
                     UCS_ERR_BUSY;
    pthread_mutex_unlock(&waiter->sweep_lock);
    return status;
}

ucs_status_t ucp_ext_waiter_get_efd(ucp_ext_waiter_h waiter, int *fd_p)
{
    if (!UCP_EXT_REQUIRE(waiter != NULL) || !UCP_EXT_REQUIRE(fd_p != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    *fd_p = waiter->bell->fd;
    return UCS_OK;
}
