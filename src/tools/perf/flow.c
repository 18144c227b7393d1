/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "flow.h"
#include "evidence.h"
#include "rank.h"
#include "util.h"
#include "wire.h"

static const char *const perf_flow_calls[PERF_FLOW_OP_LAST] = {
        "ucp_tag_send_nbx", "ucp_put_nbx", "ucp_get_nbx"};

void perf_flow_open(perf_flow_t *flow)
{
    const perf_flow_shape_t *shape = flow->shape;

    perf_buffer_check_room(shape->size, shape->num_slots);
    flow->is_source = (flow->is_initiator != (shape->op == PERF_FLOW_GET));
    perf_buffer_create_from(
            &flow->buffer, shape->allocator, shape->size, shape->num_slots,
            flow->is_source ? shape->source_shift : shape->destination_shift);
    flow->buffer.sizes = shape->sizes;
    flow->memh         = perf_conn_map_gpu_memory(
                    flow->conn, perf_buffer_at(&flow->buffer, 0), flow->buffer.length);
}

void perf_flow_share_keys(perf_flow_t *flows, size_t count, unsigned initiator)
{
    perf_conn_t *conn = flows->conn;
    perf_msg_t keys[PERF_MAX_RANKS];
    uint64_t bases[PERF_MAX_RANKS];
    size_t key_length = 0;
    uint64_t base     = 0;
    void *key         = NULL;
    perf_flow_t *flow;

    for (flow = flows; flow < flows + count; ++flow) {
        if (!flow->is_initiator && (flow->peer == initiator)) {
            base = flow->buffer.base;
            PERF_UCX(ucp_rkey_pack(conn->context, flow->memh, &key,
                                   &key_length));
        }
    }

    perf_conn_gather_value(conn, base, bases);
    perf_conn_gather(conn, key, key_length, keys);
    if (key != NULL) {
        ucp_rkey_buffer_release(key);
    }

    for (flow = flows; flow < flows + count; ++flow) {
        if (flow->is_initiator && (perf_rank_index() == initiator)) {
            flow->remote_base = bases[flow->peer];
            PERF_UCX(ucp_ep_rkey_unpack(conn->eps[flow->peer],
                                        keys[flow->peer].data, &flow->rkey));
        }
    }

    perf_rank_gather_free(keys);
}

void perf_flow_unmap(perf_flow_t *flow)
{
    if (flow->rkey != NULL) {
        ucp_rkey_destroy(flow->rkey);
    }

    PERF_UCX(ucp_mem_unmap(flow->conn->context, flow->memh));
}

void perf_flow_close(perf_flow_t *flow)
{
    perf_buffer_destroy(&flow->buffer);
}

static void perf_flow_on_done(void *request, ucs_status_t status, void *arg)
{
    perf_flow_t *flow = arg;

    perf_check_ucx(status, flow->is_initiator ?
                                   perf_flow_calls[flow->shape->op] :
                                   "ucp_tag_recv_nbx");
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

static ucs_status_ptr_t perf_flow_start(perf_flow_t *flow, size_t offset,
                                        size_t size)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                 UCP_OP_ATTR_FIELD_USER_DATA |
                                                 UCP_OP_ATTR_FIELD_MEMH,
                                 .cb.send   = perf_flow_on_done,
                                 .user_data = flow,
                                 .memh      = flow->memh};
    void *local               = perf_buffer_at(&flow->buffer, offset);
    uint64_t remote           = flow->remote_base + offset;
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
                   ucp_put_nbx(ep, local, size, remote, flow->rkey, &param) :
                   ucp_get_nbx(ep, local, size, remote, flow->rkey, &param);
}

void perf_flow_post(perf_flow_t *flow, size_t slot)
{
    size_t size = perf_buffer_message_size(&flow->buffer, slot);
    ucs_status_ptr_t request;

    if (flow->is_initiator) {
        ++flow->messages;
        flow->bytes += size;
    } else if (flow->shape->op != PERF_FLOW_TAG) {
        return;
    }

    /* Counted first, as a receive's callback may run inside the call */
    ++flow->pending;
    request = perf_flow_start(flow, perf_buffer_offset(&flow->buffer, slot),
                              size);
    if (!UCS_PTR_IS_PTR(request)) {
        perf_check_ucx(UCS_PTR_STATUS(request),
                       flow->is_initiator ? perf_flow_calls[flow->shape->op] :
                                            "ucp_tag_recv_nbx");
        --flow->pending;
    } else if ((flow->protocol != NULL) && (flow->described == NULL)) {
        perf_evidence_query_protocol(request, flow->protocol);
        flow->described = request;
    }
}

void perf_flow_post_slots(perf_flow_t *flow, size_t first, size_t count)
{
    size_t slot;

    for (slot = first; slot < first + count; ++slot) {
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
    size_t i;

    for (i = 0; i < count; ++i) {
        perf_conn_send_token(flows[i].conn, flows[i].peer);
    }

    for (i = 0; i < count; ++i) {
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
        perf_buffer_fill(&flow->buffer, perf_flow_seed(flow, pattern));
    } else {
        perf_buffer_poison(&flow->buffer, perf_flow_seed(flow, pattern));
    }
}

uint64_t perf_flow_verify(const perf_flow_t *flow, uint64_t pattern)
{
    if (flow->is_source) {
        return 0;
    }

    perf_buffer_verify(&flow->buffer, perf_flow_seed(flow, pattern),
                       flow->buffer.num_slots);
    return flow->buffer.num_slots;
}
