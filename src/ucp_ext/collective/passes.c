/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "passes.h"
#include "reduce.h"
#include "transfers.h"

#include <ucp_ext/list/error.h>
#include <ucs/sys/math.h>

#include <stdlib.h>
#include <string.h>

#define UCP_EXT_COLL_SCRATCH_SIZE (32 * UCS_MBYTE)
#define UCP_EXT_COLL_PIECE_ALIGN  256

/* Up to this length, rank 0 owns all of an all_reduce. That takes fewer
 * messages, and spares a shared GPU its switches. */
#define UCP_EXT_COLL_ONE_OWNER_LIMIT (256 * UCS_KBYTE)

typedef struct {
    uint64_t offset;
    uint64_t length;
} ucp_ext_coll_piece_t;

/* The scratch has this much for each item and rank */
static uint64_t ucp_ext_coll_pass_length(const ucp_ext_coll_group_t *group)
{
    return UCP_EXT_COLL_SCRATCH_SIZE / UCP_EXT_COLL_PIECE_ALIGN /
           (group->num_items * group->size) * UCP_EXT_COLL_PIECE_ALIGN;
}

static ucp_ext_coll_piece_t ucp_ext_coll_piece_cut(ucp_ext_coll_piece_t whole,
                                                   uint64_t index,
                                                   uint64_t length)
{
    const uint64_t skipped = ucs_min(index * length, whole.length);

    return (ucp_ext_coll_piece_t){whole.offset + skipped,
                                  ucs_min(length, whole.length - skipped)};
}

/* What a rank reduces of a step, in all passes */
static ucp_ext_coll_piece_t ucp_ext_coll_owned(ucp_ext_coll_request_t *request,
                                               const ucp_ext_coll_step_t *step,
                                               unsigned rank)
{
    const uint64_t length =
            ucp_ext_coll_round_slots(request)[step->input].form.length;
    const uint64_t share = (length <= UCP_EXT_COLL_ONE_OWNER_LIMIT) ?
                                   length :
                                   ((length / request->plan.size) |
                                    (UCP_EXT_COLL_PIECE_ALIGN - 1)) +
                                           1;

    return (step->target == UCP_EXT_COLL_ALL) ?
                   ucp_ext_coll_piece_cut((ucp_ext_coll_piece_t){0, length},
                                          rank, share) :
                   (ucp_ext_coll_piece_t){0,
                                          (step->target == rank) ? length : 0};
}

static ucp_ext_coll_piece_t ucp_ext_coll_piece(ucp_ext_coll_request_t *request,
                                               const ucp_ext_coll_step_t *step,
                                               unsigned owner)
{
    return ucp_ext_coll_piece_cut(ucp_ext_coll_owned(request, step, owner),
                                  request->group->pass,
                                  ucp_ext_coll_pass_length(request->group));
}

/* Where a rank's input gathers, in the kind of memory that the output has */
static uint64_t ucp_ext_coll_scratch(const ucp_ext_coll_group_t *group,
                                     int is_on_gpu, unsigned item,
                                     unsigned rank)
{
    return (is_on_gpu ? group->gpu_scratch : (uintptr_t)group->host_scratch) +
           (((item * group->size) + rank) * ucp_ext_coll_pass_length(group));
}

/* This rank's end of what an item moves from one rank to another, in the
 * group's state. Its length is zero if there is nothing. */
static ucp_ext_list_array_t ucp_ext_coll_moved(ucp_ext_coll_request_t *request,
                                               unsigned item, unsigned from,
                                               unsigned to, int is_send)
{
    const ucp_ext_coll_group_t *group = request->group;
    const ucp_ext_coll_step_t step  = ucp_ext_coll_plan_between(&request->plan,
                                                                item, from, to);
    const int spreads               = (group->state == UCP_EXT_COLL_SPREADING);
    const ucp_ext_coll_slot_t *slot = &ucp_ext_coll_round_slots(
            request)[(is_send && !spreads) ? step.input : step.output];
    ucp_ext_coll_piece_t piece = {0, slot->form.length};

    if (!ucp_ext_coll_includes(step.source, from) ||
        !ucp_ext_coll_includes(step.target, to)) {
        piece.length = 0;
    } else if (request->plan.reduces) {
        piece = ucp_ext_coll_piece(request, &step, spreads ? from : to);
    }

    return (ucp_ext_list_array_t){
            .buffer = (void *)((request->plan.reduces && !spreads && !is_send) ?
                                       ucp_ext_coll_scratch(group,
                                                            slot->is_on_gpu,
                                                            item, from) :
                                       (slot->address + piece.offset)),
            .length = piece.length,
            .memory = slot->is_on_gpu ? UCP_EXT_LIST_MEMORY_CUDA :
                                        UCP_EXT_LIST_MEMORY_HOST};
}

static ucs_status_t ucp_ext_coll_post_all(ucp_ext_coll_request_t *request)
{
    ucp_ext_list_array_t arrays[UCP_EXT_COLL_ROUND_SLOTS];
    ucp_ext_coll_group_t *group = request->group;
    ucs_status_t status         = UCS_OK;

    ucp_ext_coll_for_each_other (rank, group) {
        for (int is_send = 0; (is_send < 2) && (status == UCS_OK); ++is_send) {
            size_t count = 0;

            for (unsigned item = 0; item < group->num_items; ++item) {
                arrays[count] = ucp_ext_coll_moved(
                        request, item, is_send ? group->rank : rank,
                        is_send ? rank : group->rank, is_send);
                count += (arrays[count].length > 0);
            }
            status = ucp_ext_coll_transfers_add(group, rank, is_send, arrays,
                                                count);
        }
    }
    return status;
}

/* What this rank gives itself */
static ucs_status_t ucp_ext_coll_copy_own(ucp_ext_coll_request_t *request)
{
    ucp_ext_coll_launch_t launch = {.gpu = request->gpu};
    ucp_ext_coll_group_t *group  = request->group;

    for (unsigned item = 0; item < group->num_items; ++item) {
        const ucp_ext_list_array_t from = ucp_ext_coll_moved(
                request, item, group->rank, group->rank, 1);
        const ucp_ext_list_array_t to = ucp_ext_coll_moved(
                request, item, group->rank, group->rank, 0);

        if ((to.length == 0) || (to.buffer == from.buffer)) {
            continue;
        }

        if ((from.memory == UCP_EXT_LIST_MEMORY_HOST) &&
            (to.memory == UCP_EXT_LIST_MEMORY_HOST)) {
            memcpy(to.buffer, from.buffer, to.length);
        } else if (launch.status == UCS_OK) {
            group->awaits_event = 1;
            launch.status = UCX_CUDA_CALL(cuMemcpyAsync, (CUdeviceptr)to.buffer,
                                          (CUdeviceptr)from.buffer, to.length,
                                          request->gpu->stream);
        }
    }

    return group->awaits_event ?
                   ucp_ext_coll_launch_end(&launch, request->event) :
                   UCS_OK;
}

static ucs_status_t ucp_ext_coll_gather(ucp_ext_coll_request_t *request)
{
    ucs_status_t status;

    request->group->state = UCP_EXT_COLL_GATHERING;
    status                = ucp_ext_coll_post_all(request);
    return (status == UCS_OK) ? ucp_ext_coll_copy_own(request) : status;
}

static ucs_status_t ucp_ext_coll_reduce_own(ucp_ext_coll_request_t *request)
{
    ucp_ext_coll_launch_t launch = {.gpu = request->gpu};
    ucp_ext_coll_group_t *group  = request->group;
    uint64_t pointers[UCP_EXT_COLL_MAX_RANKS + 1];

    group->state = UCP_EXT_COLL_REDUCING;
    for (unsigned item = 0; item < group->num_items; ++item) {
        const ucp_ext_coll_step_t step = ucp_ext_coll_plan_between(
                &request->plan, item, group->rank, group->rank);
        const ucp_ext_coll_piece_t piece  = ucp_ext_coll_piece(request, &step,
                                                               group->rank);
        const ucp_ext_coll_slot_t *output = &ucp_ext_coll_round_slots(
                request)[step.output];
        ucp_ext_coll_task_t task = {.length      = piece.length,
                                    .num_sources = group->size,
                                    .num_targets = 1,
                                    .op          = request->header->op};

        if (piece.length == 0) {
            continue;
        }

        task.type = ucp_ext_coll_dtype_find(output->form.dtype)->type;
        for (unsigned rank = 0; rank < group->size; ++rank) {
            pointers[rank] = ucp_ext_coll_scratch(group, output->is_on_gpu,
                                                  item, rank);
        }
        pointers[group->size] = output->address + piece.offset;

        if (output->is_on_gpu) {
            group->awaits_event = 1;
            ucp_ext_coll_launch_add(&launch, task, pointers);
        } else {
            ucp_ext_coll_reduce(task.type, task.op, pointers, group->size,
                                pointers[group->size], piece.length);
        }
    }

    return group->awaits_event ?
                   ucp_ext_coll_launch_end(&launch, request->event) :
                   UCS_OK;
}

static void ucp_ext_coll_scratch_free_gpu(ucp_ext_coll_group_t *group)
{
    ucx_cuda_scope_t scope;

    if ((group->scratch_gpu != NULL) &&
        (ucx_cuda_context_enter(&group->scratch_gpu->super, &scope) ==
         UCS_OK)) {
        UCX_CUDA_CLEANUP(cuMemFree, group->gpu_scratch);
        ucx_cuda_leave(&scope);
    }
    group->scratch_gpu = NULL;
}

static ucs_status_t ucp_ext_coll_scratch_get(ucp_ext_coll_request_t *request,
                                             int is_on_gpu)
{
    ucp_ext_coll_group_t *group = request->group;
    ucs_status_t status;

    if (!is_on_gpu) {
        if (group->host_scratch == NULL) {
            group->host_scratch = malloc(UCP_EXT_COLL_SCRATCH_SIZE);
        }
        return (group->host_scratch != NULL) ? UCS_OK :
                                               ucp_ext_list_no_memory();
    }
    if (group->scratch_gpu == request->gpu) {
        return UCS_OK;
    }

    ucp_ext_coll_scratch_free_gpu(group);
    status             = UCX_CUDA_CALL(cuMemAlloc, &group->gpu_scratch,
                                       UCP_EXT_COLL_SCRATCH_SIZE);
    group->scratch_gpu = (status == UCS_OK) ? request->gpu : NULL;
    return status;
}

ucs_status_t ucp_ext_coll_passes_begin(ucp_ext_coll_request_t *request)
{
    const ucp_ext_coll_slot_t *slots = ucp_ext_coll_round_slots(request);
    ucp_ext_coll_group_t *group      = request->group;
    const uint64_t length            = ucp_ext_coll_pass_length(group);
    ucp_ext_coll_step_t step;
    ucs_status_t status;

    group->pass       = 0;
    group->num_passes = 1;
    ucp_ext_coll_for_each_step (step, &request->plan,
                                request->plan.reduces ? group->num_items : 0) {
        const unsigned first = (step.target == UCP_EXT_COLL_ALL) ? 0 :
                                                                   step.target;
        const uint64_t longest =
                ucp_ext_coll_owned(request, &step, first).length;

        group->num_passes = ucs_max(group->num_passes,
                                    (longest + length - 1) / length);
        if ((ucp_ext_coll_owned(request, &step, group->rank).length > 0) &&
            ((status = ucp_ext_coll_scratch_get(
                      request, slots[step.output].is_on_gpu)) != UCS_OK)) {
            return status;
        }
    }
    return ucp_ext_coll_gather(request);
}

ucs_status_t ucp_ext_coll_passes_next(ucp_ext_coll_request_t *request)
{
    ucp_ext_coll_group_t *group = request->group;

    if ((group->state == UCP_EXT_COLL_GATHERING) && request->plan.reduces) {
        return ucp_ext_coll_reduce_own(request);
    }
    if ((group->state == UCP_EXT_COLL_REDUCING) &&
        (request->plan.takers == UCP_EXT_COLL_BY_ALL)) {
        group->state = UCP_EXT_COLL_SPREADING;
        return ucp_ext_coll_post_all(request);
    }
    if (++group->pass < group->num_passes) {
        return ucp_ext_coll_gather(request);
    }

    group->state = UCP_EXT_COLL_IDLE;
    return UCS_OK;
}

void ucp_ext_coll_passes_cleanup(ucp_ext_coll_group_t *group)
{
    ucp_ext_coll_scratch_free_gpu(group);
    free(group->host_scratch);
    group->host_scratch = NULL;
}
