/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_TRANSFER_H_
#define UCP_EXT_TRANSFER_H_

/* The part of a request's life that is UCP's */

#include "request.h"

/* Makes the UCP call of a request that is STARTING. Returns true if it has
 * ended already, and then the caller completes it. If not, UCP's callback will,
 * perhaps at once on another thread. */
int ucp_ext_transfer_start(ucp_ext_request_t *request, uint64_t now);

/* For a request that has left WAITING. The caller holds a reference. */
void ucp_ext_transfer_cancel(ucp_ext_request_t *request);

/* The worker must be locked */
void ucp_ext_transfer_set_completed(ucp_ext_request_t *request,
                                    ucs_status_t result);

#endif
