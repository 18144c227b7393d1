/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "direct.h"
#include "arithmetic.h"
#include "reduce.h"

#include <common/range.h>
#include <ucp_ext/channel/transport.h>
#include <ucp_ext/list/access.h>

/* Keys use the context and the endpoints of the peers' worker, under its lock
 */
static ucp_ext_list_peer_t *
ucp_ext_coll_peer_for(const ucp_ext_coll_group_t *group, unsigned rank)
{
    return group
            ->members[(rank == group->rank) ? ((rank + 1) % group->size) : rank]
            .peer;
}

static int ucp_ext_coll_peers_are_open(const ucp_ext_coll_group_t *group)
{
    ucp_ext_coll_for_each_other (rank, group) {
        if (group->members[rank].peer->state != UCP_EXT_LIST_PEER_OPEN) {
            return 0;
        }
    }
    return 1;
}

static void ucp_ext_coll_keys_init(ucp_ext_coll_group_t *group,
                                   const ucp_ext_coll_gpu_t *gpu)
{
    group->keys_gpu = gpu;
    for (unsigned rank = 0; rank < group->size; ++rank) {
        const ucp_ext_list_peer_t *peer = ucp_ext_coll_peer_for(group, rank);
        ucp_ext_keys_t *keys            = &group->ranks[rank].keys;

        ucp_ext_keys_init(keys, &ucp_ext_own_ucx, peer->worker->context,
                          peer->control_ep, &gpu->super);
        keys->has_fallback = 1;
        keys->peer_freed   = &ucp_ext_coll_seat_of(group, rank)->freed;
        keys->own_freed    = (rank == group->rank) ? keys->peer_freed : NULL;
    }
}

static int ucp_ext_coll_export_slots(ucp_ext_coll_request_t *request)
{
    const ucp_ext_coll_slot_t *slots = ucp_ext_coll_round_slots(request);
    ucp_ext_coll_group_t *group      = request->group;
    ucp_ext_desc_t *descs            = ucp_ext_coll_seat_descs(
                       ucp_ext_coll_seat_of(group, group->rank), group->size,
                       group->num_rounds);
    ucp_ext_export_t *export = NULL;

    if (group->keys_gpu == NULL) {
        ucp_ext_coll_keys_init(group, request->gpu);
    }
    if (group->keys_gpu != request->gpu) {
        return 0;
    }

    for (unsigned rank = 0; rank < group->size; ++rank) {
        ucp_ext_keys_sweep(&group->ranks[rank].keys);
    }

    for (unsigned i = 0; i < group->num_items * request->plan.num_slots; ++i) {
        if (slots[i].form.length == 0) {
            continue;
        }

        /* The pieces of one array are mostly under one key */
        if ((export != NULL) &&
            ucx_cuda_range_contains(export->region.base, export->region.size,
                                    slots[i].address, slots[i].form.length)) {
            descs[i].offset = slots[i].address - export->region.base;
            memcpy(&descs[i].region, &export->region,
                   ucp_ext_region_length(&export->region));
            continue;
        }

        if (ucp_ext_keys_export(&group->ranks[group->rank].keys,
                                slots[i].address, slots[i].form.length,
                                &descs[i], &export) != UCS_OK) {
            return 0;
        }

        ++export->refs;
        group->exports[group->num_exports++] = export;
    }
    return 1;
}

int ucp_ext_coll_direct_export(ucp_ext_coll_request_t *request)
{
    ucp_ext_coll_group_t *group = request->group;
    ucp_ext_list_worker_t *worker;
    int has_keys;

    if ((group->board == NULL) || (request->gpu == NULL) ||
        request->has_host_arrays || (group->num_items == 0)) {
        return 0;
    }

    worker = ucp_ext_coll_peer_for(group, 0)->worker;
    if (ucp_ext_list_lock(worker) != UCS_OK) {
        return 0;
    }

    has_keys = ucp_ext_coll_peers_are_open(group) &&
               ucp_ext_coll_export_slots(request);
    ucp_ext_list_unlock(worker);
    return has_keys;
}

int ucp_ext_coll_direct_is_possible(const ucp_ext_coll_group_t *group)
{
    const ucp_ext_coll_record_t *own = ucp_ext_coll_record_of(&group->records,
                                                              group->rank);

    for (unsigned rank = 0; rank < group->size; ++rank) {
        const ucp_ext_coll_record_t *record = ucp_ext_coll_record_of(
                &group->records, rank);

        if (!(record->flags & UCP_EXT_COLL_RECORD_HAS_KEYS) ||
            (memcmp(&record->gpu, &own->gpu, sizeof(own->gpu)) != 0)) {
            return 0;
        }
    }
    return 1;
}

/* A step without its pointers. The records agree, so any rank's form will do.
 */
static ucp_ext_coll_task_t
ucp_ext_coll_step_task(ucp_ext_coll_request_t *request,
                       const ucp_ext_coll_step_t *step)
{
    const ucp_ext_coll_group_t *group = request->group;
    const int reduces                 = request->plan.reduces;
    const ucp_ext_coll_form_t *form   = &ucp_ext_coll_record_of(
                                                 &group->records,
                                               reduces ? group->rank :
                                                           step->source)
                                               ->forms[step->input];

    return (ucp_ext_coll_task_t){
            .length      = form->length,
            .num_sources = reduces ? group->size : 1,
            .num_targets = (step->target == UCP_EXT_COLL_ALL) ? group->size : 1,
            .type = reduces ? ucp_ext_coll_dtype_find(form->dtype)->type :
                              UCP_EXT_COLL_UINT8,
            .op   = request->header->op};
}

/* Returns where our kernel finds a rank's array, or zero. `latest` is the
 * rank's previous import in this round, which most often serves again. */
static uint64_t ucp_ext_coll_import(ucp_ext_coll_group_t *group, unsigned rank,
                                    unsigned slot, uint64_t length,
                                    const ucp_ext_import_t **latest)
{
    const ucp_ext_desc_t *desc = &ucp_ext_coll_seat_descs(
            ucp_ext_coll_seat_of(group, rank), group->size,
            group->num_rounds)[slot];
    const uint64_t offset   = *(const volatile uint64_t *)&desc->offset;
    ucp_ext_coll_use_t *use = &group->uses[group->num_uses];

    if ((*latest == NULL) || ((*latest)->id != desc->region.id)) {
        if (ucp_ext_keys_import(&group->ranks[rank].keys, &desc->region,
                                &use->import, &use->pin) != UCS_OK) {
            return 0;
        }
        *latest = use->import;
        ++group->num_uses;
    }

    return ucp_ext_region_holds((*latest)->size, offset, length) ?
                   ((*latest)->base + offset) :
                   0;
}

/* Fills in the group's `addresses`, and returns whether it could */
static int ucp_ext_coll_import_all(ucp_ext_coll_request_t *request)
{
    const ucp_ext_import_t *latest[UCP_EXT_COLL_MAX_RANKS] = {NULL};
    const ucp_ext_coll_slot_t *own = ucp_ext_coll_round_slots(request);
    ucp_ext_coll_group_t *group    = request->group;
    uint64_t *address              = group->addresses;

    for (unsigned i = 0; i < group->num_items * request->plan.num_steps; ++i) {
        const ucp_ext_coll_step_t step = ucp_ext_coll_plan_step(&request->plan,
                                                                i);
        const ucp_ext_coll_task_t task = ucp_ext_coll_step_task(request, &step);

        for (int is_output = 0; (is_output < 2) && (task.length > 0);
             ++is_output) {
            const unsigned end  = is_output ? step.target : step.source;
            const unsigned slot = is_output ? step.output : step.input;

            ucp_ext_coll_for_each_rank (rank, end, group->size) {
                *address = (rank == group->rank) ?
                                   own[slot].address :
                                   ucp_ext_coll_import(group, rank, slot,
                                                       task.length,
                                                       &latest[rank]);
                if ((*address == 0) ||
                    (*address++ % ucp_ext_coll_type_size(task.type) != 0)) {
                    return 0;
                }
            }
        }
    }
    return 1;
}

static ucs_status_t ucp_ext_coll_launch_all(ucp_ext_coll_request_t *request)
{
    ucp_ext_coll_launch_t launch = {.gpu = request->gpu};
    ucp_ext_coll_group_t *group  = request->group;
    uint64_t *next               = group->addresses;

    for (unsigned i = 0; i < group->num_items * request->plan.num_steps; ++i) {
        const ucp_ext_coll_step_t step = ucp_ext_coll_plan_step(&request->plan,
                                                                i);
        ucp_ext_coll_task_t task       = ucp_ext_coll_step_task(request, &step);
        uint64_t *pointers             = next;

        if (task.length == 0) {
            continue;
        }

        /* A copy in place has nothing to do */
        next += task.num_sources + task.num_targets;
        for (unsigned j = task.num_targets; !request->plan.reduces && (j > 0);
             --j) {
            if (pointers[j] == pointers[0]) {
                pointers[j] = pointers[task.num_targets--];
            }
        }
        ucp_ext_coll_launch_add(&launch, task, pointers);
    }

    group->awaits_event = 1;
    return ucp_ext_coll_launch_end(&launch, request->event);
}

ucs_status_t ucp_ext_coll_direct_arrive(ucp_ext_coll_request_t *request)
{
    ucp_ext_coll_group_t *group   = request->group;
    ucp_ext_list_worker_t *worker = ucp_ext_coll_peer_for(group, 0)->worker;
    const uint64_t arrivals       = ucp_ext_coll_board_arrive(group->board,
                                                              group->rank);
    int is_mapped                 = 0;

    if (arrivals & UCP_EXT_COLL_BOARD_CLOSED) {
        return UCS_INPROGRESS;
    }

    group->state = UCP_EXT_COLL_ARRIVED;
    ucp_ext_coll_seat_of(group, group->rank)->num_arrivals =
            ++group->num_direct_rounds;
    if (!ucp_ext_coll_is_claimed(arrivals, group->size,
                                 group->num_direct_rounds)) {
        return UCS_OK;
    }

    if (ucp_ext_list_lock(worker) == UCS_OK) {
        is_mapped = ucp_ext_coll_peers_are_open(group) &&
                    ucp_ext_coll_import_all(request);
        ucp_ext_list_unlock(worker);
    }
    if (!is_mapped) {
        ucp_ext_coll_direct_finish(group, UCP_EXT_COLL_OUTCOME_DECLINED);
        return UCS_OK;
    }

    group->state = UCP_EXT_COLL_LAUNCHED;
    return ucp_ext_coll_launch_all(request);
}

void ucp_ext_coll_direct_finish(ucp_ext_coll_group_t *group, unsigned outcome)
{
    group->board->finished = (group->num_direct_rounds *
                              UCP_EXT_COLL_NUM_OUTCOMES) +
                             outcome;
    group->state = UCP_EXT_COLL_ARRIVED;
    while (group->num_uses > 0) {
        const ucp_ext_coll_use_t *use = &group->uses[--group->num_uses];

        ucp_ext_rc_unpin(use->pin);
        --use->import->refs;
    }
}

unsigned ucp_ext_coll_direct_outcome(const ucp_ext_coll_group_t *group)
{
    const uint64_t finished = group->board->finished;

    return (finished / UCP_EXT_COLL_NUM_OUTCOMES == group->num_direct_rounds) ?
                   (finished % UCP_EXT_COLL_NUM_OUTCOMES) :
                   UCP_EXT_COLL_NUM_OUTCOMES;
}

int ucp_ext_coll_direct_is_running(const ucp_ext_coll_group_t *group)
{
    return (group->state == UCP_EXT_COLL_ARRIVED) &&
           ucp_ext_coll_is_claimed(group->board->arrivals, group->size,
                                   group->num_direct_rounds) &&
           (ucp_ext_coll_direct_outcome(group) == UCP_EXT_COLL_NUM_OUTCOMES);
}

void ucp_ext_coll_direct_end(ucp_ext_coll_group_t *group)
{
    while (group->num_exports > 0) {
        --group->exports[--group->num_exports]->refs;
    }
}

void ucp_ext_coll_direct_cleanup(ucp_ext_coll_group_t *group)
{
    ucp_ext_list_worker_t *worker;

    if (group->keys_gpu == NULL) {
        return;
    }

    worker = ucp_ext_coll_peer_for(group, 0)->worker;
    if (ucp_ext_list_lock(worker) != UCS_OK) {
        return;
    }

    worker->num_copies -= group->holds_worker;
    group->holds_worker = (group->state == UCP_EXT_COLL_LAUNCHED);
    worker->num_copies += group->holds_worker;

    if (!group->holds_worker) {
        /* If the worker was closed first, the keys have gone with its UCP */
        ucp_ext_coll_direct_end(group);
        for (unsigned rank = 0;
             (rank < group->size) && (worker->worker != NULL); ++rank) {
            ucp_ext_keys_cleanup(&group->ranks[rank].keys);
        }
        group->keys_gpu = NULL;
        ucp_ext_list_wake_thread(worker);
    }
    ucp_ext_list_unlock(worker);
}
