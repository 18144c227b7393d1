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
#define UCP_EXT_LANES_PER_PROGRESS 8

/* Of a callback's argument, which is usually a request */
#define UCP_EXT_ARG_PREFETCH 640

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

void ucp_ext_waiter_admit(ucp_ext_waiter_h waiter)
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

void ucp_ext_waiter_sweep_some(ucp_ext_waiter_h waiter)
{
    ucp_ext_waiter_admit(waiter);
    for (size_t left =
                 ucs_min(waiter->num_lanes, (size_t)UCP_EXT_LANES_PER_PROGRESS);
         left > 0; --left) {
        ucp_ext_lane_query(waiter, ucp_ext_waiter_next_lane(waiter));
    }
}

void ucp_ext_waiter_cancel_all(ucp_ext_waiter_h waiter)
{
    ucp_ext_lane_t *lane, *next;

    ucp_ext_waiter_admit(waiter);
    ucs_list_for_each_safe (lane, next, &waiter->lanes, link) {
        ucp_ext_lane_fail(waiter, lane, UCS_ERR_CANCELED);
    }
}
