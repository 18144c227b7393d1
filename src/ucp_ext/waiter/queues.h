/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_QUEUES_H_
#define UCP_EXT_QUEUES_H_

#include "wait.h"

#include <common/poll_thread.h>

#include <ucs/datastruct/khash.h>

/* The waits of one stream, of which only the oldest is looked at. An event of
 * the caller's is a lane of its own. A lane with no wait does not exist. */
typedef struct {
    ucs_list_link_t waits;
    ucs_list_link_t link;
    struct ucp_ext_callback *callback; /* The last callback added for it */
} ucp_ext_wait_queue_t;

#define UCP_EXT_STREAM_BUCKETS 256

KHASH_MAP_INIT_INT64(ucp_ext_wait_queues, ucp_ext_wait_queue_t *)

/* Those who add waits share only a short lock with those who query them, so
 * that a busy progress thread does not hold them up */
struct ucp_ext_waiter {
    ucp_ext_wait_pool_t pool;

    pthread_mutex_t incoming_lock;
    ucs_list_link_t incoming;
    atomic_int has_incoming;

    ucx_cuda_poll_thread_t
            poller; /* Its lock guards the next four, and `polling` */
    khash_t(ucp_ext_wait_queues) queues_by_stream;
    ucs_list_link_t queues; /* The next to be queried comes first */
    size_t num_queues;
    ucs_list_link_t completed; /* Waits whose callback is due */

    struct ucp_ext_wakeup *wakeup;
    atomic_int is_armed;
    struct {
        int is_active;
        uint64_t since;
        uint64_t max_interval;
    } polling;

    /* Waits whose callback has not returned, by a hash of their stream */
    atomic_uint undelivered[UCP_EXT_STREAM_BUCKETS];

    atomic_uint_fast64_t num_waiting;
    atomic_uint_fast64_t num_waits;
    atomic_uint_fast64_t num_callbacks;
    atomic_uint_fast64_t num_queries;
};

/* The poller's lock must be held for these four */

/* Sorts the incoming waits into their lanes */
void ucp_ext_waiter_admit(ucp_ext_waiter_h waiter);

/* Moves to `ended` what has passed, in all lanes or in those without an alarm
 */
void ucp_ext_waiter_sweep(ucp_ext_waiter_h waiter, int all_queues);

/* The same for the next few lanes */
void ucp_ext_waiter_sweep_some(ucp_ext_waiter_h waiter);

void ucp_ext_waiter_cancel_all(ucp_ext_waiter_h waiter);

static inline ucp_ext_wait_t *
ucp_ext_wait_queue_oldest(const ucp_ext_wait_queue_t *queue)
{
    return ucs_list_head(&queue->waits, ucp_ext_wait_t, link);
}

#endif
