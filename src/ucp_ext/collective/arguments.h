/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Checks a rank's own call, and puts its arrays into their slots */

#ifndef UCP_EXT_COLL_ARGUMENTS_H_
#define UCP_EXT_COLL_ARGUMENTS_H_

#include "types.h"

/* Returns a request without a stream, which is in no queue and has no
 * references. free() ends it. */
ucs_status_t ucp_ext_coll_arguments_read(ucp_ext_coll_group_t *group,
                                         const ucp_ext_coll_params_t *params,
                                         ucp_ext_coll_request_t **request_p);

/* Whether the request's GPU has its GPU arrays */
ucs_status_t
ucp_ext_coll_arguments_locate(const ucp_ext_coll_request_t *request);

#endif
