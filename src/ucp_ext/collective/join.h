/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_COLL_JOIN_H_
#define UCP_EXT_COLL_JOIN_H_

#include "types.h"

/* Meets the other ranks, by collectives. If rank 0 can pass a board to all of
 * them, the group gets it. */
ucs_status_t ucp_ext_coll_join(ucp_ext_coll_group_t *group);

#endif
