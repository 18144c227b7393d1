/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "pair.h"
#include "evidence.h"
#include "rank.h"
#include "util.h"

#include <stdlib.h>

const char *const perf_sync_words[PERF_SYNC_LAST] = {"device", "stream",
                                                     "aware"};

static void perf_pair_create_slots(perf_pair_t *pair, size_t size,
                                   size_t num_slots)
{
    size_t available, total;

    /* Half, as both sides may share a GPU; and both look before either takes */
    PERF_CUDA(cuMemGetInfo(&available, &total));
    if (num_slots > available / 2 / perf_buffer_stride(size)) {
        perf_fatal("-s: %zu buffers of this size do not fit; the GPU has %zu "
                   "MiB free",
                   num_slots, available >> 20);
    }

    perf_conn_barrier(&pair->conn);
    perf_buffer_create(&pair->buffer, size, num_slots);
    pair->memh = perf_conn_map_gpu_memory(
            &pair->conn, perf_buffer_at(&pair->buffer, 0), pair->buffer.length);
    pair->uses = perf_alloc(num_slots, sizeof(*pair->uses));

    /* The memory may hold the same messages from an earlier run */
    PERF_CUDA(cuMemsetD8(pair->buffer.base, 0, pair->buffer.length));
    PERF_CUDA(cuCtxSynchronize());
}

void perf_pair_open(perf_pair_t *pair, const perf_case_t *params,
                    size_t num_slots, ucs_thread_mode_t thread_mode)
{
    *pair = (perf_pair_t){.is_client = (perf_rank_index() == PERF_RANK_CLIENT)};
    perf_conn_open(&pair->conn, params, 0,
                   pair->is_client ? thread_mode : UCS_THREAD_MODE_SINGLE);
    if (pair->is_client) {
        PERF_CUDA(test_kernels_load(&pair->kernels));
        PERF_UCX(ucp_ext_worker_create(pair->conn.worker, NULL,
                                       &pair->conn.ext));
    }

    if (num_slots > 0) {
        perf_pair_create_slots(pair, params->size, num_slots);
    }

    perf_conn_barrier(&pair->conn);
}

void perf_pair_close(perf_pair_t *pair)
{
    perf_conn_barrier(&pair->conn);
    if (pair->is_client) {
        ucp_ext_worker_destroy(pair->conn.ext);
        pair->conn.ext = NULL;
        PERF_CUDA(test_kernels_unload(&pair->kernels));
    }

    if (pair->memh != NULL) {
        PERF_UCX(ucp_mem_unmap(pair->conn.context, pair->memh));
    }

    perf_conn_close(&pair->conn);
    if (pair->buffer.length > 0) {
        perf_buffer_destroy(&pair->buffer);
    }

    free(pair->uses);
}

void perf_pair_start_counting(perf_pair_t *pair)
{
    perf_evidence_read_counters(&pair->counters_before);
}

/* One more message, outside the timing, that UCP is asked about */
static void perf_pair_probe_protocol(perf_pair_t *pair,
                                     char protocol[PERF_TEXT_MAX])
{
    const ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
    void *request;

    perf_pair_begin_pass(pair);
    perf_pair_produce(pair, 0, CU_STREAM_LEGACY);
    perf_pair_synchronize(PERF_SYNC_STREAM, CU_STREAM_LEGACY);
    request = perf_pair_send(pair, 0, PERF_SYNC_STREAM, CU_STREAM_LEGACY,
                             &param);
    perf_conn_complete_described(&pair->conn, request, "ucp_tag_send_nbx",
                                 protocol);
    perf_pair_end_pass(pair);
}

void perf_pair_report_transport(perf_pair_t *pair, uint64_t messages,
                                perf_record_t *record)
{
    char protocol[PERF_TEXT_MAX] = "";
    uint64_t rc_bytes;

    rc_bytes = perf_conn_report_counters(&pair->conn, &pair->counters_before,
                                         record);
    if (!pair->is_client) {
        perf_pair_receive_pass(pair, 0);
        return;
    }

    perf_pair_probe_protocol(pair, protocol);
    perf_evidence_report_transport(
            protocol, rc_bytes, (double)messages * pair->buffer.size, record);
}

void perf_pair_produce(perf_pair_t *pair, size_t slot, CUstream stream)
{
    ++pair->uses[slot];
    PERF_CUDA(test_kernels_fill(
            &pair->kernels, (uintptr_t)perf_pair_slot(pair, slot),
            pair->buffer.size, perf_pair_seed(pair, slot), stream));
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
    void *message = perf_pair_slot(pair, slot);
    ucs_status_ptr_t request;

    if (sync == PERF_SYNC_AWARE) {
        request = ucp_ext_tag_send_nbx(pair->conn.ext, ep, message,
                                       pair->buffer.size, slot, stream, param);
    } else {
        request = ucp_tag_send_nbx(ep, message, pair->buffer.size, slot, param);
    }

    if (UCS_PTR_IS_ERR(request)) {
        perf_check_ucx(UCS_PTR_STATUS(request), (sync == PERF_SYNC_AWARE) ?
                                                        "ucp_ext_tag_send_nbx" :
                                                        "ucp_tag_send_nbx");
    }

    return request;
}

void perf_pair_complete(perf_pair_t *pair, perf_sync_t sync, void *request)
{
    if (sync == PERF_SYNC_AWARE) {
        perf_conn_complete_ext(&pair->conn, request, "ucp_ext_tag_send_nbx");
    } else {
        perf_conn_complete(&pair->conn, request, "ucp_tag_send_nbx");
    }
}

void perf_pair_begin_pass(perf_pair_t *pair)
{
    perf_conn_recv_token(&pair->conn);
}

void perf_pair_end_pass(perf_pair_t *pair)
{
    const ucp_request_param_t param = {0};
    size_t slot;

    /* An empty message takes each slot's last receive */
    for (slot = 0; slot < pair->buffer.num_slots; ++slot) {
        perf_conn_complete(&pair->conn,
                           ucp_tag_send_nbx(pair->conn.eps[PERF_RANK_SERVER],
                                            NULL, 0, slot, &param),
                           "ucp_tag_send_nbx");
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
