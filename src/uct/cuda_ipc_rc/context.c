/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "context.h"
#include "gpu.h"

#include <ucs/sys/math.h>

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define UCT_CUDA_RC_MARKS_PER_PAGE 64

/* Streams of different threads should not share a cache line */
#define UCT_CUDA_RC_MARK_STRIDE 64

typedef struct {
    char *host; /* Ours, not the driver's, so that it outlives the context */
    CUdeviceptr scratch;
    uct_cuda_rc_mark_t marks[UCT_CUDA_RC_MARKS_PER_PAGE];
    ucs_list_link_t link;
} uct_cuda_rc_mark_page_t;

/* The list only grows while it is in use, so readers take no lock */
static uct_cuda_rc_context_t *_Atomic uct_cuda_rc_contexts;
static pthread_mutex_t uct_cuda_rc_contexts_lock = PTHREAD_MUTEX_INITIALIZER;

static ucs_status_t uct_cuda_rc_mark_page_add(uct_cuda_rc_context_t *context)
{
    const size_t size = UCT_CUDA_RC_MARKS_PER_PAGE * UCT_CUDA_RC_MARK_STRIDE;
    const size_t page_size = sysconf(_SC_PAGESIZE);
    uct_cuda_rc_mark_page_t *page;
    ucs_status_t status;
    CUdeviceptr device;

    page = calloc(1, sizeof(*page));
    if ((page == NULL) || (posix_memalign((void **)&page->host, page_size,
                                          ucs_max(size, page_size)) != 0)) {
        ucs_error("no memory for completion marks");
        status = UCS_ERR_NO_MEMORY;
        goto err_free_page;
    }

    status = UCX_CUDA_CALL(cuMemHostRegister, page->host, size,
                           CU_MEMHOSTREGISTER_DEVICEMAP);
    if (status != UCS_OK) {
        goto err_free_host;
    }

    status = UCX_CUDA_CALL(cuMemHostGetDevicePointer, &device, page->host, 0);
    if (status != UCS_OK) {
        goto err_unregister;
    }

    status = UCX_CUDA_CALL(cuMemAlloc, &page->scratch, size);
    if (status != UCS_OK) {
        goto err_unregister;
    }

    for (size_t i = 0; i < UCT_CUDA_RC_MARKS_PER_PAGE; ++i) {
        const size_t offset      = i * UCT_CUDA_RC_MARK_STRIDE;
        uct_cuda_rc_mark_t *mark = &page->marks[i];

        mark->host        = (_Atomic uint32_t *)(page->host + offset);
        mark->device      = device + offset;
        mark->blocks_done = page->scratch + offset;
        ucs_list_add_tail(&context->free_marks, &mark->link);
    }

    ucs_list_add_tail(&context->mark_pages, &page->link);
    return UCS_OK;

err_unregister:
    UCX_CUDA_CLEANUP(cuMemHostUnregister, page->host);
err_free_host:
    free(page->host);
err_free_page:
    free(page);
    return status;
}

ucs_status_t uct_cuda_rc_mark_get(uct_cuda_rc_context_t *context,
                                  uct_cuda_rc_mark_t **mark_p)
{
    ucs_status_t status = UCS_OK;

    pthread_mutex_lock(&uct_cuda_rc_contexts_lock);
    if (ucs_list_is_empty(&context->free_marks)) {
        status = uct_cuda_rc_mark_page_add(context);
    }
    if (status == UCS_OK) {
        *mark_p = ucs_list_extract_head(&context->free_marks,
                                        uct_cuda_rc_mark_t, link);
    }
    pthread_mutex_unlock(&uct_cuda_rc_contexts_lock);
    return status;
}

void uct_cuda_rc_mark_put(uct_cuda_rc_context_t *context,
                          uct_cuda_rc_mark_t *mark)
{
    pthread_mutex_lock(&uct_cuda_rc_contexts_lock);
    ucs_list_add_tail(&context->free_marks, &mark->link);
    pthread_mutex_unlock(&uct_cuda_rc_contexts_lock);
}


/* UCS_ERR_NO_DEVICE if the context is not active */
static ucs_status_t uct_cuda_rc_primary_retain(CUdevice device,
                                               CUcontext *handle_p)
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

/* A primary context is kept alive while we have something in it. Other
 * contexts have no reference count. */
static ucs_status_t uct_cuda_rc_context_retain(uct_cuda_rc_context_t *context)
{
    ucs_status_t status;
    CUcontext primary;

    status = uct_cuda_rc_primary_retain(context->device, &primary);
    if (status != UCS_OK) {
        return (status == UCS_ERR_NO_DEVICE) ? UCS_OK : status;
    }

    context->is_retained = (primary == context->handle);
    if (!context->is_retained) {
        UCX_CUDA_CLEANUP(cuDevicePrimaryCtxRelease, context->device);
    }

    return UCS_OK;
}

static void uct_cuda_rc_context_destroy(uct_cuda_rc_context_t *context)
{
    uct_cuda_rc_mark_page_t *page, *next;
    ucx_cuda_scope_t scope;
    const int is_entered = uct_cuda_rc_context_enter(context, &scope) == UCS_OK;

    ucs_list_for_each_safe (page, next, &context->mark_pages, link) {
        if (is_entered) {
            UCX_CUDA_CLEANUP(cuMemFree, page->scratch);
            UCX_CUDA_CLEANUP(cuMemHostUnregister, page->host);
        }
        free(page->host);
        free(page);
    }

    if (is_entered) {
        if (context->kernel.function != NULL) {
            ucx_cuda_copy_kernel_unload(&context->kernel);
        }
        ucx_cuda_leave(&scope);
    }

    if (context->is_retained) {
        UCX_CUDA_CLEANUP(cuDevicePrimaryCtxRelease, context->device);
    }

    free(context);
}

static ucs_status_t uct_cuda_rc_context_init(uct_cuda_rc_context_t *context)
{
    ucx_cuda_copy_kernel_t kernel;
    ucs_status_t status;

    status = UCX_CUDA_CALL(cuCtxGetDevice, &context->device);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_cuda_rc_gpu_id(context->device, &context->gpu_id);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_cuda_rc_context_retain(context);
    if (status != UCS_OK) {
        return status;
    }

    status = ucx_cuda_copy_kernel_load(&kernel);
    if (status != UCS_OK) {
        return status;
    }

    context->kernel = kernel;
    return uct_cuda_rc_mark_page_add(context);
}

static ucs_status_t uct_cuda_rc_context_create(CUcontext handle,
                                               unsigned long long id)
{
    uct_cuda_rc_context_t *context;
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    context = calloc(1, sizeof(*context));
    if (context == NULL) {
        ucs_error("no memory for a CUDA context's resources");
        return UCS_ERR_NO_MEMORY;
    }

    context->handle = handle;
    context->id     = id;
    ucs_list_head_init(&context->mark_pages);
    ucs_list_head_init(&context->free_marks);

    status = ucx_cuda_enter(handle, &scope);
    if (status == UCS_OK) {
        status = uct_cuda_rc_context_init(context);
        ucx_cuda_leave(&scope);
    }

    if (status != UCS_OK) {
        uct_cuda_rc_context_destroy(context);
        return status;
    }

    context->next        = uct_cuda_rc_contexts;
    uct_cuda_rc_contexts = context;
    return UCS_OK;
}

static uct_cuda_rc_context_t *uct_cuda_rc_context_find(unsigned long long id)
{
    uct_cuda_rc_context_t *context = uct_cuda_rc_contexts;

    while ((context != NULL) && (context->id != id)) {
        context = context->next;
    }

    return context;
}

static ucs_status_t
uct_cuda_rc_context_get_by_id(CUcontext handle, unsigned long long id,
                              uct_cuda_rc_context_t **context_p)
{
    ucs_status_t status = UCS_OK;

    *context_p = uct_cuda_rc_context_find(id);
    if (ucs_likely(*context_p != NULL)) {
        return UCS_OK;
    }

    pthread_mutex_lock(&uct_cuda_rc_contexts_lock);
    if (uct_cuda_rc_context_find(id) == NULL) {
        status = uct_cuda_rc_context_create(handle, id);
    }
    pthread_mutex_unlock(&uct_cuda_rc_contexts_lock);

    *context_p = uct_cuda_rc_context_find(id);
    return status;
}

ucs_status_t uct_cuda_rc_context_get(CUcontext handle,
                                     uct_cuda_rc_context_t **context_p)
{
    unsigned long long id;
    ucs_status_t status;

    status = UCX_CUDA_CALL(cuCtxGetId, handle, &id);
    if (status != UCS_OK) {
        return status;
    }

    return uct_cuda_rc_context_get_by_id(handle, id, context_p);
}

ucs_status_t uct_cuda_rc_context_get_current(uct_cuda_rc_context_t **context_p)
{
    unsigned long long id;
    ucs_status_t status;
    CUcontext handle;

    status = UCX_CUDA_CALL(cuCtxGetCurrent, &handle);
    if (status != UCS_OK) {
        return status;
    }

    /* A context stays current after it is destroyed */
    if ((handle == NULL) || (UCX_CUDA_CALL_LOG(UCS_LOG_LEVEL_DEBUG, cuCtxGetId,
                                               handle, &id) != UCS_OK)) {
        return UCS_ERR_NO_DEVICE;
    }

    return uct_cuda_rc_context_get_by_id(handle, id, context_p);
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

uct_cuda_rc_context_t *uct_cuda_rc_context_first(void)
{
    return uct_cuda_rc_contexts;
}

void uct_cuda_rc_context_cleanup_all(void)
{
    while (uct_cuda_rc_contexts != NULL) {
        uct_cuda_rc_context_t *context = uct_cuda_rc_contexts;

        uct_cuda_rc_contexts = context->next;
        uct_cuda_rc_context_destroy(context);
    }
}
