/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "notices.h"
#include "transfers.h"

#include <ucp_ext/list/error.h>

#include <stdlib.h>
#include <string.h>

static ucs_status_t ucp_ext_coll_letter_post(ucp_ext_coll_group_t *group,
                                             unsigned rank, int is_send,
                                             ucp_ext_coll_letter_t *letter)
{
    const ucp_ext_list_array_t array = {.buffer = letter->notice,
                                        .length = sizeof(*letter->notice),
                                        .memory = UCP_EXT_LIST_MEMORY_HOST};

    return ucp_ext_coll_post(group, rank, is_send, UCP_EXT_COLL_TAG_NOTICE,
                             &array, 1, &letter->request);
}

ucs_status_t ucp_ext_coll_notices_listen(ucp_ext_coll_group_t *group)
{
    ucs_status_t status;

    ucp_ext_coll_for_each_other (rank, group) {
        ucp_ext_coll_rank_t *other = &group->ranks[rank];

        other->incoming.notice = calloc(1, sizeof(ucp_ext_coll_notice_t));
        other->outgoing.notice = calloc(1, sizeof(ucp_ext_coll_notice_t));
        if ((other->incoming.notice == NULL) ||
            (other->outgoing.notice == NULL)) {
            return ucp_ext_list_no_memory();
        }

        status = ucp_ext_coll_letter_post(group, rank, 0, &other->incoming);
        if (status != UCS_OK) {
            return status;
        }
    }
    return UCS_OK;
}

void ucp_ext_coll_notices_read(ucp_ext_coll_group_t *group)
{
    ucp_ext_list_request_attr_t attr = {
            .field_mask = UCP_EXT_LIST_REQUEST_ATTR_FIELD_RELEASED |
                          UCP_EXT_LIST_REQUEST_ATTR_FIELD_REASON};

    ucp_ext_coll_for_each_other (rank, group) {
        ucp_ext_coll_rank_t *other    = &group->ranks[rank];
        ucp_ext_coll_notice_t *notice = other->incoming.notice;

        if (other->has_left || (other->incoming.request == NULL) ||
            (ucp_ext_list_request_query(other->incoming.request, &attr) !=
             UCS_OK) ||
            !attr.is_released) {
            continue;
        }

        other->has_left = 1;
        if (ucp_ext_list_request_check_status(other->incoming.request) !=
            UCS_OK) {
            notice->status = UCS_OK;
            snprintf(notice->cause, sizeof(notice->cause),
                     "rank %u is gone: %s", group->members[rank].label,
                     attr.reason);
        }

        notice->cause[sizeof(notice->cause) - 1] = '\0';
        if ((notice->status != UCS_OK) &&
            (notice->status != UCS_ERR_INVALID_PARAM) &&
            (notice->status != UCS_ERR_TIMED_OUT)) {
            notice->status = UCS_ERR_CONNECTION_RESET;
        }
    }
}

void ucp_ext_coll_notices_send(ucp_ext_coll_group_t *group, ucs_status_t status)
{
    ucp_ext_coll_for_each_other (rank, group) {
        ucp_ext_coll_letter_t *letter = &group->ranks[rank].outgoing;

        if (letter->notice != NULL) {
            letter->notice->status = status;
            memcpy(letter->notice->cause, group->cause, sizeof(group->cause));

            /* A closed peer has told that rank already */
            (void)ucp_ext_coll_letter_post(group, rank, 1, letter);
        }
    }
}

int ucp_ext_coll_notices_have_gone(const ucp_ext_coll_group_t *group)
{
    ucp_ext_coll_for_each_other (rank, group) {
        const ucp_ext_coll_letter_t *letter = &group->ranks[rank].outgoing;

        if ((letter->request != NULL) &&
            (ucp_ext_list_request_check_status(letter->request) ==
             UCS_INPROGRESS)) {
            return 0;
        }
    }
    return 1;
}

static void ucp_ext_coll_letter_free(ucp_ext_coll_letter_t *letter)
{
    if (ucp_ext_list_request_free(letter->request, free, letter->notice) ==
        UCS_OK) {
        free(letter->notice);
    }
}

void ucp_ext_coll_notices_cleanup(ucp_ext_coll_group_t *group)
{
    ucp_ext_coll_for_each_other (rank, group) {
        ucp_ext_coll_letter_free(&group->ranks[rank].incoming);
        ucp_ext_coll_letter_free(&group->ranks[rank].outgoing);
    }
}
