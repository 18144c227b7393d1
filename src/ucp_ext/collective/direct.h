/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The direct way, for ranks that share a GPU. Each puts the keys of its arrays
 * on the board, and arrives there once its stream is ready. The last to arrive
 * still has the GPU, and launches one kernel for all.
 *
 * The request's context must be current, except for the last two calls. */

#ifndef UCP_EXT_COLL_DIRECT_H_
#define UCP_EXT_COLL_DIRECT_H_

#include "types.h"

/* Returns whether the board now has a key to each array of the round */
int ucp_ext_coll_direct_export(ucp_ext_coll_request_t *request);

/* Whether the records allow the direct way */
int ucp_ext_coll_direct_is_possible(const ucp_ext_coll_group_t *group);

/* Sets the state to ARRIVED or LAUNCHED. UCS_INPROGRESS if the board is closed.
 */
ucs_status_t ucp_ext_coll_direct_arrive(ucp_ext_coll_request_t *request);

/* For the launcher, once its kernel has ended. It is then ARRIVED as all are.
 */
void ucp_ext_coll_direct_finish(ucp_ext_coll_group_t *group, unsigned outcome);

/* Returns the round's outcome, or UCP_EXT_COLL_NUM_OUTCOMES while it has none
 */
unsigned ucp_ext_coll_direct_outcome(const ucp_ext_coll_group_t *group);

/* Lets the round's keys be evicted */
void ucp_ext_coll_direct_end(ucp_ext_coll_group_t *group);

/* No kernel of ours may be running */
void ucp_ext_coll_direct_cleanup(ucp_ext_coll_group_t *group);

#endif
