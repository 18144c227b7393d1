/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "transfer.h"
#include "am.h"


#include <common/trace.h>
#include <ucp_ext/base/ucx.h>

void ucp_ext_transfer_set_completed(ucp_ext_request_t *request,
                                    ucs_status_t result)
{
    request->state  = UCP_EXT_REQUEST_COMPLETED;
    request->result = result;
    ucs_list_del(&request->link);
    ucs_list_head_init(&request->link);
}

static void ucp_ext_transfer_on_complete(void *ucp_request, ucs_status_t result,
                                         void *user_data)
{
    ucp_ext_request_t *request = user_data;
    int has_returned, is_unused;

    ucx_cuda_trace_end(request->trace_range);

    ucp_ext_worker_lock(request->ext);
    has_returned    = (request->state == UCP_EXT_REQUEST_STARTED);
    is_unused       = (request->num_cancels == 0);
    request->result = result;
    if (has_returned) {
        ucp_ext_transfer_set_completed(request, result);
    }
    ucp_ext_worker_unlock(request->ext);

    /* If the UCP call has not returned, its thread completes the request */
    if (has_returned) {
        if (is_unused) {
            ucp_ext_ucx.ucp_request_free(ucp_request);
        }
        ucp_ext_request_complete(request);
    }
}

static void ucp_ext_transfer_on_tag(void *ucp_request, ucs_status_t result,
                                    const ucp_tag_recv_info_t *info,
                                    void *user_data)
{
    if ((result == UCS_OK) || (result == UCS_ERR_MESSAGE_TRUNCATED)) {
        ((ucp_ext_request_t *)user_data)->received = *info;
    }
    ucp_ext_transfer_on_complete(ucp_request, result, user_data);
}

static void ucp_ext_transfer_on_am_data(void *ucp_request, ucs_status_t result,
                                        size_t length, void *user_data)
{
    ucp_ext_transfer_on_tag(ucp_request, result,
                            &(ucp_tag_recv_info_t){.length = length},
                            user_data);
}

static ucs_status_ptr_t ucp_ext_transfer_call(ucp_ext_request_t *request)
{
    ucp_request_param_t param = request->param;
    ucp_worker_h worker       = request->ext->worker;
    const ucp_ext_op_t *op    = &request->op;

    param.op_attr_mask &= ~(UCP_OP_ATTR_FLAG_NO_IMM_CMPL |
                            UCP_OP_ATTR_FIELD_RECV_INFO);
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_CALLBACK |
                          UCP_OP_ATTR_FIELD_USER_DATA;
    param.cb.send   = ucp_ext_transfer_on_complete;
    param.user_data = request;

    /* Receives always complete by callback, since that reports their length */
    switch (op->kind) {
    case UCP_EXT_OP_TAG_SEND:
        return ucp_ext_ucx.ucp_tag_send_nbx(op->ep, op->buffer, op->count,
                                            op->tag.value, &param);
    case UCP_EXT_OP_TAG_RECV:
        param.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
        param.cb.recv = ucp_ext_transfer_on_tag;
        return ucp_ext_ucx.ucp_tag_recv_nbx(worker, op->buffer, op->count,
                                            op->tag.value, op->tag.mask,
                                            &param);
    case UCP_EXT_OP_AM_SEND:
        return ucp_ext_ucx.ucp_am_send_nbx(op->ep, op->am.id, op->am.header,
                                           op->am.header_length, op->buffer,
                                           op->count, &param);
    case UCP_EXT_OP_AM_RECV:
        param.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
        param.cb.recv_am = ucp_ext_transfer_on_am_data;
        return ucp_ext_am_receive(worker, op->data_desc, op->buffer, op->count,
                                  &param);
    case UCP_EXT_OP_PUT:
        return ucp_ext_ucx.ucp_put_nbx(op->ep, op->buffer, op->count,
                                       op->remote.address, op->remote.rkey,
                                       &param);
    case UCP_EXT_OP_GET:
        return ucp_ext_ucx.ucp_get_nbx(op->ep, op->buffer, op->count,
                                       op->remote.address, op->remote.rkey,
                                       &param);
    case UCP_EXT_OP_EP_FLUSH:
        return ucp_ext_ucx.ucp_ep_flush_nbx(op->ep, &param);
    case UCP_EXT_OP_WORKER_FLUSH:
        return ucp_ext_ucx.ucp_worker_flush_nbx(worker, &param);
    case UCP_EXT_OP_EP_CLOSE:
        break;
    }

    return ucp_ext_ucx.ucp_ep_close_nbx(op->ep, &param);
}

int ucp_ext_transfer_start(ucp_ext_request_t *request, uint64_t now)
{
    ucs_status_ptr_t outcome;
    int has_completed, wants_cancel;


    atomic_store_explicit(&request->started_at, now, memory_order_relaxed);
    request->trace_range = ucx_cuda_trace_start("ucp_ext transfer");
    outcome              = ucp_ext_transfer_call(request);

    ucp_ext_worker_lock(request->ext);
    ucp_ext_order_leave(&request->ext->order, &request->ticket);
    if (UCS_PTR_IS_PTR(outcome)) {
        request->ucp_request = outcome;
    } else {
        request->result = UCS_PTR_STATUS(outcome);
        ucx_cuda_trace_end(request->trace_range);
    }

    has_completed = (request->result != UCS_INPROGRESS);
    wants_cancel  = !has_completed && request->wants_cancel;
    if (has_completed) {
        ucp_ext_transfer_set_completed(request, request->result);
    } else {
        request->state = UCP_EXT_REQUEST_STARTED;
        ucs_list_del(&request->link);
        ucs_list_add_tail(&request->ext->requests, &request->link);
    }
    if (wants_cancel) {
        ++request->refs;
    }
    ucp_ext_worker_unlock(request->ext);

    if (has_completed && UCS_PTR_IS_PTR(outcome)) {
        ucp_ext_ucx.ucp_request_free(outcome);
    } else if (wants_cancel) {
        ucp_ext_transfer_cancel(request);
        ucp_ext_request_release(request);
    }

    return has_completed;
}

void ucp_ext_transfer_cancel(ucp_ext_request_t *request)
{
    int is_in_ucp, is_unused;

    ucp_ext_worker_lock(request->ext);
    request->wants_cancel = 1;
    is_in_ucp             = (request->state == UCP_EXT_REQUEST_STARTED) &&
                (request->op.kind == UCP_EXT_OP_TAG_RECV);
    request->num_cancels += is_in_ucp;
    ucp_ext_worker_unlock(request->ext);
    if (!is_in_ucp) {
        return;
    }

    ucp_ext_ucx.ucp_request_cancel(request->ext->worker, request->ucp_request);

    ucp_ext_worker_lock(request->ext);
    is_unused = (--request->num_cancels == 0) &&
                (request->state == UCP_EXT_REQUEST_COMPLETED);
    ucp_ext_worker_unlock(request->ext);
    if (is_unused) {
        ucp_ext_ucx.ucp_request_free(request->ucp_request);
    }
}
