/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The way by list transfers, for host arrays and for ranks on other GPUs.
 *
 * A copy goes straight to its target. The inputs of a reduction gather in the
 * scratch memory of an *owner*, which reduces them and spreads the result. So
 * that the scratch stays small, a long array takes several *passes*.
 *
 * The request's context must be current, except for the last call. */

#ifndef UCP_EXT_COLL_PASSES_H_
#define UCP_EXT_COLL_PASSES_H_

#include "types.h"

/* Starts the round's first pass */
ucs_status_t ucp_ext_coll_passes_begin(ucp_ext_coll_request_t *request);

/* Goes on once the transfers and the event are done. IDLE after the last pass.
 */
ucs_status_t ucp_ext_coll_passes_next(ucp_ext_coll_request_t *request);

/* Freeing GPU memory waits for the context's work */
void ucp_ext_coll_passes_cleanup(ucp_ext_coll_group_t *group);

#endif
