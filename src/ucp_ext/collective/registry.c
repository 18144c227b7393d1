/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "registry.h"
#include "direct.h"
#include "notices.h"
#include "passes.h"

#include <ucp_ext/base/log.h>
#include <ucp_ext/list/access.h>

#include <stdlib.h>
#include <sys/mman.h>

pthread_mutex_t ucp_ext_coll_registry_lock = PTHREAD_MUTEX_INITIALIZER;
UCS_LIST_HEAD(ucp_ext_coll_groups);

void ucp_ext_coll_group_get(ucp_ext_coll_group_t *group)
{
    pthread_mutex_lock(&ucp_ext_coll_registry_lock);
    ++group->refcount;
    pthread_mutex_unlock(&ucp_ext_coll_registry_lock);
}

static void ucp_ext_coll_group_free(ucp_ext_coll_group_t *group)
{
    ucp_ext_coll_direct_cleanup(group);
    ucp_ext_coll_passes_cleanup(group);
    ucp_ext_coll_notices_cleanup(group);
    ucp_ext_coll_for_each_other (rank, group) {
        ucp_ext_list_peer_free(group->members[rank].peer);
    }
    if (group->board != NULL) {
        munmap(group->board, ucp_ext_coll_board_size(group->size));
    }

    pthread_mutex_destroy(&group->lock);
    free(group->records.records);
    free(group->exports);
    free(group->uses);
    free(group->addresses);
    free(group);
}

void ucp_ext_coll_group_put(ucp_ext_coll_group_t *group)
{
    int is_last;

    pthread_mutex_lock(&ucp_ext_coll_registry_lock);
    is_last = (--group->refcount == 0);
    if (is_last) {
        ucs_list_del(&group->link);
    }
    pthread_mutex_unlock(&ucp_ext_coll_registry_lock);

    if (is_last) {
        ucp_ext_coll_group_free(group);
    }
}

ucp_ext_coll_group_t *
ucp_ext_coll_group_next(ucp_ext_coll_group_t *group,
                        int (*passes)(const ucp_ext_coll_group_t *))
{
    ucs_list_link_t *link      = (group != NULL) ? &group->link :
                                                   &ucp_ext_coll_groups;
    ucp_ext_coll_group_t *next = NULL;

    pthread_mutex_lock(&ucp_ext_coll_registry_lock);
    while ((next == NULL) && ((link = link->next) != &ucp_ext_coll_groups)) {
        if (passes(ucs_container_of(link, ucp_ext_coll_group_t, link))) {
            next = ucs_container_of(link, ucp_ext_coll_group_t, link);
            ++next->refcount;
        }
    }
    pthread_mutex_unlock(&ucp_ext_coll_registry_lock);

    if (group != NULL) {
        ucp_ext_coll_group_put(group);
    }
    return next;
}

void ucp_ext_coll_request_put(ucp_ext_coll_request_t *request)
{
    if (--request->refcount == 0) {
        ucp_ext_coll_group_put(request->group);
        free(request->reason);
        free(request);
    }
}

ucs_status_t ucp_ext_coll_group_check_owner(const ucp_ext_coll_group_t *group)
{
    return (group->fork_depth == ucp_ext_list_fork_depth) ?
                   UCS_OK :
                   ucp_ext_fail(UCS_ERR_REJECTED,
                                "a group cannot be used after "
                                "a fork, in the child");
}

void ucp_ext_coll_unlock(ucp_ext_coll_group_t *group)
{
    ucp_ext_coll_request_t *request, *next;
    UCS_LIST_HEAD(due);

    ucs_list_splice_tail(&due, &group->to_notify);
    ucs_list_head_init(&group->to_notify);
    pthread_mutex_unlock(&group->lock);

    ucs_list_for_each_safe (request, next, &due, notify_link) {
        request->callback(request->arg);
        ucp_ext_coll_request_put(request);
    }
}
