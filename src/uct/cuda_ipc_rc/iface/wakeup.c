/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "wakeup.h"
#include "pending.h"
#include "yield.h"

#include <common/invariant.h>
#include <common/clock.h>
#include <common/parking.h>
#include <uct/cuda_ipc_rc/base/counters.h>
#include <uct/cuda_ipc_rc/base/identity.h>

/* A destroyed context may run a callback late, or never. So a callback gets a
 * number instead of a pointer, and finds its stream only while that exists. */
static struct {
    pthread_mutex_t lock;
    void *streams UCX_CUDA_GUARDED_BY(lock); /* Tree of streams, by number */
    uint64_t last_number UCX_CUDA_GUARDED_BY(lock);
} uct_cuda_rc_callbacks = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void uct_cuda_rc_wakeup_unpark(uct_cuda_rc_stream_t *stream)
        UCX_CUDA_REQUIRES(uct_cuda_rc_callbacks.lock)
{
    if (stream->is_parked) {
        stream->is_parked = 0;
        ucx_cuda_parking_leave();
    }
}

/* Unlike a host function, a stream callback also runs after a CUDA error */
static void CUDA_CB uct_cuda_rc_wakeup_callback(CUstream helper,
                                                CUresult result, void *number)
{
    const uct_cuda_rc_node_t node = {.base = (uintptr_t)number, .size = 1};
    uct_cuda_rc_stream_t *stream;

    pthread_mutex_lock(&uct_cuda_rc_callbacks.lock);
    stream = UCT_CUDA_RC_TREE_FIND(&uct_cuda_rc_callbacks.streams,
                                   uct_cuda_rc_stream_t, &node);
    if (stream != NULL) {
        uct_cuda_rc_wakeup_unpark(stream);
        if (result != CUDA_SUCCESS) {
            stream->wakeup.saw_error = 1;
        }

        /* Clear before signalling: an arm that finds the callback pending
         * relies on a signal that is still to come */
        stream->wakeup.is_pending = 0;
        if (atomic_exchange(&stream->wakeup.poll_entry.is_wanted, 0) ||
            (result != CUDA_SUCCESS)) {
            uct_cuda_rc_event_signal(stream->wakeup.eventfd);
        }
    }
    pthread_mutex_unlock(&uct_cuda_rc_callbacks.lock);
}

/* Gives the stream its callback number, and says whether its helper may park */
static ucs_status_t uct_cuda_rc_wakeup_admit(uct_cuda_rc_stream_t *stream,
                                             int *may_park_p)
{
    ucs_status_t status = UCS_OK;

    pthread_mutex_lock(&uct_cuda_rc_callbacks.lock);
    if (stream->node.size == 0) {
        stream->node = (uct_cuda_rc_node_t){
                .base = ++uct_cuda_rc_callbacks.last_number, .size = 1};
        if (!uct_cuda_rc_tree_add(&uct_cuda_rc_callbacks.streams,
                                  &stream->node)) {
            stream->node.size = 0;
            status            = UCS_ERR_NO_MEMORY;
        }
    }

    stream->is_parked = ucx_cuda_parking_enter();
    *may_park_p       = stream->is_parked;
    pthread_mutex_unlock(&uct_cuda_rc_callbacks.lock);
    return status;
}

/* Makes the helper wait for the oldest operation. For a batch it waits on the
 * completion counter, so batches need no event for a sleeper that may never
 * come. The counter's write is already enqueued, so the wait cannot block
 * it. */
static ucs_status_t uct_cuda_rc_wakeup_park(uct_cuda_rc_stream_t *stream)
{
    CUevent event = uct_cuda_rc_stream_op(stream, stream->completed)->event;

    if (stream->wakeup.helper == NULL) {
        const ucs_status_t status = uct_cuda_rc_stream_create_handle(
                &stream->wakeup.helper);

        if (status != UCS_OK) {
            return status;
        }
    }

    return (event != NULL) ?
                   UCX_CUDA_CALL(cuStreamWaitEvent, stream->wakeup.helper,
                                 event, 0) :
                   UCX_CUDA_CALL(cuStreamWaitValue32, stream->wakeup.helper,
                                 stream->comp_counter->device,
                                 stream->completed + 1,
                                 CU_STREAM_WAIT_VALUE_GEQ);
}

/* If the helper may not park, the callback goes behind the stream's newest
 * operation, and the poll thread reports the oldest */
static ucs_status_t uct_cuda_rc_wakeup_enqueue(uct_cuda_rc_stream_t *stream)
{
    ucs_status_t status;
    int may_park;

    status = uct_cuda_rc_wakeup_admit(stream, &may_park);
    if ((status == UCS_OK) && may_park) {
        status = uct_cuda_rc_wakeup_park(stream);
    }

    if (status == UCS_OK) {
        stream->wakeup.is_pending = 1;
        status                    = UCX_CUDA_CALL(cuStreamAddCallback,
                               may_park ? stream->wakeup.helper :
                                                             stream->handle,
                                                  uct_cuda_rc_wakeup_callback,
                                                  (void *)(uintptr_t)stream->node.base, 0);
    }

    if (status != UCS_OK) {
        stream->wakeup.is_pending = 0;
        pthread_mutex_lock(&uct_cuda_rc_callbacks.lock);
        uct_cuda_rc_wakeup_unpark(stream);
        pthread_mutex_unlock(&uct_cuda_rc_callbacks.lock);
        return status;
    }

    UCX_CUDA_ASSERT(uct_cuda_rc_stream_outstanding(stream) > 0);
    ucs_trace_async("stream %p: armed a callback", stream);
    uct_cuda_rc_count(UCT_CUDA_RC_CALLBACKS_ARMED, 1);
    return UCS_OK;
}

/* UCS_ERR_BUSY if the stream needs progress rather than a callback */
static ucs_status_t uct_cuda_rc_wakeup_arm_stream(uct_cuda_rc_stream_t *stream)
{
    /* Read first, as the callback sets saw_error before it clears is_pending */
    const int is_pending = stream->wakeup.is_pending;
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    /* A sliced copy needs progress as soon as the earlier copies complete */
    if ((stream->status != UCS_OK) || stream->wakeup.saw_error ||
        ((stream->sliced.length > 0) &&
         (stream->completed == stream->launched))) {
        return UCS_ERR_BUSY;
    }

    if (is_pending) {
        return UCS_OK;
    }

    status = uct_cuda_rc_context_enter(stream->context, &scope);
    if (status == UCS_OK) {
        status = uct_cuda_rc_wakeup_enqueue(stream);
        ucx_cuda_leave(&scope);
    }

    if (status != UCS_OK) {
        /* UCP aborts on any error but BUSY. Progress finds out what became of
         * the copies, and if they are fine, the next arm tries again. */
        stream->wakeup.saw_error = 1;
        return UCS_ERR_BUSY;
    }

    return UCS_OK;
}

/* Spins for up to SPIN_TIME after a launch, since most copies complete sooner
 * than a callback could report. Returns whether the caller should progress.
 *
 * Only the poster spins here. Another thread would keep it from its next post,
 * so that thread spins in its own loop, which releases the worker's lock. */
static int uct_cuda_rc_wakeup_completes_soon(uct_cuda_rc_iface_t *iface)
{
    const double spin_time = iface->config.spin_time * UCX_CUDA_SEC;
    uct_cuda_rc_stream_t *stream;
    int is_recent;

    do {
        is_recent = 0;
        ucs_list_for_each (stream, &iface->streams, link) {
            if ((uct_cuda_rc_stream_outstanding(stream) > 0) &&
                (stream->status == UCS_OK)) {
                const uint64_t now = ucx_cuda_now();

                if (uct_cuda_rc_stream_observe(stream, now)) {
                    return 1;
                }
                if (now - stream->launched_at >= spin_time) {
                    continue;
                }
                if (!uct_cuda_rc_burst_is_poster(&stream->burst)) {
                    return 1;
                }
                is_recent = 1;
            }
        }
    } while (is_recent);

    return 0;
}

/* During another thread's burst, operations complete constantly. A sleeper that
 * woke for each would hold the worker's lock most of the time, so it gets a
 * timed wake-up instead. Returns whether one is set, and launches the streams
 * that are not in a burst. */
static int uct_cuda_rc_wakeup_by_timer(uct_cuda_rc_iface_t *iface)
{
    uct_cuda_rc_stream_t *stream;
    int has_timer = 0;

    ucs_list_for_each (stream, &iface->streams, link) {
        if (uct_cuda_rc_burst_goes_on(&stream->burst) &&
            uct_cuda_rc_poller_wake_after(&iface->poller,
                                          UCT_CUDA_RC_BURST_TIME)) {
            has_timer = 1;
            continue;
        }

        uct_cuda_rc_stream_launch(stream);
        if (uct_cuda_rc_burst_take_trial(&stream->burst, stream->posted)) {
            uct_cuda_rc_yield_for_trial();
        }
    }

    return has_timer;
}

ucs_status_t uct_cuda_rc_iface_event_fd_get(uct_iface_h uct_iface, int *fd_p)
{
    *fd_p = uct_cuda_rc_iface_of(uct_iface)->eventfd.fd;
    return UCS_OK;
}

ucs_status_t uct_cuda_rc_iface_event_arm(uct_iface_h uct_iface, unsigned events)
{
    uct_cuda_rc_iface_t *iface = uct_cuda_rc_iface_of(uct_iface);
    uct_cuda_rc_stream_t *stream;
    ucs_status_t status;
    int has_timer;

    /* Old signals can go, since their causes are checked again below */
    status = ucx_cuda_eventfd_drain(&iface->eventfd);
    if (status != UCS_OK) {
        return status;
    }

    /* Set even if this returns BUSY: another thread may be asleep, and its
     * signal was just drained. Test first, as a store costs each post a cache
     * miss. */
    if (!iface->is_armed) {
        iface->is_armed = 1;
    }
    has_timer = uct_cuda_rc_wakeup_by_timer(iface);

    if (!ucs_list_is_empty(&iface->failed_eps) ||
        uct_cuda_rc_pending_is_ready(iface)) {
        return UCS_ERR_BUSY;
    }

    if (has_timer) {
        uct_cuda_rc_yield_until_event();
        return UCS_OK;
    }

    if (uct_cuda_rc_wakeup_completes_soon(iface)) {
        return UCS_ERR_BUSY;
    }

    ucs_list_for_each (stream, &iface->streams, link) {
        if (uct_cuda_rc_stream_outstanding(stream) == 0) {
            continue;
        }

        uct_cuda_rc_poller_watch(
                &iface->poller, &stream->wakeup.poll_entry, stream->completed,
                uct_cuda_rc_stream_op(stream, stream->completed)->event);
        if (uct_cuda_rc_wakeup_arm_stream(stream) != UCS_OK) {
            return UCS_ERR_BUSY;
        }
    }

    return UCS_OK;
}

void uct_cuda_rc_wakeup_cleanup(uct_cuda_rc_stream_t *stream)
{
    ucx_cuda_scope_t scope;

    /* In a forked child, the lock may be held by a thread that no longer
     * exists */
    if ((stream->node.size == 0) || !uct_cuda_rc_process_is_original()) {
        return;
    }

    pthread_mutex_lock(&uct_cuda_rc_callbacks.lock);
    uct_cuda_rc_tree_remove(&uct_cuda_rc_callbacks.streams, &stream->node);
    uct_cuda_rc_wakeup_unpark(stream);
    pthread_mutex_unlock(&uct_cuda_rc_callbacks.lock);

    if ((stream->wakeup.helper != NULL) &&
        (uct_cuda_rc_context_enter(stream->context, &scope) == UCS_OK)) {
        UCX_CUDA_CLEANUP(cuStreamSynchronize, stream->wakeup.helper);
        UCX_CUDA_CLEANUP(cuStreamDestroy, stream->wakeup.helper);
        ucx_cuda_leave(&scope);
    }
}
