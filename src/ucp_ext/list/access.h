/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_ACCESS_H_
#define UCP_EXT_LIST_ACCESS_H_

/* How a program's thread gets at a worker */

#include "types.h"

/* One more in a forked child than in its parent */
extern unsigned ucp_ext_list_fork_depth;

/* Fails in a forked child. The thread's errors are not logged meanwhile. */
ucs_status_t ucp_ext_list_lock(ucp_ext_list_worker_t *worker)
        UCX_CUDA_ACQUIRES_IF(UCS_OK, worker->lock);

void ucp_ext_list_unlock(ucp_ext_list_worker_t *worker)
        UCX_CUDA_RELEASES(worker->lock);

/* For a caller that has touched UCP, whose descriptor is then not armed for
 * what the caller started */
void ucp_ext_list_wake_thread(ucp_ext_list_worker_t *worker)
        UCX_CUDA_REQUIRES(worker->lock);

/* Gives up a reference, and frees the worker with the last */
void ucp_ext_list_worker_put(ucp_ext_list_worker_t *worker);

#endif
