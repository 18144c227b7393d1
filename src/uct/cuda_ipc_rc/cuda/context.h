/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_CONTEXT_H_
#define UCT_CUDA_RC_CONTEXT_H_

#include "pinned.h"

#include <common/context_cache.h>
#include <common/copy_batch.h>
#include <common/pointer.h>

#define UCT_CUDA_RC_MAX_GPUS 64

/* What all workers share in one of the program's CUDA contexts. Freeing any of
 * it waits for the GPU, so it stays until the last memory domain closes. The
 * fields are constant after creation, unless they say otherwise. */
typedef struct uct_cuda_rc_context {
    ucx_cuda_context_t super;
    uint64_t gpu_id;
    int is_retained;
    int has_kernel; /* Else every copy is a memcpy */
    ucx_cuda_copy_kernel_t kernel;
    uct_cuda_rc_pinned_t pinned; /* Has its own lock */
    /* Ids of the GPUs to which peer access was refused, followed by zeros */
    atomic_uint_fast64_t lacked_peers[UCT_CUDA_RC_MAX_GPUS];
    pthread_mutex_t queues_lock; /* Guards `queues` and their num_waiters */
    pthread_cond_t queue_is_free;
    ucs_list_link_t queues;
    CUevent idle_event; /* Of idle.c, which creates it at need */
} uct_cuda_rc_context_t;

/* A CUDA stream that runs copies, as listed in its context */
typedef struct {
    CUstream handle;
    unsigned num_waiters; /* Threads that synchronize it; they delay removal */
    ucs_list_link_t link;
} uct_cuda_rc_queue_t;

/* UCS_ERR_NO_DEVICE if the context is not active */
ucs_status_t uct_cuda_rc_primary_retain(CUdevice device, CUcontext *handle_p);

/* Sets the context up at its first use */
ucs_status_t uct_cuda_rc_context_get(CUcontext handle,
                                     uct_cuda_rc_context_t **context_p);

/* UCS_ERR_NO_DEVICE if the calling thread has no usable context */
ucs_status_t uct_cuda_rc_context_get_current(uct_cuda_rc_context_t **context_p);

/* UCS_ERR_NO_DEVICE if the program does not use this primary context:
 * activating it would cost hundreds of megabytes of GPU memory */
ucs_status_t uct_cuda_rc_context_get_primary(CUdevice device,
                                             uct_cuda_rc_context_t **context_p);

/* Picks the context in which to copy this device memory */
ucs_status_t uct_cuda_rc_context_get_for(const ucx_cuda_pointer_t *pointer,
                                         uct_cuda_rc_context_t **context_p);

/* Whether any context that the transport has set up is still alive */
int uct_cuda_rc_context_exists(void);

/* Head of the list of all contexts that were set up, including dead ones */
uct_cuda_rc_context_t *uct_cuda_rc_context_first(void);

void uct_cuda_rc_context_cleanup_all(void);

/* Remembers a GPU to which CUDA has refused this context peer access */
void uct_cuda_rc_context_give_peer_up(uct_cuda_rc_context_t *context,
                                      uint64_t gpu_id);

int uct_cuda_rc_context_lacks_peer(const uct_cuda_rc_context_t *context,
                                   uint64_t gpu_id);

void uct_cuda_rc_context_add_queue(uct_cuda_rc_context_t *context,
                                   uct_cuda_rc_queue_t *queue);

void uct_cuda_rc_context_remove_queue(uct_cuda_rc_context_t *context,
                                      uct_cuda_rc_queue_t *queue);

/* Blocks until the copies that any worker has enqueued so far have completed.
 * Synchronizing a context instead would break a graph capture in it. */
void uct_cuda_rc_context_await_copies(void);

static inline int
uct_cuda_rc_context_is_alive(const uct_cuda_rc_context_t *context)
{
    return ucx_cuda_context_is_alive(context->super.handle, context->super.id);
}

static inline ucs_status_t
uct_cuda_rc_context_enter(const uct_cuda_rc_context_t *context,
                          ucx_cuda_scope_t *scope)
{
    return ucx_cuda_context_enter(&context->super, scope);
}

#endif
