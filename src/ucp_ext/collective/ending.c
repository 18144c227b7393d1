/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "ending.h"
#include "notices.h"
#include "registry.h"
#include "transfers.h"

#include <common/clock.h>
#include <ucp_ext/base/log.h>

static void ucp_ext_coll_request_set_status(ucp_ext_coll_request_t *request,
                                            ucs_status_t status)
{
    request->status = status;
    if (request->callback != NULL) {
        ucs_list_add_tail(&request->group->to_notify, &request->notify_link);
    }
}

void ucp_ext_coll_request_release(ucp_ext_coll_request_t *request)
{
    ucp_ext_coll_group_t *group = request->group;

    ucp_ext_coll_event_put(request->gpu, request->event);
    ucs_list_del(&request->link);
    group->is_busy       = !ucs_list_is_empty(&group->queue);
    request->is_released = 1;
    if (request->status == UCS_INPROGRESS) {
        ucp_ext_coll_request_set_status(request, UCS_OK);
    }
    ucp_ext_coll_request_put(request);
}

void ucp_ext_coll_group_end(ucp_ext_coll_group_t *group, ucs_status_t status,
                            const char *format, ...)
{
    ucp_ext_coll_request_t *request, *next;
    va_list args;

    if (group->status != UCS_OK) {
        return;
    }

    va_start(args, format);
    vsnprintf(group->cause, sizeof(group->cause), format, args);
    va_end(args);

    /* From here on, no kernel is launched unless one has been claimed */
    group->status = (status == UCS_OK) ? UCS_ERR_CANCELED : status;
    if ((group->board != NULL) && (status != UCS_OK)) {
        group->board->arrivals |= UCP_EXT_COLL_BOARD_CLOSED;
    }
    ucp_ext_coll_notices_send(group, status);
    ucp_ext_coll_transfers_withdraw(group);

    ucs_list_for_each_safe (request, next, &group->queue, link) {
        const int is_oldest = (request == ucp_ext_coll_oldest(group));

        if (asprintf(&request->reason, "%s failed as %s%s", request->plan.name,
                     is_oldest ? "" : "the group has failed: ", group->cause) <
            0) {
            request->reason = NULL;
        }
        ucp_ext_coll_request_set_status(
                request, is_oldest ? status : UCS_ERR_CONNECTION_RESET);
        if (!is_oldest) {
            ucp_ext_coll_request_release(request);
        }
    }
}

void ucp_ext_coll_group_follow(ucp_ext_coll_group_t *group)
{
    ucp_ext_coll_for_each_other (rank, group) {
        const ucp_ext_coll_notice_t *notice =
                group->ranks[rank].incoming.notice;

        if (group->ranks[rank].has_left && (notice->status != UCS_OK)) {
            ucp_ext_coll_group_end(group, notice->status, "%s", notice->cause);
        }
    }
}

/* Whether the round waits for that rank itself */
static int ucp_ext_coll_is_late(const ucp_ext_coll_group_t *group,
                                unsigned rank)
{
    if ((group->state == UCP_EXT_COLL_ANNOUNCED) && (group->board != NULL)) {
        return ucp_ext_coll_seat_of(group, rank)->num_rounds <
               group->num_rounds;
    }
    if (group->state == UCP_EXT_COLL_ARRIVED) {
        return ucp_ext_coll_seat_of(group, rank)->num_arrivals <
               group->num_direct_rounds;
    }
    return ucp_ext_coll_has_transfers(&group->ranks[rank]);
}

static void ucp_ext_coll_say_last_calls(const ucp_ext_coll_group_t *group,
                                        const unsigned *ranks, unsigned count,
                                        ucp_ext_coll_text_t *text)
{
    for (unsigned i = 0; i < count; ++i) {
        ucp_ext_coll_say(text, "; the last call of rank %u ",
                         group->members[ranks[i]].label);
        if (group->board != NULL) {
            ucp_ext_coll_say(text, "was ");
            ucp_ext_coll_seat_describe_call(
                    ucp_ext_coll_seat_of(group, ranks[i]), text);
        } else {
            ucp_ext_coll_say(text, "in this group was %s", group->last_call);
        }
    }
}

static void ucp_ext_coll_time_out(ucp_ext_coll_group_t *group)
{
    const int is_call = (group->state == UCP_EXT_COLL_ANNOUNCED);
    unsigned late[UCP_EXT_COLL_MAX_RANKS], count = 0;
    char cause[UCP_EXT_COLL_CAUSE_SIZE];
    ucp_ext_coll_text_t text = UCP_EXT_COLL_TEXT(cause);
    int is_gpu_work          = (group->state == UCP_EXT_COLL_ARRIVED);

    ucp_ext_coll_for_each_other (rank, group) {
        if (ucp_ext_coll_is_late(group, rank)) {
            late[count++] = rank;
        }
    }
    if (count == 0) {
        late[count++] = is_gpu_work ? ((uint8_t)group->board->arrivals %
                                       group->size) :
                                      group->rank;
        is_gpu_work   = 1;
    }

    ucp_ext_coll_say(&text, "%s", is_gpu_work ? "the GPU work of " : "");
    for (unsigned i = 0; i < count; ++i) {
        ucp_ext_coll_say(&text, "%srank %u", (i > 0) ? " and " : "",
                         group->members[late[i]].label);
    }
    ucp_ext_coll_say(&text, " did not %s within the timeout of %g s",
                     is_gpu_work ? "end" : "answer",
                     (double)ucp_ext_coll_oldest(group)->timeout /
                             UCX_CUDA_SEC);
    if (is_call && !is_gpu_work) {
        ucp_ext_coll_say(&text, "; rank %u waited in %s",
                         group->members[group->rank].label,
                         ucp_ext_coll_oldest(group)->call);
        ucp_ext_coll_say_last_calls(group, late, count, &text);
    }
    ucp_ext_coll_group_end(group, UCS_ERR_TIMED_OUT, "%s", cause);
}

void ucp_ext_coll_group_check_wait(ucp_ext_coll_group_t *group, uint64_t now)
{
    /* A kernel of ours that is under way needs no other rank */
    const int is_alone  = (group->state == UCP_EXT_COLL_LAUNCHED);
    const int needs_all = group->is_direct && !is_alone;

    if (!is_alone) {
        ucp_ext_coll_group_follow(group);
    }

    ucp_ext_coll_for_each_other (rank, group) {
        if (group->ranks[rank].has_left &&
            (needs_all || ucp_ext_coll_is_late(group, rank))) {
            ucp_ext_coll_group_end(group, UCS_ERR_CONNECTION_RESET, "%s",
                                   group->ranks[rank].incoming.notice->cause);
        }
    }

    if ((group->status == UCS_OK) &&
        (now - group->waiting_since > ucp_ext_coll_oldest(group)->timeout)) {
        ucp_ext_coll_time_out(group);
    }
}

ucs_status_t ucp_ext_coll_group_status(const ucp_ext_coll_group_t *group)
{
    return (group->status == UCS_OK) ?
                   UCS_OK :
                   ucp_ext_fail(UCS_ERR_CONNECTION_RESET, "%s%s",
                                (group->status == UCS_ERR_CANCELED) ?
                                        "" :
                                        "the group has failed: ",
                                group->cause);
}
