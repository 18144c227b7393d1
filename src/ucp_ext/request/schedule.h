/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_SCHEDULE_H_
#define UCP_EXT_SCHEDULE_H_

/* The part of a request's life before UCP has it */

#include "request.h"

/* Starts the operation now if possible, else once its stream is ready and no
 * earlier operation holds it back. Returns as UCP's calls do. */
ucs_status_ptr_t ucp_ext_schedule(ucp_ext_worker_h ext, const ucp_ext_op_t *op,
                                  CUstream stream,
                                  const ucp_request_param_t *param);

/* Starts the operations that have become startable, and counts them */
unsigned ucp_ext_schedule_progress(ucp_ext_worker_h ext);

/* Cancels the operations that wait to use the endpoint, and closes it. If a
 * close is waiting already, that close is made a forced one instead. */
ucs_status_ptr_t
ucp_ext_schedule_forced_close(ucp_ext_worker_h ext, const ucp_ext_op_t *op,
                              const ucp_request_param_t *param);

/* Cancels every operation that can be cancelled, and refuses new ones */
void ucp_ext_schedule_shut_down(ucp_ext_worker_h ext);

#endif
