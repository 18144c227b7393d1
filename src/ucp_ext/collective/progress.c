/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "progress.h"
#include "direct.h"
#include "ending.h"
#include "notices.h"
#include "passes.h"
#include "registry.h"
#include "transfers.h"

#include <common/clock.h>
#include <ucs/sys/math.h>

#include <sched.h>
#include <string.h>

/* After a group last got on, a waiter keeps its core for the first of these,
 * and yields it until the second */
#define UCP_EXT_COLL_BUSY_TIME (20 * UCX_CUDA_USEC)
#define UCP_EXT_COLL_SPIN_TIME (10 * UCX_CUDA_MSEC)

#define UCP_EXT_COLL_MIN_NAP (50 * UCX_CUDA_USEC)
#define UCP_EXT_COLL_MAX_NAP (5 * UCX_CUDA_MSEC)

/* These return UCS_OK if they have got on, and else UCS_INPROGRESS or a failure
 * whose cause is in ucp_ext_last_error() */

static ucs_status_t ucp_ext_coll_query(const ucp_ext_coll_request_t *request)
{
    return UCX_CUDA_QUERY(UCS_LOG_LEVEL_ERROR, "a collective's GPU work",
                          cuEventQuery(request->event));
}

static ucs_status_t ucp_ext_coll_await_stream(ucp_ext_coll_request_t *request)
{
    const ucs_status_t status = request->is_ready ? UCS_OK :
                                                    ucp_ext_coll_query(request);

    request->is_ready = (status == UCS_OK);
    return status;
}

/* For our own launches and copies */
static ucs_status_t ucp_ext_coll_await_event(ucp_ext_coll_request_t *request)
{
    ucp_ext_coll_group_t *group = request->group;
    const ucs_status_t status   = group->awaits_event ?
                                          ucp_ext_coll_query(request) :
                                          UCS_OK;

    group->awaits_event = (status == UCS_INPROGRESS);
    if (!group->awaits_event && (group->state == UCP_EXT_COLL_LAUNCHED)) {
        ucp_ext_coll_direct_finish(
                group, ((status == UCS_OK) && !group->has_lost_launch) ?
                               UCP_EXT_COLL_OUTCOME_DONE :
                               UCP_EXT_COLL_OUTCOME_FAILED);
    }
    return status;
}

static ucs_status_t ucp_ext_coll_swap_records(ucp_ext_coll_group_t *group)
{
    ucp_ext_list_array_t array = {
            .length = ucp_ext_coll_record_room(group->size),
            .memory = UCP_EXT_LIST_MEMORY_HOST};
    ucs_status_t status = UCS_OK;

    ucp_ext_coll_for_each_other (rank, group) {
        for (int is_send = 0; (is_send < 2) && (status == UCS_OK); ++is_send) {
            array.buffer = ucp_ext_coll_record_of(&group->records,
                                                  is_send ? group->rank : rank);
            status = ucp_ext_coll_transfers_add(group, rank, is_send, &array,
                                                1);
        }
    }
    return status;
}

static ucs_status_t ucp_ext_coll_announce(ucp_ext_coll_request_t *request)
{
    const ucp_ext_coll_slot_t *slots = ucp_ext_coll_round_slots(request);
    ucp_ext_coll_group_t *group      = request->group;
    ucp_ext_coll_record_t *record    = ucp_ext_coll_record_of(&group->records,
                                                              group->rank);
    ucp_ext_coll_seat_t *seat;
    ucs_status_t status;

    /* Without data, only the record can say that the stream has come */
    if ((request->header->num_items == 0) &&
        ((status = ucp_ext_coll_await_stream(request)) != UCS_OK)) {
        return status;
    }

    ++group->num_rounds;
    group->state     = UCP_EXT_COLL_ANNOUNCED;
    group->num_items = ucp_ext_coll_record_items(request->header, group->size);
    *record          = *request->header;
    for (unsigned i = 0; i < group->num_items * request->plan.num_slots; ++i) {
        record->forms[i] = slots[i].form;
    }
    if (group->board == NULL) {
        return ucp_ext_coll_swap_records(group);
    }

    if (request->is_checked && ucp_ext_coll_direct_export(request)) {
        record->flags |= UCP_EXT_COLL_RECORD_HAS_KEYS;
        record->gpu = request->gpu->uuid;
    }

    seat = ucp_ext_coll_seat_of(group, group->rank);
    ucp_ext_coll_record_copy(
            ucp_ext_coll_seat_record(seat, group->size, group->num_rounds),
            record, group->size);
    seat->num_rounds = group->num_rounds;
    return UCS_OK;
}

static ucs_status_t ucp_ext_coll_read_records(ucp_ext_coll_group_t *group)
{
    if (group->board == NULL) {
        return ucp_ext_coll_transfers_poll(group);
    }

    ucp_ext_coll_for_each_other (rank, group) {
        if (ucp_ext_coll_seat_of(group, rank)->num_rounds < group->num_rounds) {
            return UCS_INPROGRESS;
        }
    }
    ucp_ext_coll_for_each_other (rank, group) {
        ucp_ext_coll_record_copy(
                ucp_ext_coll_record_of(&group->records, rank),
                ucp_ext_coll_seat_record(ucp_ext_coll_seat_of(group, rank),
                                         group->size, group->num_rounds),
                group->size);
    }
    return UCS_OK;
}

static ucs_status_t ucp_ext_coll_end_round(ucp_ext_coll_request_t *request)
{
    ucp_ext_coll_group_t *group   = request->group;
    ucp_ext_coll_record_t *header = request->header;

    ucp_ext_coll_direct_end(group);
    group->state     = UCP_EXT_COLL_IDLE;
    group->is_direct = 0;
    header->first_item += group->num_items;
    if (header->first_item < header->num_items) {
        return UCS_OK;
    }

    if (request->is_checked) {
        memcpy(group->last_call, request->call, sizeof(request->call));
        ucp_ext_coll_request_release(request);
    } else {
        request->is_checked = 1;
        header->first_item  = 0;
    }
    return UCS_OK;
}

static ucs_status_t ucp_ext_coll_compare(ucp_ext_coll_request_t *request)
{
    ucp_ext_coll_group_t *group = request->group;
    const ucs_status_t status   = ucp_ext_coll_read_records(group);
    char dispute[UCP_EXT_COLL_CAUSE_SIZE];
    ucp_ext_coll_text_t text = UCP_EXT_COLL_TEXT(dispute);

    if (status != UCS_OK) {
        return status;
    }

    if (!ucp_ext_coll_records_agree(&group->records, &text)) {
        ucp_ext_coll_group_end(group, UCS_ERR_INVALID_PARAM, "%s", dispute);
        return UCS_OK;
    }
    if (!request->is_checked || (group->num_items == 0)) {
        return ucp_ext_coll_end_round(request);
    }

    group->is_direct = ucp_ext_coll_direct_is_possible(group);
    group->state     = UCP_EXT_COLL_AGREED;
    return UCS_OK;
}

static ucs_status_t ucp_ext_coll_move(ucp_ext_coll_request_t *request)
{
    ucp_ext_coll_group_t *group = request->group;
    ucs_status_t status         = ucp_ext_coll_await_stream(request);

    if (status != UCS_OK) {
        return status;
    }
    if (!group->is_direct) {
        return ucp_ext_coll_passes_begin(request);
    }

    status                 = ucp_ext_coll_direct_arrive(request);
    group->has_lost_launch = UCS_STATUS_IS_ERR(status);
    return status;
}

static ucs_status_t ucp_ext_coll_await_kernel(ucp_ext_coll_request_t *request)
{
    switch (ucp_ext_coll_direct_outcome(request->group)) {
    case UCP_EXT_COLL_OUTCOME_DONE:
        return ucp_ext_coll_end_round(request);
    case UCP_EXT_COLL_OUTCOME_DECLINED:
        request->group->is_direct = 0;
        request->group->state     = UCP_EXT_COLL_AGREED;
        return UCS_OK;
    default:
        /* After a failure, the launcher's notice brings the cause */
        return UCS_INPROGRESS;
    }
}

static ucs_status_t ucp_ext_coll_await_pass(ucp_ext_coll_request_t *request)
{
    ucp_ext_coll_group_t *group = request->group;
    ucs_status_t status;

    if (((status = ucp_ext_coll_transfers_poll(group)) != UCS_OK) ||
        ((status = ucp_ext_coll_await_event(request)) != UCS_OK) ||
        ((status = ucp_ext_coll_passes_next(request)) != UCS_OK)) {
        return status;
    }
    return (group->state == UCP_EXT_COLL_IDLE) ?
                   ucp_ext_coll_end_round(request) :
                   UCS_OK;
}

/* Ends a failed request's work on this rank. Another rank's kernel is not
 * awaited, since nothing would tell of its end if that rank died. */
static ucs_status_t ucp_ext_coll_settle(ucp_ext_coll_request_t *request)
{
    ucp_ext_coll_group_t *group = request->group;

    if ((ucp_ext_coll_await_event(request) == UCS_INPROGRESS) ||
        (ucp_ext_coll_transfers_poll(group) == UCS_INPROGRESS)) {
        return UCS_INPROGRESS;
    }

    if (group->is_closed) {
        ucp_ext_coll_direct_cleanup(group);
    }
    request->may_have_kernel = (group->state == UCP_EXT_COLL_ARRIVED);
    ucp_ext_coll_request_release(request);
    return UCS_OK;
}

static ucs_status_t ucp_ext_coll_advance(ucp_ext_coll_request_t *request)
{
    if (request->group->status != UCS_OK) {
        return ucp_ext_coll_settle(request);
    }

    switch (request->group->state) {
    case UCP_EXT_COLL_IDLE:
        return ucp_ext_coll_announce(request);
    case UCP_EXT_COLL_ANNOUNCED:
        return ucp_ext_coll_compare(request);
    case UCP_EXT_COLL_AGREED:
        return ucp_ext_coll_move(request);
    case UCP_EXT_COLL_ARRIVED:
        return ucp_ext_coll_await_kernel(request);
    case UCP_EXT_COLL_LAUNCHED:
        return ucp_ext_coll_await_event(request);
    default:
        return ucp_ext_coll_await_pass(request);
    }
}

static ucs_status_t ucp_ext_coll_advance_oldest(ucp_ext_coll_group_t *group)
{
    ucp_ext_coll_request_t *request = ucp_ext_coll_oldest(group);
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    /* A wait for other ranks stays out of the driver, whose locks the program
     * needs. If the context has failed, the calls report that themselves. */
    if ((request->gpu == NULL) || (group->state == UCP_EXT_COLL_ANNOUNCED) ||
        (group->state == UCP_EXT_COLL_ARRIVED) ||
        (ucx_cuda_enter(request->gpu->super.handle, &scope) != UCS_OK)) {
        return ucp_ext_coll_advance(request);
    }

    status = ucp_ext_coll_advance(request);
    ucx_cuda_leave(&scope);
    return status;
}

int ucp_ext_coll_progress(ucp_ext_coll_group_t *group)
{
    int has_got_on = 0;

    /* First, since what a rank did before it left must still count */
    ucp_ext_coll_notices_read(group);

    while (group->is_busy) {
        const ucs_status_t status = ucp_ext_coll_advance_oldest(group);
        const uint64_t now        = ucx_cuda_now();

        if (status == UCS_INPROGRESS) {
            if (group->status != UCS_OK) {
                break;
            }
            ucp_ext_coll_group_check_wait(group, now);
            if (group->status == UCS_OK) {
                break;
            }
        } else if (status != UCS_OK) {
            /* A transfer fails if its rank leaves for a cause of its own */
            ucp_ext_coll_group_follow(group);
            ucp_ext_coll_group_end(
                    group, UCS_ERR_CONNECTION_RESET, "on rank %u, %s",
                    group->members[group->rank].label, ucp_ext_last_error());
        }

        group->waiting_since = now;
        group->awaits_stream = (group->state == UCP_EXT_COLL_AGREED);
        group->active_at     = now;
        has_got_on           = 1;
    }
    return has_got_on;
}

int ucp_ext_coll_poll(ucp_ext_coll_group_t *group, int is_spinning)
{
    int has_got_on;

    /* Its holder does the same, and sleeping on a lock takes longer than a
     * round */
    if (pthread_mutex_trylock(&group->lock) != 0) {
        return 0;
    }

    if (is_spinning) {
        ucp_ext_coll_transfers_drive(group);
    }
    has_got_on = ucp_ext_coll_progress(group);
    ucp_ext_coll_unlock(group);
    return has_got_on;
}

uint64_t ucp_ext_coll_nap_time(uint64_t idle_time)
{
    return ucs_min(ucs_max(idle_time / 64, UCP_EXT_COLL_MIN_NAP),
                   UCP_EXT_COLL_MAX_NAP);
}

void ucp_ext_coll_poll_or_pause(ucp_ext_coll_group_t *group, uint64_t now)
{
    const uint64_t active_at = group->active_at;
    const uint64_t idle_time = (now > active_at) ? (now - active_at) : 0;

    if (ucp_ext_coll_poll(group, idle_time < UCP_EXT_COLL_SPIN_TIME) ||
        (idle_time < UCP_EXT_COLL_BUSY_TIME)) {
        return;
    }

    if (idle_time < UCP_EXT_COLL_SPIN_TIME) {
        sched_yield();
    } else {
        nanosleep(&(struct timespec){0, ucp_ext_coll_nap_time(idle_time)},
                  NULL);
    }
}
