/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "watch.h"
#include "slots.h"
#include "long_wait.h"

#include <common/clock.h>
#include <common/thread.h>

#include <sched.h>

#define UCP_EXT_WATCH_PERIOD (10 * UCX_CUDA_MSEC)

/* Each queued run of a graph needs its own release. So after a release the
 * thread spins for this long, and it polls failed channels at this period. */
#define UCP_EXT_RELEASE_PERIOD UCX_CUDA_MSEC

static struct {
    pthread_cond_t has_work;
    pthread_cond_t has_collected;
    ucs_list_link_t channels;
    int has_fork_handlers;
    int has_thread;
    int is_asleep;
    int is_collecting;
} ucp_ext_watch UCP_EXT_WATCHED = {
        .has_collected = PTHREAD_COND_INITIALIZER,
        .channels      = UCS_LIST_INITIALIZER(&ucp_ext_watch.channels,
                                              &ucp_ext_watch.channels)};

static int ucp_ext_watch_is_active(ucp_ext_channel_h channel)
        UCX_CUDA_REQUIRES(ucp_ext_watch_mutex)
{
    return (channel->num_pending > 0) || (channel->num_persistent > 0);
}

/* Returns whether it released a stream */
static int ucp_ext_watch_serve(ucp_ext_channel_h channel, uint64_t now)
        UCX_CUDA_REQUIRES(ucp_ext_watch_mutex)
{
    if ((now >= channel->next_poll) &&
        (ucp_ext_channel_error(channel) == UCS_OK)) {
        channel->next_poll = now + UCP_EXT_WATCH_PERIOD;
        if (ucp_ext_link_is_broken(&channel->link, 0)) {
            ucp_ext_channel_fail(channel, UCS_ERR_CONNECTION_RESET);
        }
    }

    ucp_ext_slots_retire(channel);
    return ucp_ext_watch_is_active(channel) &&
           (ucp_ext_channel_error(channel) != UCS_OK) &&
           ucp_ext_slots_release(channel, now);
}

static void *ucp_ext_watch_main(void *arg)
{
    uint64_t awake_until = 0;
    ucp_ext_channel_h channel;

    ucp_ext_watch_lock();
    for (;;) {
        const uint64_t now = ucx_cuda_now();
        int has_active = 0, has_failed = 0;

        ucs_list_for_each (channel, &ucp_ext_watch.channels, watch_link) {
            if (ucp_ext_watch_is_active(channel)) {
                has_active = 1;
                if (ucp_ext_watch_serve(channel, now)) {
                    awake_until = now + UCP_EXT_RELEASE_PERIOD;
                }
                ucp_ext_long_wait_check(channel, now);
                has_failed |= (ucp_ext_channel_error(channel) != UCS_OK);
            }
        }

        if (now < awake_until) {
            ucp_ext_watch_unlock();
            sched_yield();
            ucp_ext_watch_lock();
        } else if (has_active) {
            ucx_cuda_cond_wait_until(
                    &ucp_ext_watch.has_work, &ucp_ext_watch_mutex,
                    now + (has_failed ? UCP_EXT_RELEASE_PERIOD :
                                        UCP_EXT_WATCH_PERIOD));
        } else {
            ucp_ext_watch.is_asleep = 1;
            pthread_cond_wait(&ucp_ext_watch.has_work, &ucp_ext_watch_mutex);
        }
    }

    return NULL;
}

/* A child that kept the sockets would hide its parent's death from the peers */
static void ucp_ext_watch_after_fork(void)
        UCX_CUDA_RELEASES(ucp_ext_watch_mutex)
{
    ucp_ext_channel_h channel;

    ucs_list_for_each (channel, &ucp_ext_watch.channels, watch_link) {
        ucp_ext_link_hang_up(&channel->link);
    }
    ucp_ext_watch_unlock();
}

static ucs_status_t ucp_ext_watch_start(void)
        UCX_CUDA_REQUIRES(ucp_ext_watch_mutex)
{
    ucs_status_t status;
    pthread_t thread;

    if (!ucp_ext_watch.has_fork_handlers &&
        (pthread_atfork(ucp_ext_watch_lock, ucp_ext_watch_unlock,
                        ucp_ext_watch_after_fork) != 0)) {
        ucs_error("no memory for fork handlers");
        return UCS_ERR_NO_MEMORY;
    }

    ucp_ext_watch.has_fork_handlers = 1;
    ucx_cuda_cond_init(&ucp_ext_watch.has_work);
    status = ucx_cuda_thread_create(&thread, "ucp_ext watch",
                                    ucp_ext_watch_main, NULL);
    if (status == UCS_OK) {
        pthread_detach(thread);
        ucp_ext_watch.has_thread = 1;
    }
    return status;
}

ucs_status_t ucp_ext_watch_add(ucp_ext_channel_h channel)
{
    ucs_status_t status;

    ucp_ext_watch_lock();
    status = ucp_ext_watch.has_thread ? UCS_OK : ucp_ext_watch_start();
    if (status == UCS_OK) {
        ucs_list_add_tail(&ucp_ext_watch.channels, &channel->watch_link);
    }
    ucp_ext_watch_unlock();
    return status;
}

ucs_status_t ucp_ext_watch_check(ucp_ext_channel_h channel)
{
    ucs_status_t status;

    ucp_ext_watch_lock();
    ucp_ext_watch_serve(channel, ucx_cuda_now());
    status = ucp_ext_channel_error(channel);
    if ((status == UCS_OK) ||
        ((status == UCP_EXT_CHANNEL_CLOSED) &&
         !ucp_ext_flag_load(&ucp_ext_channel_health(channel)->has_lost))) {
        status = (channel->num_pending > 0) ? UCS_INPROGRESS : UCS_OK;
    }
    ucp_ext_watch_unlock();
    return status;
}

int ucp_ext_watch_has_room(unsigned long long stream_id, unsigned count)
{
    unsigned at_most = count;
    ucp_ext_channel_h channel;

    ucp_ext_watch_lock();
    ucs_list_for_each (channel, &ucp_ext_watch.channels, watch_link) {
        at_most += channel->num_pending;
    }

    if (at_most > UCP_EXT_MAX_PER_STREAM) {
        ucs_list_for_each (channel, &ucp_ext_watch.channels, watch_link) {
            ucp_ext_slots_retire(channel);
            if (channel->num_pending > 0) {
                count += ucp_ext_slots_count(channel, stream_id);
            }
        }
    }
    ucp_ext_watch_unlock();
    return count <= UCP_EXT_MAX_PER_STREAM;
}

void ucp_ext_watch_activate(ucp_ext_transfer_t *const *transfers,
                            unsigned count, unsigned long long stream_id)
{
    ucp_ext_watch_lock();
    while (ucp_ext_watch.is_collecting) {
        pthread_cond_wait(&ucp_ext_watch.has_collected, &ucp_ext_watch_mutex);
    }

    for (unsigned i = 0; i < count; ++i) {
        ucp_ext_transfer_t *transfer = transfers[i];
        ucp_ext_channel_h channel    = transfer->channel;

        if (!ucp_ext_transfer_is_persistent(transfer)) {
            ++channel->num_pending;
        } else if (!transfer->is_active) {
            ++channel->num_persistent;
        }

        transfer->is_active   = 1;
        transfer->waits_since = 0;
        transfer->stream_id   = stream_id;
    }

    if (ucp_ext_watch.is_asleep) {
        ucp_ext_watch.is_asleep = 0;
        pthread_cond_signal(&ucp_ext_watch.has_work);
    }
    ucp_ext_watch_unlock();
}

/* Finds a destroyed channel to free, unless a stream waits for a healthy one.
 * Failed channels are no obstacle, since the watch releases their streams. */
static ucp_ext_channel_h ucp_ext_watch_find_garbage(void)
        UCX_CUDA_REQUIRES(ucp_ext_watch_mutex)
{
    ucp_ext_channel_h channel, garbage = NULL;

    ucs_list_for_each (channel, &ucp_ext_watch.channels, watch_link) {
        ucp_ext_slots_retire(channel);
        if (channel->is_destroyed) {
            garbage = channel;
        } else if (ucp_ext_watch_is_active(channel) &&
                   (ucp_ext_channel_error(channel) == UCS_OK)) {
            return NULL;
        }
    }
    return garbage;
}

void ucp_ext_watch_abandon(ucp_ext_channel_h channel)
{
    ucp_ext_watch_lock();
    ucp_ext_watch_serve(channel, ucx_cuda_now());
    ucp_ext_link_hang_up(&channel->link);
    channel->is_destroyed = 1;
    ucp_ext_watch_unlock();
}

void ucp_ext_watch_collect(void (*drain)(ucp_ext_channel_h),
                           void (*release)(ucp_ext_channel_h))
{
    ucp_ext_channel_h channel;

    ucp_ext_watch_lock();
    while (!ucp_ext_watch.is_collecting &&
           ((channel = ucp_ext_watch_find_garbage()) != NULL)) {
        ucp_ext_watch.is_collecting = 1;
        ucp_ext_watch_unlock();
        drain(channel);

        ucp_ext_watch_lock();
        ucs_list_del(&channel->watch_link);
        ucp_ext_watch_unlock();
        release(channel);

        ucp_ext_watch_lock();
        ucp_ext_watch.is_collecting = 0;
        pthread_cond_broadcast(&ucp_ext_watch.has_collected);
    }
    ucp_ext_watch_unlock();
}
