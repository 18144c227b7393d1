/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "flow.h"
#include "evidence.h"
#include "rank.h"

#include <tools/perf/lib/util.h>

static const char *const perf_flow_calls[PERF_FLOW_OP_LAST] = {
        "ucp_tag_send_nbx", "ucp_put_nbx", "ucp_get_nbx"};

void perf_flow_open(perf_flow_t *flow)
{
    const perf_flow_shape_t *shape = flow->shape;

    flow->is_source = (flow->is_initiator != (shape->op == PERF_FLOW_GET));
    flow->buffer = perf_conn_buffer(flow->conn, shape->size, shape->num_slots,
                                    flow->is_source ? shape->source_shift :
                                                      shape->destination_shift);
    flow->buffer->sizes = shape->sizes;
}

void perf_flow_share_keys(perf_flow_t *flows, size_t count, unsigned initiator)
{
    ucp_mem_h memh   = NULL;
    CUdeviceptr base = 0;

    for (size_t i = 0; i < count; ++i) {
        if (!flows[i].is_initiator && (flows[i].peer == initiator)) {
            memh = flows[i].buffer->memh;
            base = flows[i].buffer->base;
        }
    }

    perf_conn_lend(flows->conn, memh, base, perf_rank_index() == initiator);
}

static const char *perf_flow_call(const perf_flow_t *flow)
{
    return flow->is_initiator ? perf_flow_calls[flow->shape->op] :
                                "ucp_tag_recv_nbx";
}

static void perf_flow_on_done(void *request, ucs_status_t status, void *arg)
{
    perf_flow_t *flow = arg;

    perf_check_ucx(status, perf_flow_call(flow));
    if (request == flow->described) {
        perf_evidence_update_protocol(request, flow->protocol);
        flow->protocol  = NULL;
        flow->described = NULL;
    }

    --flow->pending;
    ucp_request_free(request);
}

static void perf_flow_on_received(void *request, ucs_status_t status,
                                  const ucp_tag_recv_info_t *info, void *arg)
{
    perf_flow_on_done(request, status, arg);
}

static ucs_status_ptr_t perf_flow_start(perf_flow_t *flow, size_t slot,
                                        size_t size)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                 UCP_OP_ATTR_FIELD_USER_DATA |
                                                 UCP_OP_ATTR_FIELD_MEMH,
                                 .cb.send   = perf_flow_on_done,
                                 .user_data = flow,
                                 .memh      = flow->buffer->memh};
    void *local               = perf_buffer_slot(flow->buffer, slot);
    uint64_t remote           = perf_conn_remote_slot(flow->conn, flow->peer,
                                                      flow->buffer, slot);
    ucp_rkey_h rkey           = flow->conn->rkeys[flow->peer];
    ucp_ep_h ep               = flow->conn->eps[flow->peer];

    if (!flow->is_initiator) {
        param.cb.recv = perf_flow_on_received;
        return ucp_tag_recv_nbx(flow->conn->worker, local, size, flow->id,
                                UINT64_MAX, &param);
    }

    if (flow->shape->op == PERF_FLOW_TAG) {
        return ucp_tag_send_nbx(ep, local, size, flow->id, &param);
    }

    param.op_attr_mask |= UCP_OP_ATTR_FLAG_MULTI_SEND;
    return (flow->shape->op == PERF_FLOW_PUT) ?
                   ucp_put_nbx(ep, local, size, remote, rkey, &param) :
                   ucp_get_nbx(ep, local, size, remote, rkey, &param);
}

void perf_flow_post(perf_flow_t *flow, size_t slot)
{
    size_t size = perf_buffer_message_size(flow->buffer, slot);
    ucs_status_ptr_t request;

    if (flow->is_initiator) {
        ++flow->messages;
        flow->bytes += size;
    } else if (flow->shape->op != PERF_FLOW_TAG) {
        return;
    }

    /* Counted first, as a receive's callback may run inside the call */
    ++flow->pending;
    request = perf_flow_start(flow, slot, size);
    if (!perf_check_request(request, perf_flow_call(flow))) {
        --flow->pending;
    } else if ((flow->protocol != NULL) && (flow->described == NULL)) {
        perf_evidence_query_protocol(request, flow->protocol);
        flow->described = request;
    }
}

void perf_flow_post_slots(perf_flow_t *flow, size_t first, size_t count)
{
    for (size_t slot = first; slot < first + count; ++slot) {
        perf_flow_post(flow, slot);
    }
}

void perf_flow_finish(perf_flow_t *flow)
{
    if (flow->is_initiator && (flow->shape->op != PERF_FLOW_TAG)) {
        perf_conn_flush(flow->conn, flow->peer);
    }

    PERF_CONN_WAIT(flow->conn, flow->pending == 0);
}

void perf_flow_meet(perf_flow_t *flows, size_t count)
{
    for (size_t i = 0; i < count; ++i) {
        perf_conn_send_token(flows[i].conn, flows[i].peer);
    }

    for (size_t i = 0; i < count; ++i) {
        perf_conn_recv_token(flows[i].conn);
    }
}

static uint64_t perf_flow_seed(const perf_flow_t *flow, uint64_t pattern)
{
    return (pattern << 32) + flow->id;
}

void perf_flow_fill(const perf_flow_t *flow, uint64_t pattern)
{
    if (flow->is_source) {
        perf_buffer_fill(flow->buffer, perf_flow_seed(flow, pattern));
    } else {
        perf_buffer_poison(flow->buffer, perf_flow_seed(flow, pattern));
    }
}

uint64_t perf_flow_verify(const perf_flow_t *flow, uint64_t pattern)
{
    if (flow->is_source) {
        return 0;
    }

    perf_buffer_verify(flow->buffer, perf_flow_seed(flow, pattern),
                       flow->buffer->num_slots);
    return flow->buffer->num_slots;
}
