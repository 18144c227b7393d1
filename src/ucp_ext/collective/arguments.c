/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "arguments.h"
#include "arithmetic.h"
#include "reduce.h"

#include <common/pointer.h>
#include <ucp_ext/list/error.h>
#include <ucs/sys/math.h>

#include <inttypes.h>
#include <stdlib.h>

/* As for a list */
#define UCP_EXT_COLL_MAX_SLOTS UCP_EXT_LIST_MAX_ARRAYS

#define UCP_EXT_COLL_REFUSE(...) \
    (ucp_ext_fail(UCS_ERR_INVALID_PARAM, __VA_ARGS__), UCS_ERR_INVALID_PARAM)

/* Memory that a call reads, writes or both */
typedef struct {
    uint64_t start;
    uint64_t end;
    int is_read;
    int is_written;
} ucp_ext_coll_span_t;

static ucs_status_t
ucp_ext_coll_check_reduced(const ucp_ext_coll_array_t *array,
                           ucp_ext_coll_op_t op)
{
    const ucp_ext_coll_dtype_t *dtype = ucp_ext_coll_dtype_find(array->dtype);

    if ((dtype == NULL) || !(dtype->ops & UCS_BIT(op))) {
        return UCP_EXT_COLL_REFUSE("cannot reduce %s by %s", array->dtype,
                                   ucp_ext_coll_op_name(op));
    }
    if ((array->length % dtype->size != 0) ||
        ((uintptr_t)array->buffer % ucp_ext_coll_type_size(dtype->type) != 0)) {
        return UCP_EXT_COLL_REFUSE(
                "%zu bytes at %p are no whole and aligned elements of %s",
                array->length, array->buffer, array->dtype);
    }
    return UCS_OK;
}

static ucs_status_t ucp_ext_coll_slot_init(ucp_ext_coll_request_t *request,
                                           ucp_ext_coll_slot_t *slot,
                                           const ucp_ext_coll_array_t *array)
{
    slot->address   = (uintptr_t)array->buffer;
    slot->is_on_gpu = (array->is_on_gpu != 0);
    if ((array->length > 0) &&
        ((slot->address == 0) ||
         !ucx_cuda_range_is_valid(slot->address, array->length))) {
        return UCP_EXT_COLL_REFUSE("an array has no memory");
    }
    if ((array->dtype == NULL) ||
        (strlen(array->dtype) >= UCP_EXT_COLL_DTYPE_SIZE) ||
        ((array->ndim > 0) && (array->shape == NULL))) {
        return UCP_EXT_COLL_REFUSE(
                "an array lacks its shape, or a dtype's name "
                "of under %d characters",
                UCP_EXT_COLL_DTYPE_SIZE);
    }

    ucp_ext_coll_form_init(&slot->form, array);
    request->has_host_arrays |= !slot->is_on_gpu && (array->length > 0);
    request->header->flags |= slot->is_on_gpu ? UCP_EXT_COLL_RECORD_HAS_GPU : 0;
    return request->plan.reduces ?
                   ucp_ext_coll_check_reduced(array, request->header->op) :
                   UCS_OK;
}

/* `first` is the place of these arrays among an item's slots */
static ucs_status_t ucp_ext_coll_slots_init(ucp_ext_coll_request_t *request,
                                            const ucp_ext_coll_array_t *arrays,
                                            size_t count, unsigned first,
                                            unsigned per_item)
{
    ucs_status_t status = UCS_OK;

    for (size_t i = 0; (i < count) && (status == UCS_OK); ++i) {
        status = ucp_ext_coll_slot_init(
                request,
                &request->slots[(i / per_item * request->plan.num_slots) +
                                first + (i % per_item)],
                &arrays[i]);
    }
    return status;
}

/* What a rank gives itself needs no other's record to be checked */
static ucs_status_t
ucp_ext_coll_check_own(const ucp_ext_coll_request_t *request,
                       const ucp_ext_coll_step_t *step)
{
    const ucp_ext_coll_form_t *input  = &request->slots[step->input].form;
    const ucp_ext_coll_form_t *output = &request->slots[step->output].form;
    char cause[UCP_EXT_COLL_CALL_SIZE];
    ucp_ext_coll_text_t text = UCP_EXT_COLL_TEXT(cause);

    if (ucp_ext_coll_forms_match(request->header->kind, input, output)) {
        return UCS_OK;
    }

    ucp_ext_coll_form_describe(input, &text);
    ucp_ext_coll_say(&text, ", but expects ");
    ucp_ext_coll_form_describe(output, &text);
    return UCP_EXT_COLL_REFUSE("this rank sends itself %s", cause);
}

static int ucp_ext_coll_compare_spans(const void *first, const void *second)
{
    const ucp_ext_coll_span_t *a = first, *b = second;

    return (a->start > b->start) - (a->start < b->start);
}

/* It sorts the spans. An empty one is neither read nor written. */
static int ucp_ext_coll_spans_conflict(ucp_ext_coll_span_t *spans, size_t count)
{
    uint64_t read_end = 0, written_end = 0;

    qsort(spans, count, sizeof(*spans), ucp_ext_coll_compare_spans);
    for (const ucp_ext_coll_span_t *span = spans; span < spans + count;
         ++span) {
        if ((span->is_read && (span->start < written_end)) ||
            (span->is_written && (span->start < read_end))) {
            return 1;
        }
        read_end    = ucs_max(read_end, span->is_read ? span->end : 0);
        written_end = ucs_max(written_end, span->is_written ? span->end : 0);
    }
    return 0;
}

/* Steps run in no order. Only an output that is its own step's input is safe,
 * and the two then count as one span. */
static ucs_status_t
ucp_ext_coll_check_slots(const ucp_ext_coll_request_t *request,
                         ucp_ext_coll_span_t *spans)
{
    const ucp_ext_coll_plan_t *plan = &request->plan;
    const size_t count  = request->header->num_items * plan->num_slots;
    const unsigned rank = request->group->rank;
    ucs_status_t status;

    for (size_t i = 0; i < count; ++i) {
        const ucp_ext_coll_slot_t *slot = &request->slots[i];
        const int is_input = (i % plan->num_slots < plan->num_inputs);

        spans[i] = (ucp_ext_coll_span_t){
                .start      = slot->address,
                .end        = slot->address + slot->form.length,
                .is_read    = (slot->form.length > 0) && is_input,
                .is_written = (slot->form.length > 0) && !is_input};
    }

    for (unsigned item = 0; item < request->header->num_items; ++item) {
        const ucp_ext_coll_step_t step = ucp_ext_coll_plan_between(plan, item,
                                                                   rank, rank);

        if (!ucp_ext_coll_includes(step.source, rank) ||
            !ucp_ext_coll_includes(step.target, rank)) {
            continue;
        }
        if ((status = ucp_ext_coll_check_own(request, &step)) != UCS_OK) {
            return status;
        }
        if (spans[step.input].start == spans[step.output].start) {
            spans[step.input].is_written  = spans[step.output].is_written;
            spans[step.output].is_written = 0;
        }
    }

    return ucp_ext_coll_spans_conflict(spans, count) ?
                   ucp_ext_fail(UCS_ERR_ALREADY_EXISTS,
                                "an output overlaps an input that it does not "
                                "replace") :
                   UCS_OK;
}

static ucs_status_t
ucp_ext_coll_count_items(const ucp_ext_coll_plan_t *plan, unsigned rank,
                         const ucp_ext_coll_params_t *params, size_t *count_p)
{
    const int is_leaf      = (rank != plan->root);
    const unsigned inputs  = (is_leaf &&
                             (plan->givers == UCP_EXT_COLL_BY_ROOT)) ?
                                     0 :
                                     plan->num_inputs;
    const unsigned outputs = (is_leaf &&
                              (plan->takers == UCP_EXT_COLL_BY_ROOT)) ?
                                     0 :
                                     plan->num_outputs;

    *count_p = (inputs > 0) ? (params->num_inputs / inputs) :
                              (params->num_outputs / plan->num_outputs);
    if ((params->kind == UCP_EXT_COLL_BARRIER) &&
        ((params->num_inputs > 0) || (params->num_outputs > 0))) {
        return UCP_EXT_COLL_REFUSE("a barrier takes no arrays");
    }
    if (*count_p > UCP_EXT_COLL_MAX_SLOTS / plan->num_slots) {
        return UCP_EXT_COLL_REFUSE("a collective takes up to %u arrays",
                                   UCP_EXT_COLL_MAX_SLOTS);
    }
    if ((params->num_inputs != *count_p * inputs) ||
        (params->num_outputs != *count_p * outputs)) {
        return UCP_EXT_COLL_REFUSE("on this rank, %s takes %u inputs for every "
                                   "%u outputs, not %zu and %zu",
                                   plan->name, inputs, outputs,
                                   params->num_inputs, params->num_outputs);
    }
    return UCS_OK;
}

ucs_status_t ucp_ext_coll_arguments_read(ucp_ext_coll_group_t *group,
                                         const ucp_ext_coll_params_t *params,
                                         ucp_ext_coll_request_t **request_p)
{
    const ucp_ext_coll_plan_t plan = ucp_ext_coll_plan(
            params->kind, params->root, group->size);
    ucp_ext_coll_request_t *request;
    size_t num_items, num_slots;
    ucs_status_t status;

    if (plan.root >= group->size) {
        return UCP_EXT_COLL_REFUSE("a group of %u has no rank %u", group->size,
                                   plan.root);
    }
    if (plan.reduces && ((unsigned)params->op >= UCP_EXT_COLL_NUM_OPS)) {
        return UCP_EXT_COLL_REFUSE("there is no reduction %d", params->op);
    }

    status = ucp_ext_coll_count_items(&plan, group->rank, params, &num_items);
    if (status != UCS_OK) {
        return status;
    }

    /* The slots, the header, and room for the spans */
    num_slots = num_items * plan.num_slots;
    request   = calloc(1, sizeof(*request) + sizeof(*request->header) +
                                  (num_slots * (sizeof(*request->slots) +
                                              sizeof(ucp_ext_coll_span_t))));
    if (request == NULL) {
        return ucp_ext_list_no_memory();
    }

    request->group      = group;
    request->plan       = plan;
    request->is_checked = (num_items <= plan.items_per_round);
    request->header     = (void *)&request->slots[num_slots];
    *request->header = (ucp_ext_coll_record_t){.version = UCP_EXT_COLL_VERSION,
                                               .kind    = params->kind,
                                               .op = plan.reduces ? params->op :
                                                                    0,
                                               .root      = plan.root,
                                               .num_items = num_items};

    if (((status = ucp_ext_coll_slots_init(request, params->inputs,
                                           params->num_inputs, 0,
                                           plan.num_inputs)) != UCS_OK) ||
        ((status = ucp_ext_coll_slots_init(request, params->outputs,
                                           params->num_outputs, plan.num_inputs,
                                           plan.num_outputs)) != UCS_OK) ||
        ((status = ucp_ext_coll_check_slots(
                  request, (void *)(request->header + 1))) != UCS_OK)) {
        free(request);
        return status;
    }

    *request_p = request;
    return UCS_OK;
}

ucs_status_t
ucp_ext_coll_arguments_locate(const ucp_ext_coll_request_t *request)
{
    const size_t count = request->header->num_items * request->plan.num_slots;
    ucx_cuda_pointer_t pointer = {.kind = UCX_CUDA_MEMORY_HOST};
    ucs_status_t status;

    for (const ucp_ext_coll_slot_t *slot = request->slots;
         slot < request->slots + count; ++slot) {
        if (!slot->is_on_gpu || (slot->form.length == 0) ||
            ucx_cuda_pointer_covers(&pointer, slot->address,
                                    slot->form.length)) {
            continue;
        }

        status = ucx_cuda_pointer_query(slot->address, slot->form.length,
                                        &pointer);
        if (status != UCS_OK) {
            return status;
        }
        if (!ucx_cuda_pointer_covers(&pointer, slot->address,
                                     slot->form.length) ||
            (pointer.device != request->gpu->super.device)) {
            return UCP_EXT_COLL_REFUSE("%" PRIu64 " bytes at 0x%" PRIx64
                                       " lie in no live allocation of GPU %d",
                                       slot->form.length, slot->address,
                                       request->gpu->super.device);
        }
    }
    return UCS_OK;
}
