/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A group's list transfers: up to one each way with each rank */

#ifndef UCP_EXT_COLL_TRANSFERS_H_
#define UCP_EXT_COLL_TRANSFERS_H_

#include "types.h"

/* Starts a transfer under one of the group's tags */
ucs_status_t ucp_ext_coll_post(const ucp_ext_coll_group_t *group, unsigned rank,
                               int is_send, unsigned tag,
                               const ucp_ext_list_array_t *arrays, size_t count,
                               ucp_ext_list_request_h *request_p);

/* A failure names the rank in ucp_ext_last_error(), as in the next */
ucs_status_t ucp_ext_coll_transfers_add(ucp_ext_coll_group_t *group,
                                        unsigned rank, int is_send,
                                        const ucp_ext_list_array_t *arrays,
                                        size_t count);

/* Frees the released ones. Returns a failure, else whether any are left. */
ucs_status_t ucp_ext_coll_transfers_poll(ucp_ext_coll_group_t *group);

/* Progresses the worker for a moment, which is sooner than its thread would */
void ucp_ext_coll_transfers_drive(ucp_ext_coll_group_t *group);

/* Leaves the peers open, since other groups use them */
void ucp_ext_coll_transfers_withdraw(ucp_ext_coll_group_t *group);

static inline int ucp_ext_coll_has_transfers(const ucp_ext_coll_rank_t *rank)
{
    return (rank->transfers[0] != NULL) || (rank->transfers[1] != NULL);
}

#endif
