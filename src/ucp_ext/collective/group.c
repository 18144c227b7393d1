/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The public calls on groups */

#include "direct.h"
#include "ending.h"
#include "join.h"
#include "notices.h"
#include "passes.h"
#include "progress.h"
#include "registry.h"
#include "thread.h"

#include <common/clock.h>
#include <ucp_ext/base/check.h>
#include <ucp_ext/list/error.h>
#include <ucp_ext/list/access.h>

#include <math.h>
#include <stdlib.h>

/* For the notices to leave and copies to end. A rank may be stopped. */
#define UCP_EXT_COLL_CLOSE_TIMEOUT (250 * UCX_CUDA_MSEC)

#define UCP_EXT_COLL_GROUP_FIELDS \
    (UCP_EXT_COLL_GROUP_PARAM_FIELD_MEMBERS | \
     UCP_EXT_COLL_GROUP_PARAM_FIELD_NAME | \
     UCP_EXT_COLL_GROUP_PARAM_FIELD_TIMEOUT)

static ucs_status_t
ucp_ext_coll_members_check(const ucp_ext_coll_group_params_t *params)
{
    const ucp_ext_list_peer_t *first = NULL;

    if (params->size > UCP_EXT_COLL_MAX_RANKS) {
        return ucp_ext_fail(UCS_ERR_INVALID_PARAM,
                            "a group has up to %d ranks, not %u",
                            UCP_EXT_COLL_MAX_RANKS, params->size);
    }

    ucp_ext_coll_for_each_other (rank, params) {
        const ucp_ext_list_peer_t *peer = params->members[rank].peer;

        first = (first != NULL) ? first : peer;
        if ((peer == NULL) || (peer->worker != first->worker)) {
            return ucp_ext_fail(UCS_ERR_INVALID_PARAM,
                                "member %u has no peer of the group's worker",
                                rank);
        }
    }
    return UCS_OK;
}

/* The group is registered, and has the program's reference */
static ucp_ext_coll_group_t *
ucp_ext_coll_group_new(const ucp_ext_coll_group_params_t *params)
{
    const size_t size           = params->size;
    const size_t num_slots      = ucp_ext_coll_max_slots(size);
    ucp_ext_coll_group_t *group = calloc(
            1, sizeof(*group) + (size * (sizeof(*group->ranks) +
                                         sizeof(*group->members))));

    if (group == NULL) {
        return NULL;
    }

    group->refcount   = 1;
    group->fork_depth = ucp_ext_list_fork_depth;
    group->size       = size;
    group->rank       = params->rank;
    group->timeout    = ucp_ext_coll_nanoseconds(
               (params->field_mask & UCP_EXT_COLL_GROUP_PARAM_FIELD_TIMEOUT) ?
                       params->timeout :
                       INFINITY);
    snprintf(group->name, sizeof(group->name), "%s",
             (params->field_mask & UCP_EXT_COLL_GROUP_PARAM_FIELD_NAME) ?
                     params->name :
                     "(unnamed)");
    snprintf(group->last_call, sizeof(group->last_call), "none");
    pthread_mutex_init(&group->lock, NULL);
    ucs_list_head_init(&group->queue);
    ucs_list_head_init(&group->to_notify);

    group->members = memcpy(&group->ranks[size], params->members,
                            size * sizeof(*group->members));
    ucp_ext_coll_for_each_other (rank, group) {
        ++group->members[rank].peer->refcount;
    }

    group->records = (ucp_ext_coll_records_t){
            .size    = size,
            .members = group->members,
            .records = calloc(size, ucp_ext_coll_record_room(size))};
    group->exports   = calloc(num_slots, sizeof(*group->exports));
    group->uses      = calloc(size * num_slots, sizeof(*group->uses));
    group->addresses = calloc(size * num_slots, sizeof(*group->addresses));

    pthread_mutex_lock(&ucp_ext_coll_registry_lock);
    ucs_list_add_tail(&ucp_ext_coll_groups, &group->link);
    pthread_mutex_unlock(&ucp_ext_coll_registry_lock);

    if ((group->records.records == NULL) || (group->exports == NULL) ||
        (group->uses == NULL) || (group->addresses == NULL)) {
        ucp_ext_coll_group_put(group);
        return NULL;
    }
    return group;
}

ucs_status_t
ucp_ext_coll_group_create(const ucp_ext_coll_group_params_t *params,
                          ucp_ext_coll_group_h *group_p)
{
    char cause[UCP_EXT_ERROR_SIZE];
    ucp_ext_coll_group_t *group;
    ucs_status_t status;

    if (!UCP_EXT_REQUIRE(params != NULL) || !UCP_EXT_REQUIRE(group_p != NULL) ||
        !UCP_EXT_REQUIRE(!(params->field_mask & ~UCP_EXT_COLL_GROUP_FIELDS)) ||
        !UCP_EXT_REQUIRE(params->field_mask &
                         UCP_EXT_COLL_GROUP_PARAM_FIELD_MEMBERS) ||
        !UCP_EXT_REQUIRE(params->members != NULL) ||
        !UCP_EXT_REQUIRE(params->size > 0) ||
        !UCP_EXT_REQUIRE(params->rank < params->size) ||
        ((params->field_mask & UCP_EXT_COLL_GROUP_PARAM_FIELD_NAME) &&
         !UCP_EXT_REQUIRE(params->name != NULL)) ||
        ((params->field_mask & UCP_EXT_COLL_GROUP_PARAM_FIELD_TIMEOUT) &&
         !UCP_EXT_REQUIRE(params->timeout > 0))) {
        return UCS_ERR_INVALID_PARAM;
    }

    if (((status = ucp_ext_coll_members_check(params)) != UCS_OK) ||
        ((status = ucp_ext_coll_thread_start()) != UCS_OK)) {
        return status;
    }

    group = ucp_ext_coll_group_new(params);
    if (group == NULL) {
        return ucp_ext_list_no_memory();
    }

    if (((status = ucp_ext_coll_notices_listen(group)) != UCS_OK) ||
        ((status = ucp_ext_coll_join(group)) != UCS_OK)) {
        snprintf(cause, sizeof(cause), "%s", ucp_ext_last_error());
        ucp_ext_coll_group_close(group, cause);
        ucp_ext_coll_group_put(group);
        return ucp_ext_fail(status, "cannot create the group: %s", cause);
    }

    *group_p = group;
    return UCS_OK;
}

ucs_status_t ucp_ext_coll_group_check_status(ucp_ext_coll_group_h group,
                                             unsigned rank)
{
    char cause[UCP_EXT_ERROR_SIZE];
    ucs_status_t status;

    if (!UCP_EXT_REQUIRE(group != NULL) ||
        !UCP_EXT_REQUIRE(rank < group->size)) {
        return UCS_ERR_INVALID_PARAM;
    }
    if (ucp_ext_coll_group_check_owner(group) != UCS_OK) {
        return UCS_ERR_REJECTED;
    }

    pthread_mutex_lock(&group->lock);
    ucp_ext_coll_progress(group);
    if (!group->is_busy) {
        ucp_ext_coll_group_follow(group);
    }

    status = ucp_ext_coll_group_status(group);
    if ((status == UCS_OK) && group->ranks[rank].has_left) {
        status = ucp_ext_fail(UCS_ERR_CONNECTION_RESET, "%s",
                              group->ranks[rank].incoming.notice->cause);
    }

    /* A callback may leave an error of its own */
    snprintf(cause, sizeof(cause), "%s",
             (status == UCS_OK) ? "" : ucp_ext_last_error());
    ucp_ext_coll_unlock(group);
    return (status == UCS_OK) ? UCS_OK : ucp_ext_fail(status, "%s", cause);
}

void ucp_ext_coll_group_close(ucp_ext_coll_group_h group, const char *reason)
{
    uint64_t now = ucx_cuda_now(), deadline;

    if ((group == NULL) || (ucp_ext_coll_group_check_owner(group) != UCS_OK)) {
        return;
    }

    pthread_mutex_lock(&group->lock);
    deadline = group->is_closed ? 0 : (now + UCP_EXT_COLL_CLOSE_TIMEOUT);
    group->is_closed = 1;
    group->active_at = now;
    ucp_ext_coll_group_end(
            group,
            ((reason != NULL) || group->is_busy) ? UCS_ERR_CONNECTION_RESET :
                                                   UCS_OK,
            "rank %u closed the group%s%s", group->members[group->rank].label,
            (reason != NULL) ? ": " : "", (reason != NULL) ? reason : "");

    while ((group->is_busy || ucp_ext_coll_direct_is_running(group) ||
            !ucp_ext_coll_notices_have_gone(group)) &&
           ((now = ucx_cuda_now()) < deadline)) {
        ucp_ext_coll_unlock(group);
        ucp_ext_coll_poll_or_pause(group, now);
        pthread_mutex_lock(&group->lock);
    }

    /* Scratch that is still in use goes with the last reference */
    ucp_ext_coll_direct_cleanup(group);
    if (!group->is_busy) {
        ucp_ext_coll_passes_cleanup(group);
    }
    ucp_ext_coll_unlock(group);
}

void ucp_ext_coll_group_destroy(ucp_ext_coll_group_h group)
{
    if ((group != NULL) && (ucp_ext_coll_group_check_owner(group) == UCS_OK)) {
        ucp_ext_coll_group_close(group, NULL);
        ucp_ext_coll_group_put(group);
    }
}

static int ucp_ext_coll_group_is_any(const ucp_ext_coll_group_t *group)
{
    return 1;
}

void ucp_ext_coll_shutdown(void)
{
    ucp_ext_coll_group_t *group = NULL;

    while ((group = ucp_ext_coll_group_next(
                    group, ucp_ext_coll_group_is_any)) != NULL) {
        ucp_ext_coll_group_close(group, NULL);
    }
    ucp_ext_coll_thread_stop();
}
