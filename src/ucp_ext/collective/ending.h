/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* How requests and groups end. The caller holds the group's lock. */

#ifndef UCP_EXT_COLL_ENDING_H_
#define UCP_EXT_COLL_ENDING_H_

#include "types.h"

/* Takes it out of the queue. Unless it has failed, it succeeds. */
void ucp_ext_coll_request_release(ucp_ext_coll_request_t *request);

/* Fails the requests, and tells the other ranks. Only the first call counts.
 * With UCS_OK, the group is closed without having failed. */
void ucp_ext_coll_group_end(ucp_ext_coll_group_t *group, ucs_status_t status,
                            const char *format, ...)
        __attribute__((format(printf, 3, 4)));

/* Ends the group if a rank that has left says that it has failed */
void ucp_ext_coll_group_follow(ucp_ext_coll_group_t *group);

/* For a round that cannot go on now. Ends the group if a rank that it waits for
 * has left, or is late. */
void ucp_ext_coll_group_check_wait(ucp_ext_coll_group_t *group, uint64_t now);

/* Returns UCS_OK, or fails for a group that has ended */
ucs_status_t ucp_ext_coll_group_status(const ucp_ext_coll_group_t *group);

#endif
