/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_YIELD_H_
#define UCT_CUDA_RC_YIELD_H_

/* A progress thread that arms in a loop takes UCP's worker lock from the thread
 * that posts. UCP arms an interface under that lock, so the interface only asks
 * for a wait, which follows once ucp_worker_arm has returned. A request has no
 * effect unless the loader has intercepted the call. */

#include <ucp/api/ucp.h>

/* The loader calls this for a worker that several threads may enter at once,
 * with the functions of that worker's UCX */
ucs_status_t uct_cuda_ipc_rc_arm(ucp_worker_h worker,
                                 __typeof__(ucp_worker_arm) *arm,
                                 __typeof__(ucp_worker_get_efd) *get_efd);

/* Asks for a sleep until the worker's next event. A timed wake-up must be set.
 */
void uct_cuda_rc_yield_until_event(void);

/* Asks for a short spin, during which the poster can begin a burst */
void uct_cuda_rc_yield_for_trial(void);

#endif
