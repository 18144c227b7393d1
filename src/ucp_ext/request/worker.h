/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_WORKER_H_
#define UCP_EXT_WORKER_H_

#include "order.h"

#include <ucp_ext/waiter/waiter.h>

#include <stdlib.h>

struct ucp_ext_worker {
    /* These three are constant */
    ucp_worker_h worker;
    ucp_ext_waiter_h waiter;
    int is_ordered;
    atomic_uint refs; /* One for the program, and one for each request */

    pthread_mutex_t pool_lock;
    ucp_ext_slabs_t request_pool UCX_CUDA_GUARDED_BY(pool_lock);

    /* Never held across a UCP call or a callback */
    pthread_mutex_t lock;
    ucp_ext_order_t order UCX_CUDA_GUARDED_BY(lock);
    atomic_int has_queued; /* These two summarize `order` without a lock */
    atomic_int has_startable;
    /* Requests that have not completed */
    ucs_list_link_t requests UCX_CUDA_GUARDED_BY(lock);
    ucs_list_link_t am_handlers; /* Under the lock until clean-up */
    atomic_int is_destroyed;
};

static inline void ucp_ext_worker_lock(ucp_ext_worker_h ext)
        UCX_CUDA_ACQUIRES(ext->lock)
{
    pthread_mutex_lock(&ext->lock);
}

static inline void ucp_ext_worker_unlock(ucp_ext_worker_h ext)
        UCX_CUDA_RELEASES(ext->lock)
{
    const int has_queued    = !ucp_ext_order_is_empty(&ext->order);
    const int has_startable = !ucs_list_is_empty(&ext->order.startable);

    if (has_queued != ext->has_queued) {
        ext->has_queued = has_queued;
    }
    if (has_startable != ext->has_startable) {
        ext->has_startable = has_startable;
    }
    pthread_mutex_unlock(&ext->lock);
}

static inline void
ucp_ext_worker_release(ucp_ext_worker_h ext) UCX_CUDA_UNSHARED
{
    if (--ext->refs == 0) {
        ucp_ext_order_cleanup(&ext->order);
        ucp_ext_slabs_cleanup(&ext->request_pool, NULL);
        free(ext);
    }
}

#endif
