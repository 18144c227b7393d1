/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "record.h"
#include "reduce.h"

#include <common/pointer.h>
#include <ucs/sys/math.h>

#include <inttypes.h>
#include <string.h>

void ucp_ext_coll_form_init(ucp_ext_coll_form_t *form,
                            const ucp_ext_coll_array_t *array)
{
    const ucp_ext_coll_dtype_t *dtype;
    uint64_t count = 1;

    *form = (ucp_ext_coll_form_t){.length = array->length};
    memcpy(form->dtype, array->dtype, strlen(array->dtype));
    for (unsigned i = 0; i < array->ndim; ++i) {
        count *= array->shape[i];
        if (array->shape[i] != 1) {
            form->digest = ucx_cuda_digest_add(form->digest, array->shape[i]);
            if (form->ndim++ < UCP_EXT_COLL_SHOWN_DIMS) {
                form->shape[form->ndim - 1] = array->shape[i];
            }
        }
    }

    if (array->ndim == 0) {
        dtype = ucp_ext_coll_dtype_find(array->dtype);
        count = array->length / ((dtype != NULL) ? dtype->size : 1);
    }
    if ((form->ndim < 2) || (array->length == 0)) {
        form->digest   = 0;
        form->ndim     = 1;
        form->shape[0] = count;
    }
}

/* An all_to_all may reshape, which a flat array stands for */
int ucp_ext_coll_forms_match(ucp_ext_coll_kind_t kind,
                             const ucp_ext_coll_form_t *a,
                             const ucp_ext_coll_form_t *b)
{
    return (a->length == b->length) &&
           (memcmp(a->dtype, b->dtype, sizeof(a->dtype)) == 0) &&
           ((a->digest == b->digest) ||
            ((kind == UCP_EXT_COLL_ALL_TO_ALL) &&
             ((a->digest == 0) || (b->digest == 0))));
}

void ucp_ext_coll_form_describe(const ucp_ext_coll_form_t *form,
                                ucp_ext_coll_text_t *text)
{
    ucp_ext_coll_say(text, "%.*s[%" PRId64, (int)sizeof(form->dtype),
                     form->dtype, form->shape[0]);
    for (uint64_t i = 1; i < ucs_min(form->ndim, UCP_EXT_COLL_SHOWN_DIMS);
         ++i) {
        ucp_ext_coll_say(text, ", %" PRId64, form->shape[i]);
    }
    ucp_ext_coll_say(text, "%s]",
                     (form->ndim > UCP_EXT_COLL_SHOWN_DIMS) ? ", ..." : "");
}

static int ucp_ext_coll_record_is_valid(const ucp_ext_coll_record_t *record,
                                        unsigned size)
{
    return (record->version == UCP_EXT_COLL_VERSION) &&
           (record->kind < UCP_EXT_COLL_NUM_KINDS) &&
           (record->op < UCP_EXT_COLL_NUM_OPS) && (record->root < size) &&
           (record->first_item <= record->num_items);
}

unsigned ucp_ext_coll_record_items(const ucp_ext_coll_record_t *record,
                                   unsigned size)
{
    return ucp_ext_coll_record_is_valid(record, size) ?
                   ucs_min(record->num_items - record->first_item,
                           ucp_ext_coll_plan(record->kind, 0, size)
                                   .items_per_round) :
                   0;
}

void ucp_ext_coll_call_describe(const ucp_ext_coll_records_t *all,
                                const ucp_ext_coll_record_t *record,
                                const ucp_ext_coll_step_t *step,
                                const ucp_ext_coll_form_t *form,
                                ucp_ext_coll_text_t *text)
{
    const ucp_ext_coll_plan_t plan = ucp_ext_coll_plan(record->kind,
                                                       record->root, all->size);

    ucp_ext_coll_say(text, "%s(", plan.name);
    if (plan.has_root) {
        ucp_ext_coll_say(text, "root rank %u, ", all->members[plan.root].label);
    }
    if (plan.reduces) {
        ucp_ext_coll_say(
                text, "%s%s, ",
                (record->flags & UCP_EXT_COLL_FLAG_PREMUL) ? "PREMUL_" : "",
                ucp_ext_coll_op_name(record->op));
    }
    if (form != NULL) {
        ucp_ext_coll_form_describe(form, text);
        if ((step->source != step->target) &&
            (step->source != UCP_EXT_COLL_ALL) &&
            (step->target != UCP_EXT_COLL_ALL)) {
            ucp_ext_coll_say(text, " from rank %u to rank %u",
                             all->members[step->source].label,
                             all->members[step->target].label);
        }
    }
    if (record->num_items > 1) {
        ucp_ext_coll_say(text, ", as item %" PRIu64 " of %" PRIu64,
                         record->first_item + step->item + 1,
                         record->num_items);
    }
    ucp_ext_coll_say(text, ")");
}

/* Without a step, the calls differ in more than their arrays */
static int ucp_ext_coll_records_contrast(const ucp_ext_coll_records_t *all,
                                         const ucp_ext_coll_step_t *step,
                                         const unsigned ranks[2],
                                         const unsigned slots[2],
                                         ucp_ext_coll_text_t *text)
{
    for (int i = 0; i < 2; ++i) {
        const ucp_ext_coll_record_t *record = ucp_ext_coll_record_of(all,
                                                                     ranks[i]);

        ucp_ext_coll_say(text, "%srank %u called ", (i == 0) ? "" : " and ",
                         all->members[ranks[i]].label);
        if (step == NULL) {
            const ucp_ext_coll_plan_t plan = ucp_ext_coll_plan(
                    record->kind, record->root, all->size);
            const ucp_ext_coll_step_t own = ucp_ext_coll_plan_between(
                    &plan, 0, ranks[i], ranks[i]);

            ucp_ext_coll_call_describe(
                    all, record, &own,
                    (record->first_item < record->num_items) ?
                            &record->forms[ucp_ext_coll_step_slot(&own,
                                                                  ranks[i])] :
                            NULL,
                    text);
        } else {
            ucp_ext_coll_call_describe(all, record, step,
                                       &record->forms[slots[i]], text);
        }
    }
    return 0;
}

static int ucp_ext_coll_headers_agree(const ucp_ext_coll_records_t *all,
                                      ucp_ext_coll_text_t *text)
{
    const ucp_ext_coll_record_t *first  = ucp_ext_coll_record_of(all, 0);
    const ucp_ext_coll_member_t *on_gpu = NULL, *host_only = NULL;

    for (unsigned rank = 0; rank < all->size; ++rank) {
        const ucp_ext_coll_record_t *record = ucp_ext_coll_record_of(all, rank);

        if (!ucp_ext_coll_record_is_valid(record, all->size)) {
            ucp_ext_coll_say(text,
                             "the call of rank %u is damaged, or from another "
                             "release of ucx-cuda-rc",
                             all->members[rank].label);
            return 0;
        }
        if ((record->kind != first->kind) || (record->op != first->op) ||
            (record->root != first->root) ||
            ((record->flags ^ first->flags) & UCP_EXT_COLL_FLAG_PREMUL) ||
            (record->num_items != first->num_items) ||
            (record->first_item != first->first_item)) {
            return ucp_ext_coll_records_contrast(
                    all, NULL, (unsigned[]){0, rank}, NULL, text);
        }

        if (record->flags & UCP_EXT_COLL_RECORD_HAS_GPU) {
            on_gpu = &all->members[rank];
        } else if (record->flags & UCP_EXT_COLL_FLAG_HOST_ONLY) {
            host_only = &all->members[rank];
        }
    }

    if ((on_gpu != NULL) && (host_only != NULL)) {
        ucp_ext_coll_say(text,
                         "a call for the CPU alone on rank %u met one on the "
                         "GPU of rank %u",
                         host_only->label, on_gpu->label);
        return 0;
    }
    return 1;
}

/* Compares the arrays at one end of a step with its first source */
static inline int ucp_ext_coll_end_agrees(const ucp_ext_coll_records_t *all,
                                          const ucp_ext_coll_step_t *step,
                                          unsigned end, unsigned slot,
                                          ucp_ext_coll_text_t *text)
{
    const unsigned source = (step->source == UCP_EXT_COLL_ALL) ? 0 :
                                                                 step->source;
    const ucp_ext_coll_record_t *first = ucp_ext_coll_record_of(all, source);

    ucp_ext_coll_for_each_rank (rank, end, all->size) {
        if (!ucp_ext_coll_forms_match(
                    first->kind, &first->forms[step->input],
                    &ucp_ext_coll_record_of(all, rank)->forms[slot])) {
            return ucp_ext_coll_records_contrast(
                    all, step, (unsigned[]){source, rank},
                    (unsigned[]){step->input, slot}, text);
        }
    }
    return 1;
}

int ucp_ext_coll_records_agree(const ucp_ext_coll_records_t *all,
                               ucp_ext_coll_text_t *text)
{
    const ucp_ext_coll_record_t *first = ucp_ext_coll_record_of(all, 0);
    ucp_ext_coll_plan_t plan;
    ucp_ext_coll_step_t step;
    unsigned num_items;

    if (!ucp_ext_coll_headers_agree(all, text)) {
        return 0;
    }

    plan      = ucp_ext_coll_plan(first->kind, first->root, all->size);
    num_items = ucp_ext_coll_record_items(first, all->size);
    ucp_ext_coll_for_each_step (step, &plan, num_items) {
        if ((plan.reduces && !ucp_ext_coll_end_agrees(all, &step, step.source,
                                                      step.input, text)) ||
            !ucp_ext_coll_end_agrees(all, &step, step.target, step.output,
                                     text)) {
            return 0;
        }
    }
    return 1;
}
