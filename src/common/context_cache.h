/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_CONTEXT_CACHE_H_
#define UCX_CUDA_CONTEXT_CACHE_H_

/* A library's resources in each of the program's CUDA contexts, mainly its
 * kernels. Loading or unloading a kernel waits for the GPU, so entries are
 * kept. */

#include "cuda_call.h"
#include "locks.h"

/* First member of a library's per-context struct. Constant once listed. */
typedef struct ucx_cuda_context {
    CUcontext handle;
    unsigned long long id; /* Unlike the handle, never reused */
    CUdevice device;
    void *next;
} ucx_cuda_context_t;

typedef struct {
    size_t entry_size;

    /* Fills in a zeroed entry, whose context is current. On failure it must
     * undo its own work. */
    ucs_status_t (*init)(ucx_cuda_context_t *entry);

    pthread_mutex_t lock; /* Guards additions. Readers take no lock. */
    void *_Atomic first;
} ucx_cuda_context_cache_t;

/* Finds the context's entry, or creates it at first use */
ucs_status_t ucx_cuda_context_cache_get(ucx_cuda_context_cache_t *cache,
                                        CUcontext handle, unsigned long long id,
                                        void **entry_p);

/* UCS_ERR_NO_DEVICE if the calling thread has no usable context */
ucs_status_t ucx_cuda_context_current(CUcontext *handle_p,
                                      unsigned long long *id_p);

/* Loads the named kernels into the current context, in full: a lazy load at the
 * first launch would wait for all of that context's work */
ucs_status_t ucx_cuda_kernels_load(const void *image, const char *const *names,
                                   unsigned count, CUmodule *module_p,
                                   CUfunction *functions);

static inline ucs_status_t
ucx_cuda_context_enter(const ucx_cuda_context_t *context,
                       ucx_cuda_scope_t *scope)
{
    return ucx_cuda_enter_if_alive(context->handle, context->id, scope);
}

#endif
