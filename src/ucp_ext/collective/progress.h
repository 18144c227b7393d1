/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Takes a group's requests through their rounds, one at a time */

#ifndef UCP_EXT_COLL_PROGRESS_H_
#define UCP_EXT_COLL_PROGRESS_H_

#include "types.h"

/* Goes as far as it can without waiting. Returns whether it got on. */
int ucp_ext_coll_progress(ucp_ext_coll_group_t *group)
        UCX_CUDA_REQUIRES(group->lock);

/* The same for a thread that has nothing else to do. It tries the lock. */
int ucp_ext_coll_poll(ucp_ext_coll_group_t *group, int is_spinning);

/* How long to sleep between polls, so that a wait grows only a little longer */
uint64_t ucp_ext_coll_nap_time(uint64_t idle_time);

/* Polls a group that the caller waits for, and then spins or sleeps a moment */
void ucp_ext_coll_poll_or_pause(ucp_ext_coll_group_t *group, uint64_t now);

#endif
