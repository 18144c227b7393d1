/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "queues.h"
#include "callback.h"

#include <common/trace.h>
#include <ucp_ext/base/prefetch.h>
#include <ucs/sys/math.h>

#include <stdlib.h>

/* Keeps a progress call short, however many streams are waited for */
#define UCP_EXT_QUEUES_PER_PROGRESS 8

/* Bytes to prefetch of a callback's argument, which is usually a request */
#define UCP_EXT_ARG_PREFETCH 640

/* Finds or creates the wait's queue. NULL for lack of memory. */
static ucp_ext_wait_queue_t *ucp_ext_wait_queue_get(ucp_ext_waiter_h waiter,
                                                    const ucp_ext_wait_t *wait)
{
    khash_t(ucp_ext_wait_queues) *by_stream = &waiter->queues_by_stream;
    ucp_ext_wait_queue_t *queue;
    khiter_t iter;
    int result;

    iter = wait->is_callers_event ?
                   kh_end(by_stream) :
                   kh_get(ucp_ext_wait_queues, by_stream, wait->stream_id);
    if (iter != kh_end(by_stream)) {
        return kh_val(by_stream, iter);
    }

    queue = calloc(1, sizeof(*queue));
    if (queue == NULL) {
        return NULL;
    }

    if (!wait->is_callers_event) {
        iter = kh_put(ucp_ext_wait_queues, by_stream, wait->stream_id, &result);
        if (result == UCS_KH_PUT_FAILED) {
            free(queue);
            return NULL;
        }
        kh_val(by_stream, iter) = queue;
    }

    ucs_list_head_init(&queue->waits);
    ucs_list_add_tail(&waiter->queues, &queue->link);
    ++waiter->num_queues;
    return queue;
}

static void ucp_ext_waiter_complete(ucp_ext_waiter_h waiter,
                                    ucp_ext_wait_t *wait, ucs_status_t status)
        UCX_CUDA_REQUIRES(waiter->poller.lock)
{
    ucp_ext_prefetch(wait->arg, UCP_EXT_ARG_PREFETCH);
    wait->status = status;
    ucx_cuda_trace_end(wait->trace_range);
    ucs_list_add_tail(&waiter->completed, &wait->link);
}

/* Returns zero if that was the queue's last wait, which frees the queue */
static int ucp_ext_wait_queue_complete_oldest(ucp_ext_waiter_h waiter,
                                              ucp_ext_wait_queue_t *queue,
                                              ucs_status_t status)
        UCX_CUDA_REQUIRES(waiter->poller.lock)
{
    ucp_ext_wait_t *wait = ucs_list_extract_head(&queue->waits, ucp_ext_wait_t,
                                                 link);
    khash_t(ucp_ext_wait_queues) *by_stream = &waiter->queues_by_stream;

    ucp_ext_waiter_complete(waiter, wait, status);
    if (!ucs_list_is_empty(&queue->waits)) {
        return 1;
    }

    if (!wait->is_callers_event) {
        const khiter_t iter = kh_get(ucp_ext_wait_queues, by_stream,
                                     wait->stream_id);

        kh_del(ucp_ext_wait_queues, by_stream, iter);
    }

    ucp_ext_callback_release(queue->callback);
    ucs_list_del(&queue->link);
    --waiter->num_queues;
    free(queue);
    return 0;
}

static void ucp_ext_wait_queue_fail(ucp_ext_waiter_h waiter,
                                    ucp_ext_wait_queue_t *queue,
                                    ucs_status_t status)
        UCX_CUDA_REQUIRES(waiter->poller.lock)
{
    while (ucp_ext_wait_queue_complete_oldest(waiter, queue, status)) {
    }
}

static ucs_status_t ucp_ext_waiter_ask(ucp_ext_waiter_h waiter,
                                       const ucp_ext_wait_t *wait)
{
    ++waiter->num_queries;
    return ucp_ext_wait_query(wait);
}

/* A successful query takes 1.5 us. So once the oldest wait has completed, query
 * the newest, whose success covers the waits recorded before it. */
static void ucp_ext_wait_queue_query(ucp_ext_waiter_h waiter,
                                     ucp_ext_wait_queue_t *queue)
        UCX_CUDA_REQUIRES(waiter->poller.lock)
{
    const ucp_ext_wait_t *newest = ucs_list_tail(&queue->waits, ucp_ext_wait_t,
                                                 link);
    int newest_has_passed        = 0;
    unsigned num_passed          = 0;
    ucs_status_t status;

    do {
        const ucp_ext_wait_t *oldest = ucp_ext_wait_queue_oldest(queue);

        if ((num_passed == 1) && (oldest != newest)) {
            newest_has_passed = (ucp_ext_waiter_ask(waiter, newest) == UCS_OK);
        }

        if (oldest->is_abandoned ||
            (newest_has_passed && ucp_ext_wait_is_covered_by(oldest, newest))) {
            status = UCS_OK;
        } else {
            status = ucp_ext_waiter_ask(waiter, oldest);
        }
        ++num_passed;
    } while ((status == UCS_OK) &&
             ucp_ext_wait_queue_complete_oldest(waiter, queue, UCS_OK));

    if (UCS_STATUS_IS_ERR(status)) {
        ucp_ext_wait_queue_fail(waiter, queue, status);
    }
}

void ucp_ext_waiter_admit(ucp_ext_waiter_h waiter)
{
    ucp_ext_wait_t *wait, *next;
    ucp_ext_wait_queue_t *queue;
    UCS_LIST_HEAD(waits);

    if (!waiter->has_incoming) {
        return;
    }

    pthread_mutex_lock(&waiter->incoming_lock);
    ucs_list_splice_tail(&waits, &waiter->incoming);
    ucs_list_head_init(&waiter->incoming);
    waiter->has_incoming = 0;
    pthread_mutex_unlock(&waiter->incoming_lock);

    ucs_list_for_each_safe (wait, next, &waits, link) {
        queue = ucp_ext_wait_queue_get(waiter, wait);
        if (queue != NULL) {
            ucs_list_add_tail(&queue->waits, &wait->link);
        } else {
            ucs_error("no memory to wait for another stream");
            ucp_ext_waiter_complete(waiter, wait, UCS_ERR_NO_MEMORY);
        }
    }
}

static ucp_ext_wait_queue_t *ucp_ext_waiter_next_queue(ucp_ext_waiter_h waiter)
{
    /* A freed queue is off the list */
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc) */
    ucp_ext_wait_queue_t *queue = ucs_list_extract_head(
            &waiter->queues, ucp_ext_wait_queue_t, link);

    ucs_list_add_tail(&waiter->queues, &queue->link);
    return queue;
}

void ucp_ext_waiter_sweep(ucp_ext_waiter_h waiter, int all_queues)
{
    ucp_ext_wait_queue_t *queue, *next;

    ucp_ext_waiter_admit(waiter);
    ucs_list_for_each_safe (queue, next, &waiter->queues, link) {
        if (all_queues || !ucp_ext_callback_is_pending(queue->callback)) {
            ucp_ext_wait_queue_query(waiter, queue);
        }
    }
}

void ucp_ext_waiter_sweep_some(ucp_ext_waiter_h waiter)
{
    ucp_ext_waiter_admit(waiter);
    for (size_t left = ucs_min(waiter->num_queues,
                               (size_t)UCP_EXT_QUEUES_PER_PROGRESS);
         left > 0; --left) {
        ucp_ext_wait_queue_query(waiter, ucp_ext_waiter_next_queue(waiter));
    }
}

void ucp_ext_waiter_cancel_all(ucp_ext_waiter_h waiter)
{
    ucp_ext_wait_queue_t *queue, *next;

    ucp_ext_waiter_admit(waiter);
    ucs_list_for_each_safe (queue, next, &waiter->queues, link) {
        ucp_ext_wait_queue_fail(waiter, queue, UCS_ERR_CANCELED);
    }
}
