/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "p2p.h"

#include <tools/perf/lib/util.h>
#include <tools/perf/rank/scope.h>

#include <inttypes.h>
#include <string.h>

#define PERF_P2P_TAG   1
#define PERF_P2P_AM_ID 0

/* clang-format off */
static const perf_option_t perf_p2p_am_header = {
    .name = "am-header", .letter = 'H', .field = "am_header",
    .type = PERF_VALUE_BYTES, .max = 4096, .defaults = "0",
    .help = "bytes added to the header"};
/* clang-format on */

static void perf_p2p_received(perf_p2p_t *p2p, size_t length)
{
    if (length != p2p->params->size) {
        perf_fatal("received %zu bytes, not %" PRIu64, length,
                   p2p->params->size);
    }

    --p2p->receives_pending;
}

static void perf_p2p_on_data(void *request, ucs_status_t status, size_t length,
                             void *user_data)
{
    perf_check_ucx(status, "a receive");
    perf_p2p_received(user_data, length);
    ucp_request_free(request);
}

/* With NO_IMM_CMPL, every receive ends in its callback */
static ucp_request_param_t perf_p2p_receive_param(perf_p2p_t *p2p)
{
    return (ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                 UCP_OP_ATTR_FIELD_USER_DATA |
                                                 UCP_OP_ATTR_FLAG_NO_IMM_CMPL |
                                                 p2p->op_flags,
                                 .user_data = p2p};
}

static ucs_status_ptr_t perf_p2p_tag_post(perf_p2p_t *p2p, size_t slot,
                                          const ucp_request_param_t *param)
{
    return ucp_tag_send_nbx(p2p->ep, perf_buffer_slot(p2p->source, slot),
                            p2p->params->size, PERF_P2P_TAG, param);
}

static ucs_status_ptr_t perf_p2p_tag_sync_post(perf_p2p_t *p2p, size_t slot,
                                               const ucp_request_param_t *param)
{
    return ucp_tag_send_sync_nbx(p2p->ep, perf_buffer_slot(p2p->source, slot),
                                 p2p->params->size, PERF_P2P_TAG, param);
}

static void perf_p2p_on_tag(void *request, ucs_status_t status,
                            const ucp_tag_recv_info_t *info, void *user_data)
{
    perf_p2p_on_data(request, status, (status == UCS_OK) ? info->length : 0,
                     user_data);
}

static void perf_p2p_tag_receive(perf_p2p_t *p2p, size_t slot)
{
    ucp_request_param_t param = perf_p2p_receive_param(p2p);

    param.cb.recv = perf_p2p_on_tag;
    perf_check_request(
            ucp_tag_recv_nbx(
                    p2p->conn.worker, perf_buffer_slot(p2p->destination, slot),
                    p2p->params->size, PERF_P2P_TAG, UINT64_MAX, &param),
            "ucp_tag_recv_nbx");
}

static ucs_status_ptr_t perf_p2p_put_post(perf_p2p_t *p2p, size_t slot,
                                          const ucp_request_param_t *param)
{
    return ucp_put_nbx(p2p->ep, perf_buffer_slot(p2p->source, slot),
                       p2p->params->size,
                       perf_conn_remote_slot(&p2p->conn, p2p->conn.peer,
                                             p2p->source, slot),
                       p2p->conn.rkeys[p2p->conn.peer], param);
}

static ucs_status_ptr_t perf_p2p_get_post(perf_p2p_t *p2p, size_t slot,
                                          const ucp_request_param_t *param)
{
    return ucp_get_nbx(p2p->ep, perf_buffer_slot(p2p->destination, slot),
                       p2p->params->size,
                       perf_conn_remote_slot(&p2p->conn, p2p->conn.peer,
                                             p2p->destination, slot),
                       p2p->conn.rkeys[p2p->conn.peer], param);
}

static ucs_status_ptr_t perf_p2p_stream_post(perf_p2p_t *p2p, size_t slot,
                                             const ucp_request_param_t *param)
{
    return ucp_stream_send_nbx(p2p->ep, perf_buffer_slot(p2p->source, slot),
                               p2p->params->size, param);
}

static void perf_p2p_stream_receive(perf_p2p_t *p2p, size_t slot)
{
    ucp_request_param_t param = perf_p2p_receive_param(p2p);
    ucs_status_ptr_t request;
    size_t length;

    /* UCX 1.22 would leak the request of a receive that completes at once */
    param.op_attr_mask &= ~UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    param.flags          = UCP_STREAM_RECV_FLAG_WAITALL;
    param.cb.recv_stream = perf_p2p_on_data;

    request = ucp_stream_recv_nbx(p2p->ep,
                                  perf_buffer_slot(p2p->destination, slot),
                                  p2p->params->size, &length, &param);
    if (!perf_check_request(request, "ucp_stream_recv_nbx")) {
        perf_p2p_received(p2p, length);
    }
}

static ucs_status_ptr_t perf_p2p_am_post(perf_p2p_t *p2p, size_t slot,
                                         const ucp_request_param_t *param)
{
    size_t length = p2p->am_header_length;

    return ucp_am_send_nbx(
            p2p->ep, PERF_P2P_AM_ID, p2p->am_headers + (slot * length), length,
            perf_buffer_slot(p2p->source, slot), p2p->params->size, param);
}

static ucs_status_t perf_p2p_on_am(void *arg, const void *header,
                                   size_t header_length, void *data,
                                   size_t length,
                                   const ucp_am_recv_param_t *am_param)
{
    perf_p2p_t *p2p                  = arg;
    const perf_buffer_t *destination = p2p->destination;
    ucp_request_param_t param        = perf_p2p_receive_param(p2p);
    uint32_t slot                    = UINT32_MAX;

    if (header_length == p2p->am_header_length) {
        memcpy(&slot, header, sizeof(slot));
    }

    if ((destination == NULL) || (slot >= destination->num_slots) ||
        (length != destination->size)) {
        perf_fatal("received an unexpected active message");
    }

    /* Eager data too: a message has arrived only once it is on the GPU */
    param.cb.recv_am = perf_p2p_on_data;
    perf_check_request(ucp_am_recv_data_nbx(p2p->conn.worker, data,
                                            perf_buffer_slot(destination, slot),
                                            length, &param),
                       "ucp_am_recv_data_nbx");
    return UCS_INPROGRESS;
}

static void perf_p2p_am_prepare(perf_p2p_t *p2p)
{
    ucp_am_handler_param_t handler = {
            .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                          UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                          UCP_AM_HANDLER_PARAM_FIELD_CB |
                          UCP_AM_HANDLER_PARAM_FIELD_ARG,
            .id    = PERF_P2P_AM_ID,
            .flags = UCP_AM_FLAG_WHOLE_MSG | UCP_AM_FLAG_PERSISTENT_DATA,
            .cb    = perf_p2p_on_am,
            .arg   = p2p};
    size_t length = sizeof(uint32_t) +
                    perf_case_option(p2p->params, &perf_p2p_am_header);

    /* They may overtake each other, so a header starts with its slot */
    p2p->am_header_length = length;
    p2p->am_headers       = perf_scope_alloc(p2p->window, length);
    for (uint32_t slot = 0; slot < p2p->window; ++slot) {
        memcpy(p2p->am_headers + (slot * length), &slot, sizeof(slot));
    }

    PERF_UCX(ucp_worker_set_am_recv_handler(p2p->conn.worker, &handler));
}

static const perf_p2p_op_t perf_p2p_tag = {.call    = "ucp_tag_send_nbx",
                                           .post    = perf_p2p_tag_post,
                                           .receive = perf_p2p_tag_receive};

static const perf_p2p_op_t perf_p2p_tag_sync = {
        .call    = "ucp_tag_send_sync_nbx",
        .post    = perf_p2p_tag_sync_post,
        .receive = perf_p2p_tag_receive};

static const perf_p2p_op_t perf_p2p_put = {.call     = "ucp_put_nbx",
                                           .features = UCP_FEATURE_RMA,
                                           .kind     = PERF_P2P_PUT,
                                           .post     = perf_p2p_put_post};

static const perf_p2p_op_t perf_p2p_get = {.call     = "ucp_get_nbx",
                                           .features = UCP_FEATURE_RMA,
                                           .kind     = PERF_P2P_GET,
                                           .post     = perf_p2p_get_post};

static const perf_p2p_op_t perf_p2p_stream = {
        .call     = "ucp_stream_send_nbx",
        .features = UCP_FEATURE_STREAM,
        .post     = perf_p2p_stream_post,
        .receive  = perf_p2p_stream_receive};

static const perf_p2p_op_t perf_p2p_am = {.call     = "ucp_am_send_nbx",
                                          .features = UCP_FEATURE_AM,
                                          .post     = perf_p2p_am_post,
                                          .prepare  = perf_p2p_am_prepare};

/* clang-format off */
const perf_test_t perf_test_tag_lat = {
    .name = "tag_lat", .summary = "tag messages, ping-pong",
    .run = perf_p2p_run, .arg = &perf_p2p_tag, .num_ranks = 2, .size = 8,
    .options = {&perf_alloc_kind}};

const perf_test_t perf_test_tag_bw = {
    .name = "tag_bw", .summary = "tag messages, one way", .run = perf_p2p_run,
    .arg = &perf_p2p_tag, .num_ranks = 2, .size = 8, .window = 32,
    .options = {&perf_alloc_kind}};

const perf_test_t perf_test_tag_sync_lat = {
    .name = "tag_sync_lat", .summary = "synchronous tag send, ping-pong",
    .run = perf_p2p_run, .arg = &perf_p2p_tag_sync, .num_ranks = 2, .size = 8,
    .options = {&perf_alloc_kind}};

const perf_test_t perf_test_tag_sync_bw = {
    .name = "tag_sync_bw", .summary = "synchronous tag send, one way",
    .run = perf_p2p_run, .arg = &perf_p2p_tag_sync, .num_ranks = 2, .size = 8,
    .window = 32, .options = {&perf_alloc_kind}};

const perf_test_t perf_test_ucp_put_lat = {
    .name = "ucp_put_lat", .summary = "put, flush and notify, ping-pong",
    .run = perf_p2p_run, .arg = &perf_p2p_put, .num_ranks = 2, .size = 8,
    .options = {&perf_alloc_kind}};

const perf_test_t perf_test_ucp_put_bw = {
    .name = "ucp_put_bw", .summary = "put, one way", .run = perf_p2p_run,
    .arg = &perf_p2p_put, .num_ranks = 2, .size = 8, .window = 32,
    .options = {&perf_alloc_kind}};

const perf_test_t perf_test_ucp_get = {
    .name = "ucp_get", .summary = "get: latency, or bandwidth with -O",
    .run = perf_p2p_run, .arg = &perf_p2p_get, .num_ranks = 2, .size = 8,
    .window = 1, .options = {&perf_alloc_kind}};

const perf_test_t perf_test_ucp_am_lat = {
    .name = "ucp_am_lat", .summary = "active messages, ping-pong",
    .run = perf_p2p_run, .arg = &perf_p2p_am, .num_ranks = 2, .size = 8,
    .options = {&perf_p2p_am_header, &perf_alloc_kind}};

const perf_test_t perf_test_ucp_am_bw = {
    .name = "ucp_am_bw", .summary = "active messages, one way",
    .run = perf_p2p_run, .arg = &perf_p2p_am, .num_ranks = 2, .size = 8,
    .window = 32, .options = {&perf_p2p_am_header, &perf_alloc_kind}};

const perf_test_t perf_test_stream_lat = {
    .name = "stream_lat", .summary = "UCP byte stream, ping-pong",
    .run = perf_p2p_run, .arg = &perf_p2p_stream, .num_ranks = 2, .size = 8,
    .options = {&perf_alloc_kind}};

const perf_test_t perf_test_stream_bw = {
    .name = "stream_bw", .summary = "UCP byte stream, one way",
    .run = perf_p2p_run, .arg = &perf_p2p_stream, .num_ranks = 2, .size = 8,
    .window = 1, .options = {&perf_alloc_kind}};
/* clang-format on */
