/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "plan.h"

#define UCP_EXT_COLL_KIND(_kind, _name, _givers, _takers) \
    [UCP_EXT_COLL_##_kind] = {.name   = _name, \
                              .givers = UCP_EXT_COLL_BY_##_givers, \
                              .takers = UCP_EXT_COLL_BY_##_takers}

static const ucp_ext_coll_plan_t ucp_ext_coll_kinds[] = {
        UCP_EXT_COLL_KIND(BARRIER, "barrier", EACH, EACH),
        UCP_EXT_COLL_KIND(BROADCAST, "broadcast", ROOT, ALL),
        UCP_EXT_COLL_KIND(REDUCE, "reduce", ALL, ROOT),
        UCP_EXT_COLL_KIND(ALL_REDUCE, "all_reduce", ALL, ALL),
        UCP_EXT_COLL_KIND(GATHER, "gather", EACH, ROOT),
        UCP_EXT_COLL_KIND(ALL_GATHER, "all_gather", EACH, ALL),
        UCP_EXT_COLL_KIND(SCATTER, "scatter", ROOT, EACH),
        UCP_EXT_COLL_KIND(REDUCE_SCATTER, "reduce_scatter", ALL, EACH),
        UCP_EXT_COLL_KIND(ALL_TO_ALL, "all_to_all", EACH, EACH)};

ucp_ext_coll_plan_t ucp_ext_coll_plan(ucp_ext_coll_kind_t kind, unsigned root,
                                      unsigned size)
{
    ucp_ext_coll_plan_t plan = ucp_ext_coll_kinds[kind];

    plan.has_root = (plan.givers == UCP_EXT_COLL_BY_ROOT) ||
                    (plan.takers == UCP_EXT_COLL_BY_ROOT);
    plan.reduces         = (plan.givers == UCP_EXT_COLL_BY_ALL);
    plan.root            = plan.has_root ? root : 0;
    plan.size            = size;
    plan.num_inputs      = (plan.takers == UCP_EXT_COLL_BY_EACH) ? size : 1;
    plan.num_outputs     = (plan.givers == UCP_EXT_COLL_BY_EACH) ? size : 1;
    plan.num_slots       = plan.num_inputs + plan.num_outputs;
    plan.items_per_round = (plan.num_slots < UCP_EXT_COLL_ROUND_SLOTS) ?
                                   (UCP_EXT_COLL_ROUND_SLOTS / plan.num_slots) :
                                   1;
    return plan;
}
