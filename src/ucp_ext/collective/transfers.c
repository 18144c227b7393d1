/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "transfers.h"

#include <ucp_ext/base/log.h>

/* In seconds. The group's lock is held meanwhile. */
#define UCP_EXT_COLL_DRIVE_TIME 200e-6

#define ucp_ext_coll_for_each_transfer(_request_p, _rank, _group) \
    ucp_ext_coll_for_each_other (_rank, _group) \
        for (ucp_ext_list_request_h *_request_p = \
                     (_group)->ranks[_rank].transfers; \
             _request_p < (_group)->ranks[_rank].transfers + 2; ++_request_p) \
            if (*_request_p != NULL)

ucs_status_t ucp_ext_coll_post(const ucp_ext_coll_group_t *group, unsigned rank,
                               int is_send, unsigned tag,
                               const ucp_ext_list_array_t *arrays, size_t count,
                               ucp_ext_list_request_h *request_p)
{
    const ucp_ext_list_params_t params = {
            .field_mask = UCP_EXT_LIST_PARAM_FIELD_TAG,
            .tag = group->members[is_send ? rank : group->rank].tag + tag};
    const ucs_status_t status = (is_send ? ucp_ext_list_send :
                                           ucp_ext_list_recv)(
            group->members[rank].peer, arrays, count, &params, request_p);

    if (status != UCS_OK) {
        *request_p = NULL;
    }
    return status;
}

static ucs_status_t ucp_ext_coll_transfer_failed(ucp_ext_coll_group_t *group,
                                                 unsigned rank)
{
    char cause[UCP_EXT_ERROR_SIZE];

    snprintf(cause, sizeof(cause), "%s", ucp_ext_last_error());
    return ucp_ext_fail(UCS_ERR_CONNECTION_RESET,
                        "a transfer with rank %u failed: %s",
                        group->members[rank].label, cause);
}

ucs_status_t ucp_ext_coll_transfers_add(ucp_ext_coll_group_t *group,
                                        unsigned rank, int is_send,
                                        const ucp_ext_list_array_t *arrays,
                                        size_t count)
{
    return ((count == 0) ||
            (ucp_ext_coll_post(
                     group, rank, is_send, UCP_EXT_COLL_TAG_DATA, arrays, count,
                     &group->ranks[rank].transfers[is_send]) == UCS_OK)) ?
                   UCS_OK :
                   ucp_ext_coll_transfer_failed(group, rank);
}

ucs_status_t ucp_ext_coll_transfers_poll(ucp_ext_coll_group_t *group)
{
    ucp_ext_list_request_attr_t attr = {
            .field_mask = UCP_EXT_LIST_REQUEST_ATTR_FIELD_RELEASED};
    ucs_status_t result = UCS_OK;

    ucp_ext_coll_for_each_transfer (request_p, rank, group) {
        (void)ucp_ext_list_request_query(*request_p, &attr);
        if ((group->status == UCS_OK) &&
            UCS_STATUS_IS_ERR(ucp_ext_list_request_check_status(*request_p))) {
            return ucp_ext_coll_transfer_failed(group, rank);
        }

        if (attr.is_released) {
            (void)ucp_ext_list_request_free(*request_p, NULL, NULL);
            *request_p = NULL;
        } else {
            result = UCS_INPROGRESS;
        }
    }
    return result;
}

void ucp_ext_coll_transfers_drive(ucp_ext_coll_group_t *group)
{
    const ucp_ext_list_wait_params_t params = {
            .field_mask = UCP_EXT_LIST_WAIT_PARAM_FIELD_TIMEOUT,
            .timeout    = UCP_EXT_COLL_DRIVE_TIME};

    ucp_ext_coll_for_each_transfer (request_p, rank, group) {
        if (ucp_ext_list_request_wait(*request_p, &params) == UCS_INPROGRESS) {
            return;
        }
    }
}

void ucp_ext_coll_transfers_withdraw(ucp_ext_coll_group_t *group)
{
    ucp_ext_coll_for_each_transfer (request_p, rank, group) {
        (void)ucp_ext_list_request_withdraw(*request_p);
    }
}
