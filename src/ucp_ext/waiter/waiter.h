/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_WAITER_H_
#define UCP_EXT_WAITER_H_

#include "queues.h"

/* The waiter signals `worker`, or an eventfd of its own if that is NULL */
ucs_status_t ucp_ext_waiter_new(ucp_worker_h worker,
                                ucp_ext_waiter_h *waiter_p);

void ucp_ext_waiter_enqueue(ucp_ext_waiter_h waiter, ucp_ext_wait_t *wait,
                            ucp_ext_waiter_callback_t callback, void *arg);

#endif
