/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_QUEUES_H_
#define UCP_EXT_QUEUES_H_

#include "wait.h"

#include <common/poll_thread.h>

#include <ucs/datastruct/khash.h>

/* The waits of one stream, oldest first. A wait for the caller's own event gets
 * a queue to itself. An empty queue is freed. Under the waiter's
 * poller.lock. */
typedef struct {
    ucs_list_link_t waits;
    ucs_list_link_t link;
    struct ucp_ext_callback *callback; /* The last stream callback added */
} ucp_ext_wait_queue_t;

#define UCP_EXT_STREAM_BUCKETS 256

KHASH_MAP_INIT_INT64(ucp_ext_wait_queues, ucp_ext_wait_queue_t *)

/* Threads that add waits share only incoming_lock with those that query them,
 * so that a busy progress thread does not hold them up */
struct ucp_ext_waiter {
    ucp_ext_wait_pool_t pool; /* Has its own lock */

    pthread_mutex_t incoming_lock; /* Guards `incoming` */
    ucs_list_link_t incoming;
    atomic_int has_incoming;

    /* poller.lock guards the next four fields, and `polling` */
    ucx_cuda_poll_thread_t poller;
    khash_t(ucp_ext_wait_queues) queues_by_stream;
    ucs_list_link_t queues; /* The next to be queried comes first */
    size_t num_queues;
    ucs_list_link_t completed; /* Waits whose callback is due */

    struct ucp_ext_wakeup *wakeup; /* Constant */
    atomic_int is_armed;
    struct {
        int is_active;
        uint64_t since;
        uint64_t max_interval;
    } polling;

    /* Counts waits whose callback has not returned, by hashed stream id */
    atomic_uint undelivered[UCP_EXT_STREAM_BUCKETS];

    atomic_uint_fast64_t num_waiting;
    atomic_uint_fast64_t num_waits;
    atomic_uint_fast64_t num_callbacks;
    atomic_uint_fast64_t num_queries;
};

/* Sorts the incoming waits into their queues */
void ucp_ext_waiter_admit(ucp_ext_waiter_h waiter)
        UCX_CUDA_REQUIRES(waiter->poller.lock);

/* Moves finished waits to `completed`: from all queues, or only from those
 * without a pending stream callback */
void ucp_ext_waiter_sweep(ucp_ext_waiter_h waiter, int all_queues)
        UCX_CUDA_REQUIRES(waiter->poller.lock);

/* Sweeps the next few queues, round robin */
void ucp_ext_waiter_sweep_some(ucp_ext_waiter_h waiter)
        UCX_CUDA_REQUIRES(waiter->poller.lock);

void ucp_ext_waiter_cancel_all(ucp_ext_waiter_h waiter)
        UCX_CUDA_REQUIRES(waiter->poller.lock);

static inline ucp_ext_wait_t *
ucp_ext_wait_queue_oldest(const ucp_ext_wait_queue_t *queue)
{
    return ucs_list_head(&queue->waits, ucp_ext_wait_t, link);
}

#endif
