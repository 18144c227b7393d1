/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The public operations: each checks its arguments and is scheduled */

#include "am.h"
#include "schedule.h"

#include <ucp_ext/base/check.h>

#define UCP_EXT_REFUSED UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM)

/* Far more than any transport takes. UCP checks its own limit when it sends. */
#define UCP_EXT_MAX_AM_HEADER UINT32_MAX

/* A macro, so that the message names the public call */
#define UCP_EXT_REQUIRE_CALL(_ext, _param) \
    (UCP_EXT_REQUIRE(_ext != NULL) && \
     UCP_EXT_REQUIRE((_param == NULL) || \
                     !(_param->op_attr_mask & UCP_OP_ATTR_FIELD_REQUEST)))

#define UCP_EXT_REQUIRE_DATA(_ext, _buffer, _count, _param) \
    (UCP_EXT_REQUIRE_CALL(_ext, _param) && \
     UCP_EXT_REQUIRE((_buffer != NULL) || (_count == 0)))

ucs_status_ptr_t ucp_ext_tag_send_nbx(ucp_ext_worker_h ext, ucp_ep_h ep,
                                      const void *buffer, size_t count,
                                      ucp_tag_t tag, CUstream stream,
                                      const ucp_request_param_t *param)
{
    const ucp_ext_op_t op = {UCP_EXT_OP_TAG_SEND, ep, (void *)buffer, count,
                             .tag.value = tag};

    if (!UCP_EXT_REQUIRE_DATA(ext, buffer, count, param) ||
        !UCP_EXT_REQUIRE(ep != NULL)) {
        return UCP_EXT_REFUSED;
    }

    return ucp_ext_schedule(ext, &op, stream, param);
}

ucs_status_ptr_t ucp_ext_tag_recv_nbx(ucp_ext_worker_h ext, void *buffer,
                                      size_t count, ucp_tag_t tag,
                                      ucp_tag_t tag_mask, CUstream stream,
                                      const ucp_request_param_t *param)
{
    const ucp_ext_op_t op = {UCP_EXT_OP_TAG_RECV, NULL, buffer, count,
                             .tag = {tag, tag_mask}};

    if (!UCP_EXT_REQUIRE_DATA(ext, buffer, count, param)) {
        return UCP_EXT_REFUSED;
    }

    return ucp_ext_schedule(ext, &op, stream, param);
}

ucs_status_ptr_t ucp_ext_am_send_nbx(ucp_ext_worker_h ext, ucp_ep_h ep,
                                     unsigned id, const void *header,
                                     size_t header_length, const void *buffer,
                                     size_t count, CUstream stream,
                                     const ucp_request_param_t *param)
{
    const ucp_ext_op_t op = {UCP_EXT_OP_AM_SEND, ep, (void *)buffer, count,
                             .am = {id, header, header_length}};

    if (!UCP_EXT_REQUIRE_DATA(ext, buffer, count, param) ||
        !UCP_EXT_REQUIRE(ep != NULL) ||
        !UCP_EXT_REQUIRE((header != NULL) || (header_length == 0)) ||
        !UCP_EXT_REQUIRE(header_length <= UCP_EXT_MAX_AM_HEADER)) {
        return UCP_EXT_REFUSED;
    }

    return ucp_ext_schedule(ext, &op, stream, param);
}

ucs_status_ptr_t ucp_ext_am_recv_data_nbx(ucp_ext_worker_h ext, void *data_desc,
                                          void *buffer, size_t count,
                                          CUstream stream,
                                          const ucp_request_param_t *param)
{
    const ucp_ext_op_t op = {UCP_EXT_OP_AM_RECV, NULL, buffer, count,
                             .data_desc = data_desc};
    ucs_status_ptr_t request;

    if (!UCP_EXT_REQUIRE_DATA(ext, buffer, count, param) ||
        !UCP_EXT_REQUIRE(data_desc != NULL)) {
        return UCP_EXT_REFUSED;
    }

    request = ucp_ext_schedule(ext, &op, stream, param);
    if (UCS_PTR_IS_PTR(request)) {
        ucp_ext_am_keep(data_desc);
    }

    return request;
}

ucs_status_ptr_t ucp_ext_put_nbx(ucp_ext_worker_h ext, ucp_ep_h ep,
                                 const void *buffer, size_t count,
                                 uint64_t remote_addr, ucp_rkey_h rkey,
                                 CUstream stream,
                                 const ucp_request_param_t *param)
{
    const ucp_ext_op_t op = {UCP_EXT_OP_PUT, ep, (void *)buffer, count,
                             .remote = {remote_addr, rkey}};

    if (!UCP_EXT_REQUIRE_DATA(ext, buffer, count, param) ||
        !UCP_EXT_REQUIRE((ep != NULL) && (rkey != NULL))) {
        return UCP_EXT_REFUSED;
    }

    return ucp_ext_schedule(ext, &op, stream, param);
}

ucs_status_ptr_t ucp_ext_get_nbx(ucp_ext_worker_h ext, ucp_ep_h ep,
                                 void *buffer, size_t count,
                                 uint64_t remote_addr, ucp_rkey_h rkey,
                                 CUstream stream,
                                 const ucp_request_param_t *param)
{
    const ucp_ext_op_t op = {UCP_EXT_OP_GET, ep, buffer, count,
                             .remote = {remote_addr, rkey}};

    if (!UCP_EXT_REQUIRE_DATA(ext, buffer, count, param) ||
        !UCP_EXT_REQUIRE((ep != NULL) && (rkey != NULL))) {
        return UCP_EXT_REFUSED;
    }

    return ucp_ext_schedule(ext, &op, stream, param);
}

ucs_status_ptr_t ucp_ext_ep_flush_nbx(ucp_ext_worker_h ext, ucp_ep_h ep,
                                      const ucp_request_param_t *param)
{
    const ucp_ext_op_t op = {.kind = UCP_EXT_OP_EP_FLUSH, .ep = ep};

    if (!UCP_EXT_REQUIRE_CALL(ext, param) || !UCP_EXT_REQUIRE(ep != NULL)) {
        return UCP_EXT_REFUSED;
    }

    return ucp_ext_schedule(ext, &op, UCP_EXT_STREAM_NONE, param);
}

ucs_status_ptr_t ucp_ext_worker_flush_nbx(ucp_ext_worker_h ext,
                                          const ucp_request_param_t *param)
{
    const ucp_ext_op_t op = {.kind = UCP_EXT_OP_WORKER_FLUSH};

    if (!UCP_EXT_REQUIRE_CALL(ext, param)) {
        return UCP_EXT_REFUSED;
    }

    return ucp_ext_schedule(ext, &op, UCP_EXT_STREAM_NONE, param);
}

ucs_status_ptr_t ucp_ext_ep_close_nbx(ucp_ext_worker_h ext, ucp_ep_h ep,
                                      const ucp_request_param_t *param)
{
    const ucp_ext_op_t op = {.kind = UCP_EXT_OP_EP_CLOSE, .ep = ep};

    if (!UCP_EXT_REQUIRE_CALL(ext, param) || !UCP_EXT_REQUIRE(ep != NULL)) {
        return UCP_EXT_REFUSED;
    }

    if (ucp_ext_param_flags(param) & UCP_EP_CLOSE_FLAG_FORCE) {
        return ucp_ext_schedule_forced_close(ext, &op, param);
    }

    return ucp_ext_schedule(ext, &op, UCP_EXT_STREAM_NONE, param);
}
