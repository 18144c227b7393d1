/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "request.h"

#include <common/clock.h>
#include <ucp_ext/base/check.h>

#include <stdlib.h>
#include <string.h>

ucp_ext_request_t *ucp_ext_request_create(ucp_ext_worker_h ext,
                                          const ucp_ext_op_t *op,
                                          const ucp_request_param_t *param)
{
    const int copies_header = (op->kind == UCP_EXT_OP_AM_SEND) &&
                              (op->am.header_length > 0) &&
                              (ucp_ext_param_flags(param) &
                               UCP_AM_SEND_FLAG_COPY_HEADER);
    void *header = copies_header ? malloc(op->am.header_length) : NULL;
    ucp_ext_request_t *request = NULL;

    if (!copies_header || (header != NULL)) {
        pthread_mutex_lock(&ext->pool_lock);
        request = ucp_ext_slabs_get(&ext->request_pool);
        pthread_mutex_unlock(&ext->pool_lock);
    }
    if (request == NULL) {
        ucs_error("no memory for a request");
        free(header);
        return NULL;
    }

    request->ext          = ext;
    request->op           = *op;
    request->param        = (param != NULL) ? *param : (ucp_request_param_t){0};
    request->state        = UCP_EXT_REQUEST_WAITING;
    request->wait         = NULL;
    request->header       = header;
    request->ucp_request  = NULL;
    request->num_cancels  = 0;
    request->wants_cancel = 0;
    request->result       = UCS_INPROGRESS;
    request->received     = (ucp_tag_recv_info_t){0};
    request->posted_at    = ucx_cuda_now();
    atomic_init(&request->refs, 1);
    atomic_init(&request->status, UCS_INPROGRESS);
    atomic_init(&request->is_freed, 0);
    atomic_init(&request->started_at, 0);
    ucp_ext_ticket_init(&request->ticket);
    ucs_list_head_init(&request->link);
    if (copies_header) {
        request->op.am.header = memcpy(header, op->am.header,
                                       op->am.header_length);
    }

    ++ext->refs;
    return request;
}

void ucp_ext_request_release(ucp_ext_request_t *request)
{
    ucp_ext_worker_h ext = request->ext;

    if (--request->refs == 0) {
        free(request->header);
        pthread_mutex_lock(&ext->pool_lock);
        ucp_ext_slabs_put(&ext->request_pool, request);
        pthread_mutex_unlock(&ext->pool_lock);
        ucp_ext_worker_release(ext);
    }
}

static void ucp_ext_request_call_back(ucp_ext_request_t *request)
{
    const ucp_request_param_t *param = &request->param;
    void *user_data = (param->op_attr_mask & UCP_OP_ATTR_FIELD_USER_DATA) ?
                              param->user_data :
                              NULL;

    if (request->op.kind == UCP_EXT_OP_TAG_RECV) {
        param->cb.recv(request, request->result, &request->received, user_data);
    } else if (request->op.kind == UCP_EXT_OP_AM_RECV) {
        param->cb.recv_am(request, request->result, request->received.length,
                          user_data);
    } else {
        param->cb.send(request, request->result, user_data);
    }
}

void ucp_ext_request_complete(ucp_ext_request_t *request)
{
    /* Read before the status is stored, as another thread may then free */
    const int calls_back = (request->param.op_attr_mask &
                            UCP_OP_ATTR_FIELD_CALLBACK) &&
                           (request->param.cb.send != NULL) &&
                           !request->is_freed;

    request->completed_at = ucx_cuda_now();
    request->status       = request->result;
    if (calls_back) {
        ucp_ext_request_call_back(request);
    }

    ucp_ext_request_release(request);
}

ucs_status_ptr_t ucp_ext_request_complete_at_once(ucp_ext_request_t *request)
{
    const ucp_request_param_t *param = &request->param;
    const ucs_status_t result        = request->result;

    if ((param->op_attr_mask & UCP_OP_ATTR_FLAG_NO_IMM_CMPL) &&
        ((result == UCS_OK) || (request->ucp_request != NULL))) {
        ++request->refs;
        ucp_ext_request_complete(request);
        return request;
    }

    if (param->op_attr_mask & UCP_OP_ATTR_FIELD_RECV_INFO) {
        if (request->op.kind == UCP_EXT_OP_TAG_RECV) {
            *param->recv_info.tag_info = request->received;
        } else if (request->op.kind == UCP_EXT_OP_AM_RECV) {
            *param->recv_info.length = request->received.length;
        }
    }

    ucp_ext_request_release(request);
    return UCS_STATUS_PTR(result);
}

ucs_status_t ucp_ext_request_check_status(void *request)
{
    const ucp_ext_request_t *self = request;

    if (!UCP_EXT_REQUIRE(UCS_PTR_IS_PTR(request))) {
        return UCS_ERR_INVALID_PARAM;
    }

    return self->status;
}

ucs_status_t ucp_ext_request_query(void *request, ucp_ext_request_attr_t *attr)
{
    const ucp_ext_request_t *self = request;
    uint64_t started_at, until;
    ucs_status_t status;
    int has_completed;

    if (!UCP_EXT_REQUIRE(UCS_PTR_IS_PTR(request)) ||
        !UCP_EXT_REQUIRE(attr != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    status        = ucp_ext_request_check_status(request);
    has_completed = (status != UCS_INPROGRESS);
    started_at    = self->started_at;
    until         = has_completed ? self->completed_at : ucx_cuda_now();
    started_at    = (started_at != 0) ? started_at : until;

    if (attr->field_mask & UCP_EXT_REQUEST_ATTR_FIELD_STATUS) {
        attr->status = status;
    }
    if (attr->field_mask & UCP_EXT_REQUEST_ATTR_FIELD_WAIT_TIME) {
        attr->wait_time = (double)(started_at - self->posted_at) / UCX_CUDA_SEC;
    }
    if (attr->field_mask & UCP_EXT_REQUEST_ATTR_FIELD_TRANSFER_TIME) {
        attr->transfer_time = (double)(until - started_at) / UCX_CUDA_SEC;
    }
    if (attr->field_mask & UCP_EXT_REQUEST_ATTR_FIELD_LENGTH) {
        attr->length = has_completed ? self->received.length : 0;
    }
    if (attr->field_mask & UCP_EXT_REQUEST_ATTR_FIELD_SENDER_TAG) {
        attr->sender_tag = has_completed ? self->received.sender_tag : 0;
    }

    return UCS_OK;
}

void ucp_ext_request_free(void *request)
{
    ucp_ext_request_t *self = request;

    if (UCP_EXT_REQUIRE(UCS_PTR_IS_PTR(request))) {
        self->is_freed = 1;
        ucp_ext_request_release(self);
    }
}
