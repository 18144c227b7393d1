/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What each collective does, whichever way its data then moves.
 *
 * An item of a collective has the same *slots* on every rank: its inputs, and
 * then its outputs. A *step* takes one input slot to one output slot. It
 * reduces if its source is all ranks. */

#ifndef UCP_EXT_COLL_PLAN_H_
#define UCP_EXT_COLL_PLAN_H_

#include <ucp_ext/ucp_ext_coll.h>

#include <limits.h>

#define UCP_EXT_COLL_ALL UINT_MAX

/* A round takes as many items as have this many slots, or else one */
#define UCP_EXT_COLL_ROUND_SLOTS 64

/* Who gives or takes in an item */
typedef enum {
    UCP_EXT_COLL_BY_ROOT,
    UCP_EXT_COLL_BY_ALL, /* Together, in each step */
    UCP_EXT_COLL_BY_EACH /* In steps of its own */
} ucp_ext_coll_role_t;

typedef struct {
    const char *name;
    ucp_ext_coll_role_t givers;
    ucp_ext_coll_role_t takers;
    int has_root;
    int reduces;
    unsigned root;
    unsigned size;
    unsigned num_inputs; /* This and the rest are for each item */
    unsigned num_outputs;
    unsigned num_slots;
    unsigned items_per_round;
} ucp_ext_coll_plan_t;

typedef struct {
    unsigned source; /* A rank, or UCP_EXT_COLL_ALL */
    unsigned target;
    unsigned item; /* This and the slots count from the round's first */
    unsigned input;
    unsigned output;
} ucp_ext_coll_step_t;

/* The kind must be valid */
ucp_ext_coll_plan_t ucp_ext_coll_plan(ucp_ext_coll_kind_t kind, unsigned root,
                                      unsigned size);

static inline unsigned ucp_ext_coll_plan_end(const ucp_ext_coll_plan_t *plan,
                                             ucp_ext_coll_role_t role,
                                             unsigned each)
{
    if (role == UCP_EXT_COLL_BY_EACH) {
        return each;
    }
    return (role == UCP_EXT_COLL_BY_ROOT) ? plan->root : UCP_EXT_COLL_ALL;
}

/* The only step of an item that may take data from one rank to another */
static inline ucp_ext_coll_step_t
ucp_ext_coll_plan_between(const ucp_ext_coll_plan_t *plan, unsigned item,
                          unsigned from, unsigned to)
{
    const unsigned first = item * plan->num_slots;

    return (ucp_ext_coll_step_t){
            .source = ucp_ext_coll_plan_end(plan, plan->givers, from),
            .target = ucp_ext_coll_plan_end(plan, plan->takers, to),
            .item   = item,
            .input  = first + ((plan->num_inputs > 1) ? to : 0),
            .output = first + plan->num_inputs +
                      ((plan->num_outputs > 1) ? from : 0)};
}

/* Loops over the steps of so many items. The body must not `break`. */
#define ucp_ext_coll_for_each_step(_step, _plan, _num_items) \
    for (unsigned _item = 0; _item < (_num_items); ++_item) \
        for (unsigned _from = 0; _from < (_plan)->num_outputs; ++_from) \
            for (unsigned _to = 0; (_to < (_plan)->num_inputs) && \
                                   ((_step) = ucp_ext_coll_plan_between( \
                                            _plan, _item, _from, _to), \
                                   1); \
                 ++_to)

/* A rank's own slot in a step. It has a part in each step to itself. */
static inline unsigned ucp_ext_coll_step_slot(const ucp_ext_coll_step_t *step,
                                              unsigned rank)
{
    return ((step->source == rank) || (step->source == UCP_EXT_COLL_ALL)) ?
                   step->input :
                   step->output;
}

/* The most slots that a round can have */
static inline unsigned ucp_ext_coll_max_slots(unsigned size)
{
    return (2 * size > UCP_EXT_COLL_ROUND_SLOTS) ? (2 * size) :
                                                   UCP_EXT_COLL_ROUND_SLOTS;
}

static inline int ucp_ext_coll_includes(unsigned end, unsigned rank)
{
    return (end == rank) || (end == UCP_EXT_COLL_ALL);
}

/* Loops over the ranks at one end of a step */
#define ucp_ext_coll_for_each_rank(_rank, _end, _size) \
    for (unsigned _rank = ((_end) == UCP_EXT_COLL_ALL) ? 0 : (_end); \
         (_rank < (_size)) && ucp_ext_coll_includes(_end, _rank); ++_rank)

#endif
