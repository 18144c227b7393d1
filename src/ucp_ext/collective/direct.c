/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "direct.h"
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
    ucp_ext_coll_seat_t *seat        = ucp_ext_coll_seat_of(group, group->rank);
    ucp_ext_desc_t *desc         = ucp_ext_coll_seat_descs(seat, group->size,
                                                           group->num_rounds);
    volatile uint64_t *addresses = ucp_ext_coll_seat_addresses(
            seat, group->size, group->num_rounds);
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
        addresses[i] = slots[i].address;
        if ((slots[i].form.length == 0) ||
            ((export != NULL) &&
             ucx_cuda_range_contains(export->region.base, export->region.size,
                                     slots[i].address, slots[i].form.length))) {
            continue;
        }

        if (ucp_ext_keys_export(&group->ranks[group->rank].keys,
                                slots[i].address, slots[i].form.length, desc++,
                                &export) != UCS_OK) {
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

/* Where our kernel finds a rank's arrays, by slot */
static uint64_t *ucp_ext_coll_mapped(const ucp_ext_coll_group_t *group,
                                     unsigned rank)
{
    return &group->addresses[(size_t)rank *
                             ucp_ext_coll_max_slots(group->size)];
}

static int ucp_ext_coll_import_holds(const ucp_ext_import_t *import,
                                     uint64_t address, uint64_t length)
{
    return (import != NULL) &&
           ucx_cuda_range_contains(import->remote_base, import->size, address,
                                   length);
}

static int ucp_ext_coll_import_slots(ucp_ext_coll_group_t *group, unsigned rank,
                                     unsigned count)
{
    const ucp_ext_coll_form_t *forms =
            ucp_ext_coll_record_of(&group->records, rank)->forms;
    ucp_ext_coll_seat_t *seat  = ucp_ext_coll_seat_of(group, rank);
    const ucp_ext_desc_t *desc = ucp_ext_coll_seat_descs(seat, group->size,
                                                         group->num_rounds);
    const volatile uint64_t *addresses = ucp_ext_coll_seat_addresses(
            seat, group->size, group->num_rounds);
    uint64_t *mapped               = ucp_ext_coll_mapped(group, rank);
    const ucp_ext_import_t *import = NULL;

    for (unsigned i = 0; i < count; ++i) {
        const uint64_t address = addresses[i];

        if (forms[i].length == 0) {
            continue;
        }

        if (!ucp_ext_coll_import_holds(import, address, forms[i].length)) {
            ucp_ext_coll_use_t *use = &group->uses[group->num_uses];

            if (ucp_ext_keys_import(&group->ranks[rank].keys, &desc++->region,
                                    &use->import, &use->pin) != UCS_OK) {
                return 0;
            }

            ++group->num_uses;
            import = use->import;
            if (!ucp_ext_coll_import_holds(import, address, forms[i].length)) {
                return 0;
            }
        }
        mapped[i] = import->base + (address - import->remote_base);
    }
    return 1;
}

static int ucp_ext_coll_import_all(ucp_ext_coll_request_t *request)
{
    const ucp_ext_coll_slot_t *own = ucp_ext_coll_round_slots(request);
    ucp_ext_coll_group_t *group    = request->group;
    const unsigned count           = group->num_items * request->plan.num_slots;

    for (unsigned i = 0; i < count; ++i) {
        ucp_ext_coll_mapped(group, group->rank)[i] = own[i].address;
    }
    ucp_ext_coll_for_each_other (rank, group) {
        if (!ucp_ext_coll_import_slots(group, rank, count)) {
            return 0;
        }
    }
    return 1;
}

static void ucp_ext_coll_launch_step(ucp_ext_coll_request_t *request,
                                     const ucp_ext_coll_step_t *step,
                                     ucp_ext_coll_launch_t *launch)
{
    const ucp_ext_coll_group_t *group = request->group;
    const int reduces                 = request->plan.reduces;

    /* The records agree, so any source's form will do */
    const ucp_ext_coll_form_t *form = &ucp_ext_coll_record_of(
                                               &group->records,
                                               reduces ? group->rank :
                                                         step->source)
                                               ->forms[step->input];
    ucp_ext_coll_task_t task = {
            .length = form->length,
            .type   = reduces ? ucp_ext_coll_dtype_find(form->dtype)->type :
                                UCP_EXT_COLL_UINT8,
            .op     = request->header->op};
    uint64_t pointers[2 * UCP_EXT_COLL_MAX_RANKS];

    ucp_ext_coll_for_each_rank (rank, step->source, group->size) {
        pointers[task.num_sources++] = ucp_ext_coll_mapped(group,
                                                           rank)[step->input];
    }
    ucp_ext_coll_for_each_rank (rank, step->target, group->size) {
        const uint64_t target = ucp_ext_coll_mapped(group, rank)[step->output];

        /* A copy in place has nothing to do */
        if (reduces || (target != pointers[0])) {
            pointers[task.num_sources + task.num_targets++] = target;
        }
    }
    ucp_ext_coll_launch_add(launch, task, pointers);
}

static ucs_status_t ucp_ext_coll_launch_all(ucp_ext_coll_request_t *request)
{
    ucp_ext_coll_launch_t launch = {.gpu = request->gpu};
    ucp_ext_coll_group_t *group  = request->group;
    ucp_ext_coll_step_t step;

    ucp_ext_coll_for_each_step (step, &request->plan, group->num_items) {
        ucp_ext_coll_launch_step(request, &step, &launch);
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
