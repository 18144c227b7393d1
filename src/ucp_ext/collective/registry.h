/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The process's groups, and the references to them and their requests */

#ifndef UCP_EXT_COLL_REGISTRY_H_
#define UCP_EXT_COLL_REGISTRY_H_

#include "types.h"

/* Its holder takes no other lock, and a group's holder may take it */
extern pthread_mutex_t ucp_ext_coll_registry_lock;
extern ucs_list_link_t ucp_ext_coll_groups;

void ucp_ext_coll_group_get(ucp_ext_coll_group_t *group);

void ucp_ext_coll_group_put(ucp_ext_coll_group_t *group);

/* Steps a reference on to the next group that passes the test. It starts and
 * ends with NULL. */
ucp_ext_coll_group_t *
ucp_ext_coll_group_next(ucp_ext_coll_group_t *group,
                        int (*passes)(const ucp_ext_coll_group_t *));

void ucp_ext_coll_request_put(ucp_ext_coll_request_t *request);

/* UCS_ERR_REJECTED in a forked child */
ucs_status_t ucp_ext_coll_group_check_owner(const ucp_ext_coll_group_t *group);

/* Then makes the callbacks that are due. The caller holds a reference. */
void ucp_ext_coll_unlock(ucp_ext_coll_group_t *group)
        UCX_CUDA_RELEASES(group->lock);

#endif
