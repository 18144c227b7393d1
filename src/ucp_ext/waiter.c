/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "waiter.h"
#include "alarm.h"
#include "check.h"
#include "prefetch.h"
#include "sleep.h"

#include <common/trace.h>
#include <ucs/sys/math.h>

#include <stdlib.h>

/* Keeps a progress call short, however many streams are waited for */
#define UCP_EXT_LANES_PER_PROGRESS 8

/* New waits are sorted into lanes while they are still in the CPU's cache */
#define UCP_EXT_WAITS_PER_ADMISSION 64

/* Of a callback's argument, which is usually a request */
#define UCP_EXT_ARG_PREFETCH 640

ucs_status_t ucp_ext_waiter_new(ucp_worker_h worker, ucp_ext_waiter_h *waiter_p)
{
    ucp_ext_waiter_h waiter = calloc(1, sizeof(*waiter));
    ucs_status_t status;

    if (waiter == NULL) {
        ucs_error("no memory for a waiter");
        return UCS_ERR_NO_MEMORY;
    }

    status = ucp_ext_bell_create(worker, &waiter->bell);
    if (status != UCS_OK) {
        free(waiter);
        return status;
    }

    ucp_ext_wait_pool_init(&waiter->pool);
    waiter->incoming_lock = UCP_EXT_SHORT_LOCK;
    ucx_cuda_poll_thread_init(&waiter->poller, "ucp_ext poller",
                              ucp_ext_sleep_poll);
    ucs_list_head_init(&waiter->incoming);
    ucs_list_head_init(&waiter->lanes);
    ucs_list_head_init(&waiter->ended);
    *waiter_p = waiter;
    return UCS_OK;
}

ucs_status_t ucp_ext_waiter_create(const ucp_ext_waiter_params_t *params,
                                   ucp_ext_waiter_h *waiter_p)
{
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

/* NULL without memory */
static ucp_ext_lane_t *ucp_ext_lane_get(ucp_ext_waiter_h waiter,
                                        const ucp_ext_wait_t *wait)
{
    khash_t(ucp_ext_lanes) *by_stream = &waiter->lanes_by_stream;
    ucp_ext_lane_t *lane;
    khiter_t iter;
    int result;

    iter = wait->is_callers_event ?
                   kh_end(by_stream) :
                   kh_get(ucp_ext_lanes, by_stream, wait->stream_id);
    if (iter != kh_end(by_stream)) {
        return kh_val(by_stream, iter);
    }

    lane = calloc(1, sizeof(*lane));
    if (lane == NULL) {
        return NULL;
    }

    if (!wait->is_callers_event) {
        iter = kh_put(ucp_ext_lanes, by_stream, wait->stream_id, &result);
        if (result == UCS_KH_PUT_FAILED) {
            free(lane);
            return NULL;
        }
        kh_val(by_stream, iter) = lane;
    }

    ucs_list_head_init(&lane->waits);
    ucs_list_add_tail(&waiter->lanes, &lane->link);
    ++waiter->num_lanes;
    return lane;
}

static void ucp_ext_waiter_end(ucp_ext_waiter_h waiter, ucp_ext_wait_t *wait,
                               ucs_status_t status)
{
    ucp_ext_prefetch(wait->arg, UCP_EXT_ARG_PREFETCH);
    wait->status = status;
    ucx_cuda_trace_end(wait->trace_range);
    ucs_list_add_tail(&waiter->ended, &wait->link);
}

/* The lane is gone after its last wait, and then this returns zero */
static int ucp_ext_lane_end_oldest(ucp_ext_waiter_h waiter,
                                   ucp_ext_lane_t *lane, ucs_status_t status)
{
    ucp_ext_wait_t *wait = ucs_list_extract_head(&lane->waits, ucp_ext_wait_t,
                                                 link);
    khash_t(ucp_ext_lanes) *by_stream = &waiter->lanes_by_stream;

    ucp_ext_waiter_end(waiter, wait, status);
    if (!ucs_list_is_empty(&lane->waits)) {
        return 1;
    }

    if (!wait->is_callers_event) {
        const khiter_t iter = kh_get(ucp_ext_lanes, by_stream, wait->stream_id);

        kh_del(ucp_ext_lanes, by_stream, iter);
    }

    ucp_ext_alarm_release(lane->alarm);
    ucs_list_del(&lane->link);
    --waiter->num_lanes;
    free(lane);
    return 0;
}

static void ucp_ext_lane_fail(ucp_ext_waiter_h waiter, ucp_ext_lane_t *lane,
                              ucs_status_t status)
{
    while (ucp_ext_lane_end_oldest(waiter, lane, status)) {
    }
}

static ucs_status_t ucp_ext_waiter_ask(ucp_ext_waiter_h waiter,
                                       const ucp_ext_wait_t *wait)
{
    ++waiter->num_queries;
    return ucp_ext_wait_query(wait);
}

/* A query that succeeds takes 1.5 us. So once a stream has moved, its newest
 * wait is asked about, which may answer for all. */
static void ucp_ext_lane_query(ucp_ext_waiter_h waiter, ucp_ext_lane_t *lane)
{
    const ucp_ext_wait_t *newest = ucs_list_tail(&lane->waits, ucp_ext_wait_t,
                                                 link);
    int newest_has_passed        = 0;
    unsigned num_passed          = 0;
    ucs_status_t status;

    do {
        const ucp_ext_wait_t *oldest = ucp_ext_lane_oldest(lane);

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
             ucp_ext_lane_end_oldest(waiter, lane, UCS_OK));

    if (UCS_STATUS_IS_ERR(status)) {
        ucp_ext_lane_fail(waiter, lane, status);
    }
}

static void ucp_ext_waiter_admit(ucp_ext_waiter_h waiter)
{
    ucp_ext_wait_t *wait, *next;
    ucp_ext_lane_t *lane;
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
        lane = ucp_ext_lane_get(waiter, wait);
        if (lane != NULL) {
            ucs_list_add_tail(&lane->waits, &wait->link);
        } else {
            ucs_error("no memory to wait for another stream");
            ucp_ext_waiter_end(waiter, wait, UCS_ERR_NO_MEMORY);
        }
    }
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

/* A caller who acts at once on an idle stream must not overtake its callbacks
 */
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

static ucp_ext_lane_t *ucp_ext_waiter_next_lane(ucp_ext_waiter_h waiter)
{
    /* A freed lane is off the list */
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc) */
    ucp_ext_lane_t *lane = ucs_list_extract_head(&waiter->lanes, ucp_ext_lane_t,
                                                 link);

    ucs_list_add_tail(&waiter->lanes, &lane->link);
    return lane;
}

void ucp_ext_waiter_sweep(ucp_ext_waiter_h waiter, int all_lanes)
{
    ucp_ext_lane_t *lane, *next;

    ucp_ext_waiter_admit(waiter);
    ucs_list_for_each_safe (lane, next, &waiter->lanes, link) {
        if (all_lanes || !ucp_ext_alarm_is_pending(lane->alarm)) {
            ucp_ext_lane_query(waiter, lane);
        }
    }
}

/* Unlocks the sweep lock first, since a callback may call the waiter */
static unsigned ucp_ext_waiter_call_ended(ucp_ext_waiter_h waiter)
{
    ucp_ext_wait_t *wait, *next;
    UCS_LIST_HEAD(ended);
    unsigned count = 0;

    ucs_list_splice_tail(&ended, &waiter->ended);
    ucs_list_head_init(&waiter->ended);
    pthread_mutex_unlock(&waiter->poller.lock);

    ucs_list_for_each_safe (wait, next, &ended, link) {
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

    ucp_ext_waiter_admit(waiter);
    for (size_t left =
                 ucs_min(waiter->num_lanes, (size_t)UCP_EXT_LANES_PER_PROGRESS);
         left > 0; --left) {
        ucp_ext_lane_query(waiter, ucp_ext_waiter_next_lane(waiter));
    }

    return ucp_ext_waiter_call_ended(waiter);
}

void ucp_ext_waiter_destroy(ucp_ext_waiter_h waiter)
{
    ucp_ext_lane_t *lane, *next;

    if (waiter == NULL) {
        return;
    }

    /* A callback may add another wait, or even arm */
    while (waiter->num_waiting > 0) {
        pthread_mutex_lock(&waiter->poller.lock);
        ucp_ext_waiter_admit(waiter);
        ucs_list_for_each_safe (lane, next, &waiter->lanes, link) {
            ucp_ext_lane_fail(waiter, lane, UCS_ERR_CANCELED);
        }
        ucp_ext_waiter_call_ended(waiter);
    }

    ucx_cuda_poll_thread_stop(&waiter->poller);
    ucp_ext_bell_close(waiter->bell);
    ucp_ext_wait_pool_cleanup(&waiter->pool);
    kh_destroy_inplace(ucp_ext_lanes, &waiter->lanes_by_stream);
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
        counters->wakeups = waiter->bell->num_rings;
    }
    if (counters->field_mask & UCP_EXT_COUNTERS_FIELD_QUERIES) {
        counters->queries = waiter->num_queries;
    }

    return UCS_OK;
}
