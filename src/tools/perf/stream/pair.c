/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "pair.h"

#include <tools/perf/lib/util.h>
#include <tools/perf/rank/evidence.h>
#include <tools/perf/rank/rank.h>
#include <tools/perf/rank/scope.h>

const char *const perf_sync_words[PERF_SYNC_LAST] = {"device", "stream",
                                                     "aware"};

void perf_pair_open(perf_pair_t *pair, const perf_case_t *params,
                    size_t num_slots, ucs_thread_mode_t thread_mode)
{
    perf_conn_t *conn = &pair->conn;

    *pair = (perf_pair_t){
            .uses = perf_scope_alloc(num_slots, sizeof(*pair->uses))};
    perf_conn_open(conn, params, 0,
                   (perf_rank_index() == PERF_RANK_CLIENT) ?
                           thread_mode :
                           UCS_THREAD_MODE_SINGLE);
    if (conn->is_client) {
        pair->kernels = perf_scope_kernels();
        PERF_UCX(ucp_ext_worker_create(conn->worker, NULL, &conn->ext));
    }

    /* Half, as both sides may share a GPU; and both look before either takes */
    perf_buffer_room(params->size, num_slots, 50);
    perf_conn_barrier(conn);
    pair->buffer = perf_conn_buffer(conn, params->size, num_slots, 0);

    /* The memory may hold the same messages from an earlier run */
    PERF_CUDA(cuMemsetD8(pair->buffer->base, 0, pair->buffer->length));
    PERF_CUDA(cuCtxSynchronize());
    perf_conn_barrier(conn);
}

void perf_pair_report_transport(perf_pair_t *pair, uint64_t messages,
                                perf_record_t *record)
{
    perf_conn_t *conn = &pair->conn;

    /* One more message, outside the counting, that UCP is asked about */
    perf_evidence_read_counters(&conn->after);
    if (conn->is_client) {
        perf_conn_recv_token(conn);
        perf_pair_produce(pair, 0, CU_STREAM_LEGACY);
        perf_pair_synchronize(PERF_SYNC_STREAM, CU_STREAM_LEGACY);
        perf_conn_send(conn, perf_buffer_slot(pair->buffer, 0),
                       pair->buffer->size, 0, 0, conn->protocol);
        perf_pair_end_pass(pair);
    } else {
        perf_pair_receive_pass(pair, 0);
    }

    perf_conn_report_transport(conn, (double)messages * pair->buffer->size,
                               record);
}

void perf_pair_produce(perf_pair_t *pair, size_t slot, CUstream stream)
{
    ++pair->uses[slot];
    PERF_CUDA(test_kernels_fill(
            pair->kernels, (uintptr_t)perf_buffer_slot(pair->buffer, slot),
            pair->buffer->size, perf_pair_seed(pair, slot), stream));
}

void perf_pair_synchronize(perf_sync_t sync, CUstream stream)
{
    if (sync == PERF_SYNC_DEVICE) {
        PERF_CUDA(cuCtxSynchronize());
    } else if (sync == PERF_SYNC_STREAM) {
        PERF_CUDA(cuStreamSynchronize(stream));
    }
}

void *perf_pair_send(perf_pair_t *pair, size_t slot, perf_sync_t sync,
                     CUstream stream, const ucp_request_param_t *param)
{
    ucp_ep_h ep   = pair->conn.eps[PERF_RANK_SERVER];
    void *message = perf_buffer_slot(pair->buffer, slot);
    ucs_status_ptr_t request;

    if (sync == PERF_SYNC_AWARE) {
        request = ucp_ext_tag_send_nbx(pair->conn.ext, ep, message,
                                       pair->buffer->size, slot, stream, param);
        perf_check_request(request, "ucp_ext_tag_send_nbx");
    } else {
        request = ucp_tag_send_nbx(ep, message, pair->buffer->size, slot,
                                   param);
        perf_check_request(request, "ucp_tag_send_nbx");
    }

    return request;
}

void perf_pair_complete(perf_pair_t *pair, perf_sync_t sync, void *request)
{
    if (sync == PERF_SYNC_AWARE) {
        perf_conn_complete_ext(&pair->conn, request, "ucp_ext_tag_send_nbx");
    } else {
        perf_conn_complete(&pair->conn, request, "ucp_tag_send_nbx", NULL);
    }
}

void perf_pair_end_pass(perf_pair_t *pair)
{
    /* An empty message takes each slot's last receive */
    for (size_t slot = 0; slot < pair->buffer->num_slots; ++slot) {
        perf_conn_send(&pair->conn, NULL, 0, slot, 0, NULL);
    }

    perf_conn_barrier(&pair->conn);
}

int perf_stream_is_busy(CUstream stream)
{
    CUresult result = cuStreamQuery(stream);

    if (result == CUDA_ERROR_NOT_READY) {
        return 1;
    }

    perf_check_cuda(result, "cuStreamQuery");
    return 0;
}
