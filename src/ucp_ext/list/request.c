/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "request.h"
#include "error.h"
#include "manifest.h"
#include "operation.h"

#include <common/cuda_call.h>
#include <ucs/sys/math.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

static ucp_ext_list_result_t *_Atomic ucp_ext_list_dropped;

static void ucp_ext_list_request_stream_done(void *arg, ucs_status_t status)
{
    ucp_ext_list_request_t *request = arg;

    if (status != UCS_OK) {
        request->stream_status = status;
    }
    ucp_ext_list_note_completion(request);
}

static ucs_status_t
ucp_ext_list_request_prepare(ucp_ext_list_request_t *request,
                             const ucp_ext_list_post_params_t *params,
                             const ucp_ext_list_layout_t *layout)
{
    ucs_status_t status;

    /* First, as this refuses a stream that is being captured */
    for (uint64_t i = 0; i < params->num_streams; ++i) {
        status = ucp_ext_waiter_add_stream(
                request->peer->worker->waiter, params->streams[i],
                ucp_ext_list_request_stream_done, request);
        if (status == UCS_INPROGRESS) {
            ++request->num_operations;
        } else if (status != UCS_OK) {
            return status;
        }
    }

    return request->is_send ? ucp_ext_list_manifest_pack(request, layout) :
                              UCS_OK;
}

static ucs_status_t
ucp_ext_list_request_init(ucp_ext_list_request_t *request,
                          const ucp_ext_list_post_params_t *params)
{
    ucp_ext_list_worker_t *worker = request->peer->worker;
    ucp_ext_list_layout_t layout;
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    status = ucp_ext_list_arrays_init(request, params, &layout);
    if (status != UCS_OK) {
        goto out;
    }

    if (request->cuda_context == NULL) {
        status = ucp_ext_list_request_prepare(request, params, &layout);
    } else if (!worker->knows_cuda) {
        ucs_error("this UCX cannot move GPU memory: it was built without CUDA, "
                  "or UCX_TLS leaves out cuda_copy");
        status = UCS_ERR_UNSUPPORTED;
    } else if ((status = ucx_cuda_enter(request->cuda_context, &scope)) ==
               UCS_OK) {
        worker->cuda_context = request->cuda_context;
        status = ucp_ext_list_request_prepare(request, params, &layout);
        ucx_cuda_leave(&scope);
    }

out:
    ucp_ext_list_layout_cleanup(&layout);
    return status;
}

ucs_status_t
ucp_ext_list_request_create(ucp_ext_list_peer_t *peer,
                            const ucp_ext_list_post_params_t *params,
                            ucp_ext_list_request_t **request_p)
{
    ucp_ext_list_request_t *request;
    ucs_status_t status;
    khiter_t slot;
    int result;

    if (params->count > UCP_EXT_LIST_MAX_ARRAYS) {
        ucs_error("a list takes up to %u arrays", UCP_EXT_LIST_MAX_ARRAYS);
        return UCS_ERR_INVALID_PARAM;
    }

    if (params->type_text_size > UINT32_MAX) {
        ucs_error("the names of a list's dtypes and shapes take over 4 GiB");
        return UCS_ERR_INVALID_PARAM;
    }

    request = calloc(1, sizeof(*request) +
                                (params->count * sizeof(*request->arrays)) +
                                params->type_text_size);
    if (request == NULL) {
        return ucp_ext_list_no_memory();
    }

    request->peer      = peer;
    request->is_send   = params->is_send;
    request->notify_fd = -1;
    request->id        = ++peer->worker->last_id;
    request->tag       = params->tag;
    request->count     = params->count;
    request->posted_at = ucx_cuda_now();

    request->type_text_size = params->type_text_size;
    request->type_text      = memcpy(&request->arrays[request->count],
                                     params->type_text, params->type_text_size);

    slot = kh_put(ucp_ext_list_requests, &peer->requests, request->id, &result);
    if (result == UCS_KH_PUT_FAILED) {
        free(request);
        return ucp_ext_list_no_memory();
    }
    kh_value(&peer->requests, slot) = request;
    ++peer->worker->num_requests;

    status = ucp_ext_list_request_init(request, params);
    if (status != UCS_OK) {
        ucp_ext_list_request_end(request, status, ucp_ext_list_last_error());
    }

    *request_p = request;
    return UCS_OK;
}

void ucp_ext_list_request_end(ucp_ext_list_request_t *request,
                              ucs_status_t status, const char *text)
{
    ucp_ext_list_result_t *result = &request->result;
    const uint64_t now            = ucx_cuda_now();

    UCX_CUDA_ASSERT(request->state != UCP_EXT_LIST_REQUEST_ENDED);
    if (request->started_at == 0) {
        request->started_at = now;
    }

    request->state        = UCP_EXT_LIST_REQUEST_ENDED;
    request->started_at   = ucs_max(request->started_at, request->posted_at);
    result->waiting_time  = request->started_at - request->posted_at;
    result->transfer_time = now - request->started_at;
    result->status        = status;
    snprintf(result->text, sizeof(result->text), "%s", text);

    if (status != UCS_OK) {
        ucp_ext_list_request_report(request);
    }
    ucp_ext_list_note_ready(request);
}

void ucp_ext_list_request_report(ucp_ext_list_request_t *request)
{
    if (atomic_exchange(&request->result.is_done, 1)) {
        return;
    }

    pthread_cond_broadcast(&request->peer->worker->request_done);
    if (request->notify_fd >= 0) {
        /* It fails only if the counter is full, and is readable then */
        (void)eventfd_write(request->notify_fd, 1);
    }
}

/* A drop and a release each set is_released, and the second lists the request
 */
static void ucp_ext_list_request_give_up(ucp_ext_list_result_t *result)
{
    if (atomic_exchange(&result->is_released, 1)) {
        result->next = ucp_ext_list_dropped;
        while (!atomic_compare_exchange_weak(&ucp_ext_list_dropped,
                                             &result->next, result)) {
        }
    }
}

void ucp_ext_list_request_drop(ucp_ext_list_request_t *request)
{
    ucp_ext_list_request_give_up(&request->result);
}

ucp_ext_list_result_t *ucp_ext_list_take_dropped(void)
{
    return atomic_exchange(&ucp_ext_list_dropped, NULL);
}

void ucp_ext_list_request_release(ucp_ext_list_request_t *request)
{
    ucp_ext_list_peer_t *peer = request->peer;

    UCX_CUDA_ASSERT((request->num_operations == 0) && !request->is_ready);
    ucp_ext_list_manifest_release(request);
    kh_del(ucp_ext_list_requests, &peer->requests,
           kh_get(ucp_ext_list_requests, &peer->requests, request->id));
    if (--peer->worker->num_requests == 0) {
        peer->worker->cuda_context = NULL;
    }

    ucp_ext_list_request_report(request);
    ucp_ext_list_request_give_up(&request->result);
}

void ucp_ext_list_request_free(ucp_ext_list_request_t *request)
{
    free(request);
}
