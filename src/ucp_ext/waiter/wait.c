/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "wait.h"

#include <ucp_ext/base/prefetch.h>

#include <stdlib.h>

/* Observed size of the driver's object behind an event handle */
#define UCP_EXT_EVENT_PREFETCH 512

void ucp_ext_wait_pool_init(ucp_ext_wait_pool_t *pool)
{
    pool->lock = UCP_EXT_SHORT_LOCK;
    ucs_list_head_init(&pool->contexts);
}

static void ucp_ext_wait_destroy(void *object)
{
    const ucp_ext_wait_t *wait = object;

    if (wait->own_event != NULL) {
        UCX_CUDA_CLEANUP(cuEventDestroy, wait->own_event);
    }
}

static void ucp_ext_context_destroy(ucp_ext_context_t *context)
{
    ucx_cuda_scope_t scope;

    if (ucp_ext_context_enter(context, &scope) == UCS_OK) {
        ucp_ext_slabs_cleanup(&context->waits, ucp_ext_wait_destroy);
        ucx_cuda_leave(&scope);
    } else {
        ucp_ext_slabs_cleanup(&context->waits, NULL);
    }
    free(context);
}

void ucp_ext_wait_pool_cleanup(ucp_ext_wait_pool_t *pool)
{
    ucp_ext_context_t *context, *next;

    ucs_list_for_each_safe (context, next, &pool->contexts, link) {
        ucp_ext_context_destroy(context);
    }
}

static ucp_ext_context_t *ucp_ext_context_get(ucp_ext_wait_pool_t *pool,
                                              CUcontext handle,
                                              unsigned long long id)
        UCX_CUDA_REQUIRES(pool->lock)
{
    ucp_ext_context_t *context;

    ucs_list_for_each (context, &pool->contexts, link) {
        if (context->id == id) {
            return context;
        }
    }

    context = malloc(sizeof(*context));
    if (context != NULL) {
        context->handle = handle;
        context->id     = id;
        ucp_ext_slabs_init(&context->waits, sizeof(ucp_ext_wait_t));
        ucs_list_add_tail(&pool->contexts, &context->link);
    }

    return context;
}

/* NULL for lack of memory */
static ucp_ext_wait_t *ucp_ext_wait_alloc(ucp_ext_wait_pool_t *pool,
                                          CUcontext handle,
                                          unsigned long long id)
{
    ucp_ext_context_t *context;
    ucp_ext_wait_t *wait = NULL;
    const ucp_ext_wait_t *next;

    pthread_mutex_lock(&pool->lock);
    context = ucp_ext_context_get(pool, handle, id);
    if ((context != NULL) &&
        ((wait = ucp_ext_slabs_get(&context->waits)) != NULL)) {
        wait->context = context;
        next          = ucp_ext_slabs_peek(&context->waits);
        ucp_ext_prefetch((next != NULL) ? next->own_event : NULL,
                         UCP_EXT_EVENT_PREFETCH);
    }
    pthread_mutex_unlock(&pool->lock);
    return wait;
}

void ucp_ext_wait_release(ucp_ext_wait_pool_t *pool, ucp_ext_wait_t *wait)
{
    pthread_mutex_lock(&pool->lock);
    ucp_ext_slabs_put(&wait->context->waits, wait);
    pthread_mutex_unlock(&pool->lock);
}

/* Allocates a wait for the caller's event, or for one of ours if `event` is
 * NULL. The context must be current. */
static ucs_status_t ucp_ext_wait_get(ucp_ext_wait_pool_t *pool,
                                     CUcontext handle, CUevent event,
                                     ucp_ext_wait_t **wait_p)
{
    unsigned long long id;
    ucp_ext_wait_t *wait;
    ucs_status_t status;
    CUevent created;

    status = UCX_CUDA_CALL(cuCtxGetId, handle, &id);
    if (status != UCS_OK) {
        return status;
    }

    wait = ucp_ext_wait_alloc(pool, handle, id);
    if (wait == NULL) {
        ucs_error("no memory to wait for the GPU");
        return UCS_ERR_NO_MEMORY;
    }

    if ((event == NULL) && (wait->own_event == NULL)) {
        /* Any other flag makes a record take a place in the launch queue */
        status = UCX_CUDA_CALL(cuEventCreate, &created,
                               CU_EVENT_DISABLE_TIMING);
        if (status != UCS_OK) {
            ucp_ext_wait_release(pool, wait);
            return status;
        }
        wait->own_event = created;
    }

    wait->is_callers_event = (event != NULL);
    wait->event            = wait->is_callers_event ? event : wait->own_event;
    atomic_store_explicit(&wait->is_abandoned, 0, memory_order_relaxed);
    *wait_p = wait;
    return UCS_OK;
}

static ucs_status_t ucp_ext_event_query(CUevent event)
{
    return UCX_CUDA_QUERY(UCS_LOG_LEVEL_ERROR, "waiting for the GPU",
                          cuEventQuery(event));
}

ucs_status_t ucp_ext_wait_query(const ucp_ext_wait_t *wait)
{
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    status = ucp_ext_context_enter(wait->context, &scope);
    if (status == UCS_OK) {
        status = ucp_ext_event_query(wait->event);
        ucx_cuda_leave(&scope);
    }

    return status;
}

/* A default stream is a blocking stream of the current context */
static int ucp_ext_stream_is_default(CUstream stream)
{
    return (stream == NULL) || (stream == CU_STREAM_LEGACY) ||
           (stream == CU_STREAM_PER_THREAD);
}

/* Waits for the caller's event, or records one on `stream` if `event` is
 * NULL */
static ucs_status_t ucp_ext_wait_begin(ucp_ext_wait_pool_t *pool,
                                       CUcontext context, CUstream stream,
                                       CUevent event, int skips_query,
                                       ucp_ext_wait_t **wait_p)
{
    const int is_current = ucp_ext_stream_is_default(stream);
    ucx_cuda_scope_t scope;
    ucp_ext_wait_t *wait;
    ucs_status_t status;

    status = is_current ? ucx_cuda_relax(&scope) :
                          ucx_cuda_enter(context, &scope);
    if (status != UCS_OK) {
        return status;
    }

    status = ucp_ext_wait_get(pool, context, event, &wait);
    if (status != UCS_OK) {
        goto out_leave;
    }

    if (event == NULL) {
        wait->records_before = pool->num_records;
        status              = UCX_CUDA_CALL(cuEventRecord, wait->event, stream);
        wait->records_after = ++pool->num_records;
    }
    if (status == UCS_OK) {
        status = skips_query ? UCS_INPROGRESS :
                               ucp_ext_event_query(wait->event);
    }

    if (status == UCS_INPROGRESS) {
        *wait_p = wait;
    } else {
        ucp_ext_wait_release(pool, wait);
    }

out_leave:
    if (is_current) {
        ucx_cuda_unrelax(&scope);
    } else {
        ucx_cuda_leave(&scope);
    }
    return status;
}

/* Must come first, as most other calls on the stream would invalidate a
 * capture */
static ucs_status_t ucp_ext_stream_check(CUstream stream)
{
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    const CUresult result         = UCX_CUDA_COUNTED(
                    cuStreamIsCapturing(stream, &capture));

    if ((capture != CU_STREAM_CAPTURE_STATUS_NONE) ||
        (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)) {
        ucs_error("stream %p is part of a graph capture, so its work cannot be "
                  "waited for",
                  stream);
        return UCS_ERR_UNSUPPORTED;
    }

    if ((result == CUDA_ERROR_INVALID_CONTEXT) ||
        (result == CUDA_ERROR_NOT_INITIALIZED) ||
        (result == CUDA_ERROR_INVALID_HANDLE)) {
        ucs_error("stream %p is not valid, or is a default stream and the "
                  "thread has no current context: %s",
                  stream, ucx_cuda_error_name(result));
        return UCS_ERR_INVALID_PARAM;
    }

    return UCX_CUDA_CHECK(UCS_LOG_LEVEL_ERROR, "cuStreamIsCapturing", result);
}

static ucs_status_t ucp_ext_stream_query(CUstream stream)
{
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    status = ucx_cuda_relax(&scope);
    if (status == UCS_OK) {
        status = UCX_CUDA_QUERY(UCS_LOG_LEVEL_ERROR, "waiting for the GPU",
                                cuStreamQuery(stream));
        ucx_cuda_unrelax(&scope);
    }

    return status;
}

static ucs_status_t ucp_ext_wait_begin_on_stream(ucp_ext_wait_pool_t *pool,
                                                 CUstream stream,
                                                 int skips_query,
                                                 ucp_ext_wait_t **wait_p)
{
    unsigned long long stream_id;
    ucs_status_t status;
    CUcontext context;

    status = UCX_CUDA_CALL(cuStreamGetId, stream, &stream_id);
    if (status != UCS_OK) {
        return status;
    }

    status = UCX_CUDA_CALL(cuStreamGetCtx, stream, &context);
    if (status != UCS_OK) {
        return status;
    }

    status = ucp_ext_wait_begin(pool, context, stream, NULL, skips_query,
                                wait_p);
    if (status == UCS_INPROGRESS) {
        (*wait_p)->stream_id = stream_id;
    }

    return status;
}

ucs_status_t ucp_ext_wait_record(ucp_ext_wait_pool_t *pool, CUstream stream,
                                 ucp_ext_wait_t **wait_p)
{
    return ucp_ext_wait_begin_on_stream(pool, stream, 1, wait_p);
}

ucs_status_t ucp_ext_wait_for_stream(ucp_ext_wait_pool_t *pool, CUstream stream,
                                     ucp_ext_wait_t **wait_p)
{
    unsigned flags = CU_STREAM_DEFAULT;
    ucs_status_t status;

    if (stream == UCP_EXT_STREAM_NONE) {
        return UCS_OK;
    }

    status = ucp_ext_stream_check(stream);
    if (status != UCS_OK) {
        return status;
    }

    if (!ucp_ext_stream_is_default(stream) &&
        ((status = UCX_CUDA_CALL(cuStreamGetFlags, stream, &flags)) !=
         UCS_OK)) {
        return status;
    }

    /* Querying the stream is cheaper than recording an event. But a blocking
     * stream needs the event, which also covers the streams that it
     * synchronizes with. */
    if ((flags & CU_STREAM_NON_BLOCKING) &&
        ((status = ucp_ext_stream_query(stream)) != UCS_INPROGRESS)) {
        return status;
    }

    return ucp_ext_wait_begin_on_stream(pool, stream,
                                        flags & CU_STREAM_NON_BLOCKING, wait_p);
}

ucs_status_t ucp_ext_wait_for_event(ucp_ext_wait_pool_t *pool, CUevent event,
                                    ucp_ext_wait_t **wait_p)
{
    CUcontext context;

    if ((event == NULL) ||
        (UCX_CUDA_COUNTED(cuCtxGetCurrent(&context)) != CUDA_SUCCESS) ||
        (context == NULL)) {
        ucs_error("waiting for an event takes an event and a current context");
        return UCS_ERR_INVALID_PARAM;
    }

    return ucp_ext_wait_begin(pool, context, NULL, event, 0, wait_p);
}
