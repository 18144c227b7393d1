/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_SCHEDULE_H_
#define UCP_EXT_SCHEDULE_H_

/* The part of a request's life before UCP has it */

#include "request.h"

/* Starts the operation now if it can, else when its stream and its turn have
 * come. Returns as UCP's calls do. */
ucs_status_ptr_t ucp_ext_schedule(ucp_ext_worker_h ext, const ucp_ext_op_t *op,
                                  CUstream stream,
                                  const ucp_request_param_t *param);

/* Starts the operations whose time has come, and counts them */
unsigned ucp_ext_schedule_progress(ucp_ext_worker_h ext);

/* Cancels the operations that wait to use the endpoint, and closes it. If a
 * close already waits, that one becomes forced and does the job. */
ucs_status_ptr_t
ucp_ext_schedule_forced_close(ucp_ext_worker_h ext, const ucp_ext_op_t *op,
                              const ucp_request_param_t *param);

/* Cancels all that can be, and refuses new operations */
void ucp_ext_schedule_shut_down(ucp_ext_worker_h ext);

#endif
