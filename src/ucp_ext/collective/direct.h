/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The direct way, for ranks that share a GPU. Each puts the keys of its arrays
 * on the board, and arrives there once its stream is ready. The last to arrive
 * still has the GPU, and launches one kernel for all.
 *
 * The request's context must be current to export and to arrive. */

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

/* Whether a rank has claimed the round's kernel, and not yet finished it. Once
 * a failed group's queue is empty, this needs no lock. */
int ucp_ext_coll_direct_is_running(const ucp_ext_coll_group_t *group);

/* Lets the round's keys be evicted */
void ucp_ext_coll_direct_end(ucp_ext_coll_group_t *group);

/* While our kernel runs, this only keeps the worker's UCP for a later call */
void ucp_ext_coll_direct_cleanup(ucp_ext_coll_group_t *group);

#endif
