/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The public calls on requests */

#include "arguments.h"
#include "direct.h"
#include "ending.h"
#include "progress.h"
#include "registry.h"
#include "thread.h"

#include <common/clock.h>
#include <ucp_ext/base/check.h>
#include <ucp_ext/base/log.h>

#include <inttypes.h>
#include <stdlib.h>

#define UCP_EXT_COLL_PARAM_FIELDS \
    (UCP_EXT_COLL_PARAM_FIELD_STREAM | UCP_EXT_COLL_PARAM_FIELD_CONTEXT | \
     UCP_EXT_COLL_PARAM_FIELD_TIMEOUT | UCP_EXT_COLL_PARAM_FIELD_FLAGS)

#define UCP_EXT_COLL_FLAGS \
    (UCP_EXT_COLL_FLAG_HOST_ONLY | UCP_EXT_COLL_FLAG_PREMUL)

/* In the request's context */
static ucs_status_t ucp_ext_coll_request_mark(ucp_ext_coll_request_t *request,
                                              CUstream stream)
{
    CUstreamCaptureStatus capture;
    ucs_status_t status;

    if ((status = UCX_CUDA_CALL(cuStreamIsCapturing, stream, &capture)) !=
        UCS_OK) {
        return status;
    }
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE) {
        return ucp_ext_fail(UCS_ERR_UNSUPPORTED,
                            "a CUDA graph cannot capture %s",
                            request->plan.name);
    }

    if (((status = ucp_ext_coll_gpu_get(&request->gpu)) != UCS_OK) ||
        ((status = ucp_ext_coll_arguments_locate(request)) != UCS_OK) ||
        ((status = ucp_ext_coll_event_get(request->gpu, &request->event)) !=
         UCS_OK)) {
        return status;
    }
    return UCX_CUDA_CALL(cuEventRecord, request->event, stream);
}

static ucs_status_t
ucp_ext_coll_request_follow(ucp_ext_coll_request_t *request,
                            const ucp_ext_coll_params_t *params)
{
    CUcontext context = NULL;
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    if (!(params->field_mask & UCP_EXT_COLL_PARAM_FIELD_STREAM)) {
        request->is_ready = 1;
        return (request->header->flags & UCP_EXT_COLL_RECORD_HAS_GPU) ?
                       ucp_ext_fail(UCS_ERR_INVALID_PARAM,
                                    "GPU arrays need a stream") :
                       UCS_OK;
    }

    if (params->field_mask & UCP_EXT_COLL_PARAM_FIELD_CONTEXT) {
        context = params->context;
    } else {
        (void)cuCtxGetCurrent(&context);
    }
    if (context == NULL) {
        return ucp_ext_fail(UCS_ERR_INVALID_PARAM,
                            "a stream needs a CUDA context");
    }

    status = ucx_cuda_enter(context, &scope);
    if (status == UCS_OK) {
        status = ucp_ext_coll_request_mark(request, params->stream);
        ucx_cuda_leave(&scope);
    }
    return status;
}

static void ucp_ext_coll_request_name(ucp_ext_coll_request_t *request)
{
    ucp_ext_coll_group_t *group    = request->group;
    ucp_ext_coll_text_t text       = UCP_EXT_COLL_TEXT(request->call);
    const ucp_ext_coll_step_t step = ucp_ext_coll_plan_between(
            &request->plan, 0, group->rank, group->rank);
    const unsigned slot = ucp_ext_coll_step_slot(&step, group->rank);

    ucp_ext_coll_call_describe(&group->records, request->header, &step,
                               (request->header->num_items > 0) ?
                                       &request->slots[slot].form :
                                       NULL,
                               &text);
    ucp_ext_coll_say(&text, ", number %" PRIu64 " in group %s",
                     ++group->num_calls, group->name);
}

static ucs_status_t ucp_ext_coll_request_queue(ucp_ext_coll_request_t *request)
{
    ucp_ext_coll_group_t *group = request->group;
    ucs_status_t status;

    pthread_mutex_lock(&group->lock);
    status = ucp_ext_coll_group_status(group);
    if (status == UCS_OK) {
        request->status   = UCS_INPROGRESS;
        request->refcount = 2;
        ucp_ext_coll_request_name(request);
        ucp_ext_coll_group_get(group);

        group->active_at = ucx_cuda_now();
        if (!group->is_busy) {
            group->waiting_since = group->active_at;
        }
        ucs_list_add_tail(&group->queue, &request->link);
        group->is_busy = 1;
        ucp_ext_coll_progress(group);
        ucp_ext_coll_thread_note(request->call);
    }
    ucp_ext_coll_unlock(group);
    return status;
}

ucs_status_t ucp_ext_coll_start(ucp_ext_coll_group_h group,
                                const ucp_ext_coll_params_t *params,
                                ucp_ext_coll_request_h *request_p)
{
    ucp_ext_coll_request_t *request;
    ucs_status_t status;

    if (!UCP_EXT_REQUIRE(group != NULL) || !UCP_EXT_REQUIRE(params != NULL) ||
        !UCP_EXT_REQUIRE(request_p != NULL) ||
        !UCP_EXT_REQUIRE(!(params->field_mask & ~UCP_EXT_COLL_PARAM_FIELDS)) ||
        !UCP_EXT_REQUIRE((unsigned)params->kind < UCP_EXT_COLL_NUM_KINDS) ||
        !UCP_EXT_REQUIRE((params->inputs != NULL) || !params->num_inputs) ||
        !UCP_EXT_REQUIRE((params->outputs != NULL) || !params->num_outputs) ||
        ((params->field_mask & UCP_EXT_COLL_PARAM_FIELD_TIMEOUT) &&
         !UCP_EXT_REQUIRE(params->timeout > 0)) ||
        ((params->field_mask & UCP_EXT_COLL_PARAM_FIELD_FLAGS) &&
         !UCP_EXT_REQUIRE(params->flags <= UCP_EXT_COLL_FLAGS))) {
        return UCS_ERR_INVALID_PARAM;
    }

    if (((status = ucp_ext_coll_group_check_owner(group)) != UCS_OK) ||
        ((status = ucp_ext_coll_arguments_read(group, params, &request)) !=
         UCS_OK)) {
        return status;
    }

    request->timeout = (params->field_mask & UCP_EXT_COLL_PARAM_FIELD_TIMEOUT) ?
                               ucp_ext_coll_nanoseconds(params->timeout) :
                               group->timeout;
    if (params->field_mask & UCP_EXT_COLL_PARAM_FIELD_FLAGS) {
        request->header->flags |= params->flags;
    }

    if (((status = ucp_ext_coll_request_follow(request, params)) != UCS_OK) ||
        ((status = ucp_ext_coll_request_queue(request)) != UCS_OK)) {
        ucp_ext_coll_event_put(request->gpu, request->event);
        free(request);
        return status;
    }

    *request_p = request;
    return UCS_OK;
}

ucs_status_t ucp_ext_coll_request_query(ucp_ext_coll_request_h request,
                                        ucp_ext_coll_request_attr_t *attr)
{
    const char *reason = "";
    ucs_status_t status;

    if (!UCP_EXT_REQUIRE(request != NULL) || !UCP_EXT_REQUIRE(attr != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    status = request->status;
    if (UCS_STATUS_IS_ERR(status)) {
        reason = (request->reason != NULL) ? request->reason :
                                             "the group has failed";
        ucp_ext_fail(status, "%s", reason);
    }

    if (attr->field_mask & UCP_EXT_COLL_REQUEST_ATTR_FIELD_RELEASED) {
        attr->is_released = request->is_released &&
                            !(request->may_have_kernel &&
                              ucp_ext_coll_direct_is_running(request->group));
    }
    if (attr->field_mask & UCP_EXT_COLL_REQUEST_ATTR_FIELD_REASON) {
        attr->reason = reason;
    }
    return status;
}

ucs_status_t ucp_ext_coll_request_wait(ucp_ext_coll_request_h request,
                                       double timeout)
{
    ucp_ext_coll_group_t *group;
    uint64_t now, deadline;

    if (!UCP_EXT_REQUIRE(request != NULL) || !UCP_EXT_REQUIRE(timeout >= 0)) {
        return UCS_ERR_INVALID_PARAM;
    }

    group = request->group;
    if (ucp_ext_coll_group_check_owner(group) != UCS_OK) {
        return UCS_ERR_REJECTED;
    }

    ++group->num_waiters;
    now      = ucx_cuda_now();
    deadline = now + ucp_ext_coll_nanoseconds(timeout);
    if (request->status == UCS_INPROGRESS) {
        ucp_ext_coll_poll(group, 0);
    }
    for (; (request->status == UCS_INPROGRESS) && (now < deadline);
         now = ucx_cuda_now()) {
        ucp_ext_coll_poll_or_pause(group, now);
    }
    --group->num_waiters;
    return ucp_ext_coll_request_query(request,
                                      &(ucp_ext_coll_request_attr_t){0});
}

ucs_status_t ucp_ext_coll_request_notify(ucp_ext_coll_request_h request,
                                         ucp_ext_coll_callback_t callback,
                                         void *arg)
{
    ucs_status_t status;

    if (!UCP_EXT_REQUIRE(request != NULL) ||
        !UCP_EXT_REQUIRE(callback != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }
    if (ucp_ext_coll_group_check_owner(request->group) != UCS_OK) {
        return UCS_ERR_REJECTED;
    }

    pthread_mutex_lock(&request->group->lock);
    if (request->status != UCS_INPROGRESS) {
        status = UCS_OK;
    } else if (request->callback != NULL) {
        status = ucp_ext_fail(UCS_ERR_ALREADY_EXISTS,
                              "the request has a callback");
    } else {
        ++request->refcount;
        request->callback = callback;
        request->arg      = arg;
        status            = UCS_INPROGRESS;
        ucp_ext_coll_thread_hurry();
    }
    pthread_mutex_unlock(&request->group->lock);
    return status;
}

void ucp_ext_coll_request_free(ucp_ext_coll_request_h request)
{
    if ((request != NULL) &&
        (ucp_ext_coll_group_check_owner(request->group) == UCS_OK)) {
        ucp_ext_coll_request_put(request);
    }
}
