/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* How ranks learn that one has left. Each keeps a receive posted for every
 * other's notice, which also fails if that rank dies. */

#ifndef UCP_EXT_COLL_NOTICES_H_
#define UCP_EXT_COLL_NOTICES_H_

#include "types.h"

ucs_status_t ucp_ext_coll_notices_listen(ucp_ext_coll_group_t *group);

/* Sets `has_left` for each rank whose notice has come, or who has died */
void ucp_ext_coll_notices_read(ucp_ext_coll_group_t *group);

/* Tells the group's cause to all, with UCS_OK unless it has failed */
void ucp_ext_coll_notices_send(ucp_ext_coll_group_t *group,
                               ucs_status_t status);

int ucp_ext_coll_notices_have_gone(const ucp_ext_coll_group_t *group);

/* Those that are under way go on, so that the other side's can end */
void ucp_ext_coll_notices_cleanup(ucp_ext_coll_group_t *group);

#endif
