/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_TRANSFER_H_
#define UCP_EXT_TRANSFER_H_

/* The part of a request's life after it is handed to UCP */

#include "request.h"

/* Makes the UCP call of a request that is STARTING. Returns true if the
 * operation has finished already, and then the caller completes the request.
 * Otherwise UCP's callback does, perhaps at once on another thread. */
int ucp_ext_transfer_start(ucp_ext_request_t *request, uint64_t now)
        UCX_CUDA_EXCLUDES(request->ext->lock);

/* For a request that has left WAITING. The caller holds a reference. */
void ucp_ext_transfer_cancel(ucp_ext_request_t *request)
        UCX_CUDA_EXCLUDES(request->ext->lock);

void ucp_ext_transfer_set_completed(ucp_ext_request_t *request,
                                    ucs_status_t result)
        UCX_CUDA_REQUIRES(request->ext->lock);

#endif
