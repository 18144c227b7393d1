/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "waiter.h"
#include "callback.h"
#include "sleep.h"

#include <common/trace.h>
#include <ucp_ext/base/check.h>
#include <ucp_ext/base/ucx.h>
#include <ucs/sys/math.h>

#include <stdlib.h>

/* New waits are sorted into queues while they are still in the CPU's cache */
#define UCP_EXT_WAITS_PER_ADMISSION 64

ucs_status_t ucp_ext_waiter_new(ucp_worker_h worker, ucp_ext_waiter_h *waiter_p)
{
    ucp_ext_waiter_h waiter = calloc(1, sizeof(*waiter));
    ucs_status_t status;

    if (waiter == NULL) {
        ucs_error("no memory for a waiter");
        return UCS_ERR_NO_MEMORY;
    }

    status = ucp_ext_wakeup_create(worker, &waiter->wakeup);
    if (status != UCS_OK) {
        free(waiter);
        return status;
    }

    ucp_ext_wait_pool_init(&waiter->pool);
    waiter->incoming_lock = UCP_EXT_SHORT_LOCK;
    ucx_cuda_poll_thread_init(&waiter->poller, "ucp_ext poller",
                              ucp_ext_sleep_poll);
    ucs_list_head_init(&waiter->incoming);
    ucs_list_head_init(&waiter->queues);
    ucs_list_head_init(&waiter->completed);
    *waiter_p = waiter;
    return UCS_OK;
}

ucs_status_t ucp_ext_waiter_create(const ucp_ext_waiter_params_t *params,
                                   ucp_ext_waiter_h *waiter_p)
{
    /* Only for its log */
    const ucs_status_t status = ucp_ext_ucx_bind(&ucp_ext_own_ucx);

    if (status != UCS_OK) {
        return status;
    }

    if (!UCP_EXT_REQUIRE(waiter_p != NULL) ||
        !UCP_EXT_REQUIRE((params == NULL) || (params->field_mask == 0))) {
        return UCS_ERR_INVALID_PARAM;
    }

    return ucp_ext_waiter_new(NULL, waiter_p);
}

static atomic_uint *ucp_ext_waiter_undelivered(ucp_ext_waiter_h waiter,
                                               unsigned long long stream_id)
{
    return &waiter->undelivered[stream_id % UCP_EXT_STREAM_BUCKETS];
}

void ucp_ext_waiter_enqueue(ucp_ext_waiter_h waiter, ucp_ext_wait_t *wait,
                            ucp_ext_waiter_callback_t callback, void *arg)
{
    const uint64_t number = ++waiter->num_waits;

    wait->callback    = callback;
    wait->arg         = arg;
    wait->trace_range = ucx_cuda_trace_start("ucp_ext wait");
    *ucp_ext_waiter_undelivered(waiter,
                                wait->stream_id) += !wait->is_callers_event;
    ++waiter->num_waiting;

    pthread_mutex_lock(&waiter->incoming_lock);
    ucs_list_add_tail(&waiter->incoming, &wait->link);
    waiter->has_incoming = 1;
    pthread_mutex_unlock(&waiter->incoming_lock);

    if ((number % UCP_EXT_WAITS_PER_ADMISSION == 0) &&
        (pthread_mutex_trylock(&waiter->poller.lock) == 0)) {
        ucp_ext_waiter_admit(waiter);
        pthread_mutex_unlock(&waiter->poller.lock);
    }

    ucp_ext_sleep_interrupt(waiter);
}

/* Queues a wait even for an idle stream while its earlier callbacks are due,
 * since a caller who acts on UCS_OK at once would overtake them */
static ucs_status_t ucp_ext_waiter_keep_order(ucp_ext_waiter_h waiter,
                                              CUstream stream,
                                              ucp_ext_wait_t **wait_p)
{
    unsigned long long stream_id;
    ucs_status_t status;

    if (stream == UCP_EXT_STREAM_NONE) {
        return UCS_OK;
    }

    status = UCX_CUDA_CALL(cuStreamGetId, stream, &stream_id);
    if ((status != UCS_OK) ||
        (*ucp_ext_waiter_undelivered(waiter, stream_id) == 0)) {
        return status;
    }

    return ucp_ext_wait_record(&waiter->pool, stream, wait_p);
}

ucs_status_t ucp_ext_waiter_add_stream(ucp_ext_waiter_h waiter, CUstream stream,
                                       ucp_ext_waiter_callback_t callback,
                                       void *arg)
{
    ucp_ext_wait_t *wait;
    ucs_status_t status;

    if (!UCP_EXT_REQUIRE(waiter != NULL) ||
        !UCP_EXT_REQUIRE(callback != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    status = ucp_ext_wait_for_stream(&waiter->pool, stream, &wait);
    if (status == UCS_OK) {
        status = ucp_ext_waiter_keep_order(waiter, stream, &wait);
    }
    if (status == UCS_INPROGRESS) {
        ucp_ext_waiter_enqueue(waiter, wait, callback, arg);
    }

    return status;
}

ucs_status_t ucp_ext_waiter_add_event(ucp_ext_waiter_h waiter, CUevent event,
                                      ucp_ext_waiter_callback_t callback,
                                      void *arg)
{
    ucp_ext_wait_t *wait;
    ucs_status_t status;

    if (!UCP_EXT_REQUIRE(waiter != NULL) ||
        !UCP_EXT_REQUIRE(callback != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    status = ucp_ext_wait_for_event(&waiter->pool, event, &wait);
    if (status == UCS_INPROGRESS) {
        ucp_ext_waiter_enqueue(waiter, wait, callback, arg);
    }

    return status;
}

/* Unlocks before the callbacks, which may call the waiter */
static unsigned ucp_ext_waiter_call_completed(ucp_ext_waiter_h waiter)
        UCX_CUDA_RELEASES(waiter->poller.lock)
{
    ucp_ext_wait_t *wait, *next;
    UCS_LIST_HEAD(completed);
    unsigned count = 0;

    ucs_list_splice_tail(&completed, &waiter->completed);
    ucs_list_head_init(&waiter->completed);
    pthread_mutex_unlock(&waiter->poller.lock);

    ucs_list_for_each_safe (wait, next, &completed, link) {
        --waiter->num_waiting;
        wait->callback(wait->arg, wait->status);
        *ucp_ext_waiter_undelivered(waiter,
                                    wait->stream_id) -= !wait->is_callers_event;
        ucp_ext_wait_release(&waiter->pool, wait);
        ++count;
    }

    return count;
}

unsigned ucp_ext_waiter_progress(ucp_ext_waiter_h waiter)
{
    if ((waiter->num_waiting == 0) ||
        (pthread_mutex_trylock(&waiter->poller.lock) != 0)) {
        return 0;
    }

    ucp_ext_waiter_sweep_some(waiter);
    return ucp_ext_waiter_call_completed(waiter);
}

void ucp_ext_waiter_destroy(ucp_ext_waiter_h waiter)
{
    if (waiter == NULL) {
        return;
    }

    /* A callback may add another wait, or even arm */
    while (waiter->num_waiting > 0) {
        pthread_mutex_lock(&waiter->poller.lock);
        ucp_ext_waiter_cancel_all(waiter);
        ucp_ext_waiter_call_completed(waiter);
    }

    ucx_cuda_poll_thread_stop(&waiter->poller);
    ucp_ext_wakeup_close(waiter->wakeup);
    ucp_ext_wait_pool_cleanup(&waiter->pool);
    kh_destroy_inplace(ucp_ext_wait_queues, &waiter->queues_by_stream);
    free(waiter);
}

ucs_status_t ucp_ext_waiter_query(ucp_ext_waiter_h waiter,
                                  ucp_ext_counters_t *counters)
{
    if (!UCP_EXT_REQUIRE(waiter != NULL) ||
        !UCP_EXT_REQUIRE(counters != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    if (counters->field_mask & UCP_EXT_COUNTERS_FIELD_WAITING) {
        counters->waiting = waiter->num_waiting;
    }
    if (counters->field_mask & UCP_EXT_COUNTERS_FIELD_WAITS) {
        counters->waits = waiter->num_waits;
    }
    if (counters->field_mask & UCP_EXT_COUNTERS_FIELD_CALLBACKS_ARMED) {
        counters->callbacks_armed = waiter->num_callbacks;
    }
    if (counters->field_mask & UCP_EXT_COUNTERS_FIELD_WAKEUPS) {
        counters->wakeups = waiter->wakeup->num_signals;
    }
    if (counters->field_mask & UCP_EXT_COUNTERS_FIELD_QUERIES) {
        counters->queries = waiter->num_queries;
    }

    return UCS_OK;
}
