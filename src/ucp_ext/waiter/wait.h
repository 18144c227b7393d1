/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_WAIT_H_
#define UCP_EXT_WAIT_H_

#include <common/cuda_call.h>
#include <common/locks.h>
#include <ucp_ext/base/slab.h>
#include <ucp_ext/ucp_ext.h>
#include <ucs/datastruct/list.h>

/* A mutex that spins before it sleeps, for short sections that a posting thread
 * shares with the progress thread */
#define UCP_EXT_SHORT_LOCK \
    ((pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP)

/* One of the program's CUDA contexts, with the waits whose events belong to
 * it */
typedef struct {
    CUcontext handle;
    unsigned long long id;
    ucp_ext_slabs_t waits;
    ucs_list_link_t link;
} ucp_ext_context_t;

typedef struct {
    pthread_mutex_t lock; /* Guards `contexts`, and each one's `waits` */
    ucs_list_link_t contexts;
    atomic_uint_fast64_t num_records;
} ucp_ext_wait_pool_t;

/* A point in the GPU's work that has not been reached. One thread owns a wait,
 * except while it is on a waiter's list, whose lock then guards it. */
typedef struct {
    ucp_ext_context_t *context;
    CUevent event;
    CUevent own_event; /* Made at its first use, and kept in the pool */
    int is_callers_event;
    unsigned long long stream_id; /* Not set if the event is the caller's */
    uint64_t records_before;      /* The pool's num_records around the record */
    uint64_t records_after;
    ucp_ext_waiter_callback_t callback;
    void *arg;
    atomic_int is_abandoned; /* Cancelled, so it completes without a query */
    ucs_status_t status;
    uint64_t trace_range;
    ucs_list_link_t link;
} ucp_ext_wait_t;

void ucp_ext_wait_pool_init(ucp_ext_wait_pool_t *pool);

void ucp_ext_wait_pool_cleanup(ucp_ext_wait_pool_t *pool);

/* These two return a wait only with UCS_INPROGRESS. UCS_OK means that there is
 * nothing to wait for. */
ucs_status_t ucp_ext_wait_for_stream(ucp_ext_wait_pool_t *pool, CUstream stream,
                                     ucp_ext_wait_t **wait_p);
ucs_status_t ucp_ext_wait_for_event(ucp_ext_wait_pool_t *pool, CUevent event,
                                    ucp_ext_wait_t **wait_p);

/* UCS_INPROGRESS until the point is reached */
ucs_status_t ucp_ext_wait_query(const ucp_ext_wait_t *wait);

/* Returns a wait even if the stream is idle. The stream must have passed
 * ucp_ext_wait_for_stream(). */
ucs_status_t ucp_ext_wait_record(ucp_ext_wait_pool_t *pool, CUstream stream,
                                 ucp_ext_wait_t **wait_p);

/* Whether the completion of `other` implies that of `wait`, on the same stream.
 * Threads may queue waits in another order than they recorded them. */
static inline int ucp_ext_wait_is_covered_by(const ucp_ext_wait_t *wait,
                                             const ucp_ext_wait_t *other)
{
    return (wait == other) || (wait->records_after <= other->records_before);
}

void ucp_ext_wait_release(ucp_ext_wait_pool_t *pool, ucp_ext_wait_t *wait);

static inline ucs_status_t
ucp_ext_context_enter(const ucp_ext_context_t *context, ucx_cuda_scope_t *scope)
{
    return ucx_cuda_enter_if_alive(context->handle, context->id, scope);
}

#endif
