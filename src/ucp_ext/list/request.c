/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "request.h"
#include "access.h"
#include "error.h"
#include "format.h"
#include "manifest.h"
#include "operation.h"

#include <common/cuda_call.h>
#include <ucp_ext/base/check.h>
#include <ucs/sys/math.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

static ucs_status_t
ucp_ext_list_request_prepare(ucp_ext_list_request_t *request,
                             const ucp_ext_list_post_t *post,
                             const ucp_ext_list_layout_t *layout)
{
    ucs_status_t status;

    /* First, as this refuses a stream that is being captured */
    for (size_t i = 0; i < post->num_streams; ++i) {
        status = ucp_ext_waiter_add_stream(request->worker->waiter,
                                           post->streams[i],
                                           ucp_ext_list_note_stream, request);
        if (status == UCS_INPROGRESS) {
            ++request->num_operations;
        } else if (status != UCS_OK) {
            return status;
        }
    }

    return request->is_send ?
                   ucp_ext_list_manifest_pack(request, layout, post->header,
                                              post->header_length) :
                   UCS_OK;
}

static ucs_status_t ucp_ext_list_request_init(ucp_ext_list_request_t *request,
                                              const ucp_ext_list_post_t *post)
{
    ucp_ext_list_worker_t *worker = request->worker;
    ucp_ext_list_layout_t layout;
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    status = ucp_ext_list_arrays_init(request, post->arrays, &layout);
    if (status != UCS_OK) {
        goto out;
    }

    if (request->cuda_context == NULL) {
        status = ucp_ext_list_request_prepare(request, post, &layout);
    } else if (!worker->knows_cuda) {
        status = ucp_ext_fail(UCS_ERR_UNSUPPORTED,
                              "this UCX cannot move GPU memory: it was built "
                              "without CUDA, or UCX_TLS leaves out cuda_copy");
    } else if ((status = ucx_cuda_enter(request->cuda_context, &scope)) ==
               UCS_OK) {
        worker->cuda_context = request->cuda_context;
        status = ucp_ext_list_request_prepare(request, post, &layout);
        ucx_cuda_leave(&scope);
    }

out:
    ucp_ext_list_layout_cleanup(&layout);
    return status;
}

ucs_status_t ucp_ext_list_request_create(ucp_ext_list_peer_t *peer,
                                         const ucp_ext_list_post_t *post,
                                         ucp_ext_list_request_t **request_p)
{
    ucp_ext_list_request_t *request;
    ucs_status_t status;
    khiter_t slot;
    size_t formats_room, room;
    int result;

    if (post->count > UCP_EXT_LIST_MAX_ARRAYS) {
        return ucp_ext_fail(UCS_ERR_INVALID_PARAM,
                            "a list takes up to %u arrays",
                            UCP_EXT_LIST_MAX_ARRAYS);
    }

    if (post->header_length > UCP_EXT_LIST_MAX_HEADER) {
        return ucp_ext_fail(UCS_ERR_INVALID_PARAM,
                            "a header takes up to %u bytes",
                            UCP_EXT_LIST_MAX_HEADER);
    }

    formats_room = ucp_ext_list_formats_room(post->arrays, post->count);
    room = formats_room + ucp_ext_list_names_room(post->arrays, post->count);
    if (room > UINT32_MAX) {
        return ucp_ext_fail(
                UCS_ERR_INVALID_PARAM,
                "a list's dtypes, shapes and names take over 4 GiB");
    }

    request = calloc(1, sizeof(*request) +
                                (post->count * sizeof(*request->arrays)) +
                                room);
    if (request == NULL) {
        return ucp_ext_list_no_memory();
    }

    request->refcount  = 1;
    request->worker    = peer->worker;
    request->peer      = peer;
    request->is_send   = post->is_send;
    request->is_probe  = post->is_probe;
    request->notify_fd = -1;
    request->id        = ++peer->worker->last_id;
    request->tag       = post->tag;
    request->count     = post->count;
    request->formats   = (char *)&request->arrays[post->count];
    request->names     = request->formats + formats_room;
    request->posted_at = ucx_cuda_now();

    slot = kh_put(ucp_ext_list_requests, &peer->requests, request->id, &result);
    if (result == UCS_KH_PUT_FAILED) {
        free(request);
        return ucp_ext_list_no_memory();
    }
    kh_value(&peer->requests, slot) = request;
    ++peer->worker->num_requests;
    ++peer->worker->refcount;

    status = ucp_ext_list_request_init(request, post);
    if (status != UCS_OK) {
        /* It may have to outlast a stream's wait, but the arrays need not */
        ucp_ext_list_manifest_unmap(request);
        ucp_ext_list_request_end(request, status, "");
        return status;
    }

    ++request->refcount;
    *request_p = request;
    return UCS_OK;
}

CUcontext ucp_ext_list_request_context(const ucp_ext_list_request_t *request)
{
    return ((request->borrowed_context != NULL) &&
            ucx_cuda_context_is_alive(request->borrowed_context,
                                      request->borrowed_context_id)) ?
                   request->borrowed_context :
                   request->cuda_context;
}

static void ucp_ext_list_request_set_result(ucp_ext_list_request_t *request,
                                            ucs_status_t status,
                                            const char *text)
{
    request->ended_at = ucx_cuda_now();
    if (request->started_at == 0) {
        request->started_at = request->ended_at;
    }

    request->started_at = ucs_max(request->started_at, request->posted_at);
    request->status     = status;
    if (*text != '\0') {
        snprintf(request->reason, sizeof(request->reason), "%s", text);
    }
}

ucs_status_t ucp_ext_list_request_claim(ucp_ext_list_request_t *probe,
                                        ucp_ext_list_message_t *manifest)
{
    probe->description = ucp_ext_list_manifest_describe(
            ucp_ext_list_manifest_of(manifest));
    if (probe->description == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    probe->state    = UCP_EXT_LIST_REQUEST_CLAIMED;
    probe->manifest = manifest;
    ucp_ext_list_request_set_result(probe, UCS_OK, "");
    ucp_ext_list_request_report(probe, 0);
    return UCS_OK;
}

void ucp_ext_list_request_end(ucp_ext_list_request_t *request,
                              ucs_status_t status, const char *text)
{
    UCX_CUDA_ASSERT(request->state != UCP_EXT_LIST_REQUEST_ENDED);
    if (request->state != UCP_EXT_LIST_REQUEST_CLAIMED) {
        ucp_ext_list_request_set_result(request, status, text);
    }

    request->state = UCP_EXT_LIST_REQUEST_ENDED;
    if (status != UCS_OK) {
        ucp_ext_list_request_report(request, 0);
    }
    ucp_ext_list_note_ready(request);
}

void ucp_ext_list_request_report(ucp_ext_list_request_t *request,
                                 unsigned flags)
{
    if (atomic_fetch_or(&request->flags, UCP_EXT_LIST_REQUEST_DONE | flags) !=
        0) {
        return;
    }

    pthread_cond_broadcast(&request->worker->request_done);
    if (request->notify_fd >= 0) {
        /* It fails only if the counter is full, and is readable then */
        (void)eventfd_write(request->notify_fd, 1);
    }
}

static void ucp_ext_list_request_destroy(ucp_ext_list_request_t *request)
{
    ucp_ext_list_worker_put(request->worker);
    free(request->description);
    free(request->manifest);
    free(request);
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

    ucp_ext_list_request_report(request, UCP_EXT_LIST_REQUEST_RELEASED);
    if (--request->refcount == 0) {
        if (request->callback != NULL) {
            request->callback(request->arg);
        }
        ucp_ext_list_request_destroy(request);
    }
}

ucs_status_t ucp_ext_list_request_free(ucp_ext_list_request_h request,
                                       ucp_ext_list_release_callback_t callback,
                                       void *arg)
{
    if (request == NULL) {
        return UCS_OK;
    }

    request->callback = callback;
    request->arg      = arg;
    if (--request->refcount > 0) {
        return UCS_INPROGRESS;
    }

    ucp_ext_list_request_destroy(request);
    return UCS_OK;
}

ucs_status_t ucp_ext_list_request_check_status(ucp_ext_list_request_h request)
{
    if (!UCP_EXT_REQUIRE(request != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    if (!ucp_ext_list_request_is_done(request)) {
        return UCS_INPROGRESS;
    }
    return (request->status == UCS_OK) ?
                   UCS_OK :
                   ucp_ext_fail(request->status, "%s", request->reason);
}

static ucp_ext_list_description_t
ucp_ext_list_request_describe(const ucp_ext_list_request_t *request)
{
    const ucp_ext_list_manifest_t *manifest;

    if (request->description == NULL) {
        return (ucp_ext_list_description_t){0};
    }

    manifest = ucp_ext_list_manifest_of(request->manifest);
    return (ucp_ext_list_description_t){
            .arrays        = request->description,
            .count         = manifest->count,
            .header        = ucp_ext_list_manifest_header(manifest),
            .header_length = manifest->header_size};
}

ucs_status_t ucp_ext_list_request_query(ucp_ext_list_request_h request,
                                        ucp_ext_list_request_attr_t *attr)
{
    static const ucp_ext_list_request_t pending;
    const ucp_ext_list_request_t *result;

    if (!UCP_EXT_REQUIRE(request != NULL) || !UCP_EXT_REQUIRE(attr != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    result = ucp_ext_list_request_is_done(request) ? request : &pending;
    if (attr->field_mask & UCP_EXT_LIST_REQUEST_ATTR_FIELD_RELEASED) {
        attr->is_released = (result->flags & UCP_EXT_LIST_REQUEST_RELEASED) !=
                            0;
    }
    if (attr->field_mask & UCP_EXT_LIST_REQUEST_ATTR_FIELD_WAIT_TIME) {
        attr->wait_time = (double)(result->started_at - result->posted_at) /
                          UCX_CUDA_SEC;
    }
    if (attr->field_mask & UCP_EXT_LIST_REQUEST_ATTR_FIELD_TRANSFER_TIME) {
        attr->transfer_time = (double)(result->ended_at - result->started_at) /
                              UCX_CUDA_SEC;
    }
    if (attr->field_mask & UCP_EXT_LIST_REQUEST_ATTR_FIELD_REASON) {
        attr->reason = result->reason;
    }
    if (attr->field_mask & UCP_EXT_LIST_REQUEST_ATTR_FIELD_SEND) {
        attr->send = ucp_ext_list_request_describe(result);
    }
    return UCS_OK;
}
