/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "callback.h"

#include <common/parking.h>
#include <ucp_ext/base/ucx.h>

#include <stdlib.h>

struct ucp_ext_callback {
    ucp_ext_wakeup_t *wakeup;
    atomic_int is_pending;
    atomic_uint refs; /* One for the wait queue, one for the CUDA callback */
};

ucs_status_t ucp_ext_wakeup_create(ucp_worker_h worker,
                                   ucp_ext_wakeup_t **wakeup_p)
{
    ucp_ext_wakeup_t *wakeup = malloc(sizeof(*wakeup));

    if (wakeup == NULL) {
        ucs_error("no memory for a waiter");
        return UCS_ERR_NO_MEMORY;
    }

    *wakeup = (ucp_ext_wakeup_t){.lock     = PTHREAD_MUTEX_INITIALIZER,
                                 .worker   = worker,
                                 .event.fd = -1,
                                 .refs     = 1};
    if ((worker == NULL) && (ucx_cuda_eventfd_open(&wakeup->event) != UCS_OK)) {
        free(wakeup);
        return UCS_ERR_IO_ERROR;
    }

    *wakeup_p = wakeup;
    return UCS_OK;
}

void ucp_ext_wakeup_signal(ucp_ext_wakeup_t *wakeup)
{
    pthread_mutex_lock(&wakeup->lock);
    ++wakeup->num_signals;
    if (wakeup->worker != NULL) {
        /* ucp_worker_signal() takes no lock, and logs its own failure */
        (void)ucp_ext_ucx.ucp_worker_signal(wakeup->worker);
    } else if (wakeup->event.fd >= 0) {
        ucx_cuda_eventfd_signal(&wakeup->event);
    }
    pthread_mutex_unlock(&wakeup->lock);
}

static void ucp_ext_wakeup_release(ucp_ext_wakeup_t *wakeup)
{
    if (--wakeup->refs == 0) {
        free(wakeup);
    }
}

void ucp_ext_wakeup_close(ucp_ext_wakeup_t *wakeup)
{
    pthread_mutex_lock(&wakeup->lock);
    if (wakeup->event.fd >= 0) {
        ucx_cuda_eventfd_close(&wakeup->event);
    }
    wakeup->worker = NULL;
    pthread_mutex_unlock(&wakeup->lock);
    ucp_ext_wakeup_release(wakeup);
}

int ucp_ext_callback_is_pending(const ucp_ext_callback_t *callback)
{
    return (callback != NULL) && callback->is_pending;
}

void ucp_ext_callback_release(ucp_ext_callback_t *callback)
{
    if ((callback != NULL) && (--callback->refs == 0)) {
        ucp_ext_wakeup_release(callback->wakeup);
        free(callback);
    }
}

/* Unlike a host function, a stream callback also runs after a CUDA error */
static void CUDA_CB ucp_ext_callback_run(CUstream helper, CUresult result,
                                         void *arg)
{
    ucp_ext_callback_t *callback = arg;

    ucx_cuda_parking_leave();
    callback->is_pending = 0;
    ucp_ext_wakeup_signal(callback->wakeup);
    ucp_ext_callback_release(callback);
}

/* Uses a helper stream: on the program's own, the callback would delay work */
static ucs_status_t ucp_ext_callback_enqueue(ucp_ext_callback_t *callback,
                                             const ucp_ext_wait_t *wait)
{
    ucx_cuda_scope_t scope;
    ucs_status_t status;
    CUstream helper;

    status = ucp_ext_context_enter(wait->context, &scope);
    if (status != UCS_OK) {
        return status;
    }

    status = UCX_CUDA_TRY(cuStreamCreate, &helper, CU_STREAM_NON_BLOCKING);
    if (status != UCS_OK) {
        goto out_leave;
    }

    status = UCX_CUDA_TRY(cuStreamWaitEvent, helper, wait->event, 0);
    if (status == UCS_OK) {
        status = UCX_CUDA_TRY(cuStreamAddCallback, helper, ucp_ext_callback_run,
                              callback, 0);
    }

    /* The driver keeps the stream until its work is done */
    UCX_CUDA_CLEANUP(cuStreamDestroy, helper);
out_leave:
    ucx_cuda_leave(&scope);
    return status;
}

ucs_status_t ucp_ext_callback_set(ucp_ext_wakeup_t *wakeup,
                                  const ucp_ext_wait_t *wait,
                                  ucp_ext_callback_t **callback_p)
{
    ucs_status_t status = UCS_ERR_NO_RESOURCE;
    ucp_ext_callback_t *callback;

    if (!ucx_cuda_parking_enter()) {
        return status;
    }

    callback = malloc(sizeof(*callback));
    if (callback == NULL) {
        goto err_uncount;
    }

    *callback = (ucp_ext_callback_t){
            .wakeup = wakeup, .is_pending = 1, .refs = 2};
    ++wakeup->refs;
    status = ucp_ext_callback_enqueue(callback, wait);
    if (status != UCS_OK) {
        goto err_free;
    }

    *callback_p = callback;
    return UCS_OK;

err_free:
    --wakeup->refs;
    free(callback);
err_uncount:
    ucx_cuda_parking_leave();
    return status;
}
