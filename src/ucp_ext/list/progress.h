/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_PROGRESS_H_
#define UCP_EXT_LIST_PROGRESS_H_

/* Progress, by the worker's thread or by a caller that waits */

#include "types.h"

/* One round. Returns whether it did anything. */
unsigned ucp_ext_list_progress(ucp_ext_list_worker_t *worker)
        UCX_CUDA_REQUIRES(worker->lock);

/* One step of the worker's thread, which drops the lock meanwhile */
void ucp_ext_list_progress_or_sleep(ucp_ext_list_worker_t *worker)
        UCX_CUDA_REQUIRES(worker->lock);

/* Progresses for up to `spin` nanoseconds, and then sleeps. Returns when the
 * request is done, or after `timeout` nanoseconds in all. */
void ucp_ext_list_progress_wait(ucp_ext_list_request_t *request, uint64_t spin,
                                uint64_t timeout)
        UCX_CUDA_REQUIRES(request->worker->lock);

#endif
