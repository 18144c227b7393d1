/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "context.h"
#include "gpu.h"

#include <uct/cuda_ipc_rc/base/slow_path.h>

#include <pthread.h>
#include <stdlib.h>

ucs_status_t uct_cuda_rc_primary_retain(CUdevice device, CUcontext *handle_p)
{
    ucs_status_t status;
    unsigned flags;
    int is_active;

    status = UCX_CUDA_CALL(cuDevicePrimaryCtxGetState, device, &flags,
                           &is_active);
    if (status != UCS_OK) {
        return status;
    }

    return is_active ?
                   UCX_CUDA_CALL(cuDevicePrimaryCtxRetain, handle_p, device) :
                   UCS_ERR_NO_DEVICE;
}

/* Retains the context if it is a primary one, so that it outlives our resources
 * in it. Other contexts have no reference count. */
static ucs_status_t uct_cuda_rc_context_retain(uct_cuda_rc_context_t *context)
{
    ucs_status_t status;
    CUcontext primary;

    status = uct_cuda_rc_primary_retain(context->super.device, &primary);
    if (status != UCS_OK) {
        return (status == UCS_ERR_NO_DEVICE) ? UCS_OK : status;
    }

    context->is_retained = (primary == context->super.handle);
    if (!context->is_retained) {
        UCX_CUDA_CLEANUP(cuDevicePrimaryCtxRelease, context->super.device);
    }

    return UCS_OK;
}

static void uct_cuda_rc_context_destroy(uct_cuda_rc_context_t *context)
{
    ucx_cuda_scope_t scope;
    const int is_entered = uct_cuda_rc_context_enter(context, &scope) == UCS_OK;

    uct_cuda_rc_pinned_cleanup(&context->pinned, is_entered);

    if (is_entered) {
        if (context->idle_event != NULL) {
            UCX_CUDA_CLEANUP(cuEventDestroy, context->idle_event);
        }
        ucx_cuda_leave(&scope);
    }

    if (context->is_retained) {
        UCX_CUDA_CLEANUP(cuDevicePrimaryCtxRelease, context->super.device);
    }

    free(context);
}

typedef struct {
    ucx_cuda_context_t super;
    ucx_cuda_copy_kernel_t kernel;
} uct_cuda_rc_kernels_t;

static ucs_status_t uct_cuda_rc_kernels_init(ucx_cuda_context_t *entry)
{
    return ucx_cuda_copy_kernel_load(&((uct_cuda_rc_kernels_t *)entry)->kernel);
}

/* Never cleaned up, as the driver leaks 4 KB at each load */
static ucx_cuda_context_cache_t uct_cuda_rc_kernels = {
        sizeof(uct_cuda_rc_kernels_t), uct_cuda_rc_kernels_init,
        PTHREAD_MUTEX_INITIALIZER, NULL};

static ucs_status_t uct_cuda_rc_context_init(ucx_cuda_context_t *entry)
{
    uct_cuda_rc_context_t *context = ucs_derived_of(entry,
                                                    uct_cuda_rc_context_t);
    uct_cuda_rc_kernels_t *kernels;
    ucs_status_t status;

    uct_cuda_rc_pinned_init(&context->pinned);
    context->queues_lock   = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    context->queue_is_free = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    ucs_list_head_init(&context->queues);

    status = uct_cuda_rc_gpu_id(context->super.device, &context->gpu_id);
    status = (status == UCS_OK) ? uct_cuda_rc_context_retain(context) : status;
    if (status != UCS_OK) {
        return status;
    }

    if (ucx_cuda_context_cache_get(&uct_cuda_rc_kernels, entry->handle,
                                   entry->id, (void **)&kernels) == UCS_OK) {
        context->kernel     = kernels->kernel;
        context->has_kernel = (uct_cuda_rc_counter_page_add(&context->pinned) ==
                               UCS_OK);
    }
    if (!context->has_kernel) {
        uct_cuda_rc_slow_path_report_failure(UCT_CUDA_RC_FAILED_KERNEL);
    }

    return UCS_OK;
}

static ucx_cuda_context_cache_t uct_cuda_rc_contexts = {
        sizeof(uct_cuda_rc_context_t), uct_cuda_rc_context_init,
        PTHREAD_MUTEX_INITIALIZER, NULL};

ucs_status_t uct_cuda_rc_context_get(CUcontext handle,
                                     uct_cuda_rc_context_t **context_p)
{
    unsigned long long id;
    ucs_status_t status;

    status = UCX_CUDA_CALL(cuCtxGetId, handle, &id);
    if (status != UCS_OK) {
        return status;
    }

    return ucx_cuda_context_cache_get(&uct_cuda_rc_contexts, handle, id,
                                      (void **)context_p);
}

ucs_status_t uct_cuda_rc_context_get_current(uct_cuda_rc_context_t **context_p)
{
    unsigned long long id;
    ucs_status_t status;
    CUcontext handle;

    status = ucx_cuda_context_current(&handle, &id);
    if (status != UCS_OK) {
        return status;
    }

    return ucx_cuda_context_cache_get(&uct_cuda_rc_contexts, handle, id,
                                      (void **)context_p);
}

ucs_status_t uct_cuda_rc_context_get_primary(CUdevice device,
                                             uct_cuda_rc_context_t **context_p)
{
    ucs_status_t status;
    CUcontext handle;

    status = uct_cuda_rc_primary_retain(device, &handle);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_cuda_rc_context_get(handle, context_p);
    UCX_CUDA_CLEANUP(cuDevicePrimaryCtxRelease, device);
    return status;
}

ucs_status_t uct_cuda_rc_context_get_for(const ucx_cuda_pointer_t *pointer,
                                         uct_cuda_rc_context_t **context_p)
{
    ucs_status_t status;

    if (pointer->context != NULL) {
        return uct_cuda_rc_context_get(pointer->context, context_p);
    }

    /* Pool and VMM memory belongs to a device, so any context there will do */
    status = uct_cuda_rc_context_get_current(context_p);
    if ((status == UCS_OK) && ((*context_p)->super.device == pointer->device)) {
        return UCS_OK;
    }

    status = uct_cuda_rc_context_get_primary(pointer->device, context_p);
    if (status == UCS_ERR_NO_DEVICE) {
        ucs_error("no CUDA context on device %d to copy buffer 0x%llx with",
                  pointer->device, pointer->base);
    }

    return status;
}

int uct_cuda_rc_context_exists(void)
{
    const uct_cuda_rc_context_t *context = uct_cuda_rc_contexts.first;

    while ((context != NULL) && !uct_cuda_rc_context_is_alive(context)) {
        context = context->super.next;
    }

    return context != NULL;
}

uct_cuda_rc_context_t *uct_cuda_rc_context_first(void)
{
    return uct_cuda_rc_contexts.first;
}

void uct_cuda_rc_context_give_peer_up(uct_cuda_rc_context_t *context,
                                      uint64_t gpu_id)
{
    for (size_t i = 0; i < UCT_CUDA_RC_MAX_GPUS; ++i) {
        uint_fast64_t entry = 0;

        if (atomic_compare_exchange_strong(&context->lacked_peers[i], &entry,
                                           gpu_id)) {
            return;
        }
    }
}

int uct_cuda_rc_context_lacks_peer(const uct_cuda_rc_context_t *context,
                                   uint64_t gpu_id)
{
    for (size_t i = 0;
         (i < UCT_CUDA_RC_MAX_GPUS) && (context->lacked_peers[i] != 0); ++i) {
        if (context->lacked_peers[i] == gpu_id) {
            return 1;
        }
    }

    return 0;
}

void uct_cuda_rc_context_add_queue(uct_cuda_rc_context_t *context,
                                   uct_cuda_rc_queue_t *queue)
{
    pthread_mutex_lock(&context->queues_lock);
    ucs_list_add_tail(&context->queues, &queue->link);
    pthread_mutex_unlock(&context->queues_lock);
}

void uct_cuda_rc_context_remove_queue(uct_cuda_rc_context_t *context,
                                      uct_cuda_rc_queue_t *queue)
{
    pthread_mutex_lock(&context->queues_lock);
    while (queue->num_waiters > 0) {
        pthread_cond_wait(&context->queue_is_free, &context->queues_lock);
    }
    ucs_list_del(&queue->link);
    pthread_mutex_unlock(&context->queues_lock);
}

void uct_cuda_rc_context_await_copies(void)
{
    uct_cuda_rc_queue_t *queue;
    ucx_cuda_scope_t scope;

    for (uct_cuda_rc_context_t *context = uct_cuda_rc_contexts.first;
         context != NULL; context       = context->super.next) {
        if (uct_cuda_rc_context_enter(context, &scope) != UCS_OK) {
            continue;
        }

        pthread_mutex_lock(&context->queues_lock);
        ucs_list_for_each (queue, &context->queues, link) {
            ++queue->num_waiters;
            pthread_mutex_unlock(&context->queues_lock);
            UCX_CUDA_CLEANUP(cuStreamSynchronize, queue->handle);
            pthread_mutex_lock(&context->queues_lock);
            --queue->num_waiters;
            pthread_cond_broadcast(&context->queue_is_free);
        }
        pthread_mutex_unlock(&context->queues_lock);
        ucx_cuda_leave(&scope);
    }
}

void uct_cuda_rc_context_cleanup_all(void)
{
    while (uct_cuda_rc_contexts.first != NULL) {
        uct_cuda_rc_context_t *context = uct_cuda_rc_contexts.first;

        uct_cuda_rc_contexts.first = context->super.next;
        uct_cuda_rc_context_destroy(context);
    }
}
