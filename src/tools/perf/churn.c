/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "churn.h"
#include "allocator.h"
#include "evidence.h"
#include "probe.h"
#include "rank.h"
#include "util.h"

/* The one bit that a tag may have, so that only the client needs to count */
#define PERF_CHURN_LAST UINT64_C(1)

void perf_churn_open(perf_churn_t *churn, const perf_case_t *params)
{
    *churn = (perf_churn_t){
            .params    = params,
            .is_client = (perf_rank_index() == PERF_RANK_CLIENT)};
    perf_allocator_open(&churn->allocator, params);
    perf_conn_open(&churn->conn, params, 0, UCS_THREAD_MODE_SINGLE);
    perf_buffer_check_room(params->size, 1);
    perf_buffer_create_from(&churn->buffer, &churn->allocator, params->size, 1,
                            0);

    /* Messages name no registration; this is for its check of the type */
    PERF_UCX(ucp_mem_unmap(
            churn->conn.context,
            perf_conn_map_gpu_memory(&churn->conn,
                                     perf_buffer_at(&churn->buffer, 0),
                                     churn->buffer.length)));
}

void perf_churn_close(perf_churn_t *churn)
{
    perf_conn_close(&churn->conn);
    perf_buffer_destroy(&churn->buffer);
    PERF_CUDA(test_allocator_cleanup(&churn->allocator));
}

static void *perf_churn_message(const perf_churn_t *churn)
{
    return perf_buffer_at(&churn->buffer,
                          perf_buffer_offset(&churn->buffer, 0));
}

static void perf_churn_send(perf_churn_t *churn, int is_last)
{
    const ucp_request_param_t param = {
            .op_attr_mask = (churn->protocol != NULL) ?
                                    UCP_OP_ATTR_FLAG_NO_IMM_CMPL :
                                    0};
    ucs_status_ptr_t request;

    if (churn->seed != 0) {
        perf_buffer_fill(&churn->buffer, churn->seed);
    }

    request = ucp_tag_send_nbx(churn->conn.eps[PERF_RANK_SERVER],
                               perf_churn_message(churn), churn->buffer.size,
                               is_last ? PERF_CHURN_LAST : 0, &param);
    perf_conn_complete_described(&churn->conn, request, "ucp_tag_send_nbx",
                                 churn->protocol);
}

static int perf_churn_receive(perf_churn_t *churn)
{
    const ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
    ucp_tag_recv_info_t info = {0};
    ucs_status_ptr_t request;

    if (churn->seed != 0) {
        perf_buffer_poison(&churn->buffer, churn->seed);
    }

    request = ucp_tag_recv_nbx(churn->conn.worker, perf_churn_message(churn),
                               churn->buffer.size, 0, ~PERF_CHURN_LAST, &param);
    if (UCS_PTR_IS_PTR(request)) {
        PERF_CONN_WAIT(&churn->conn, ucp_tag_recv_request_test(
                                             request, &info) != UCS_INPROGRESS);
    }

    perf_conn_complete(&churn->conn, request, "ucp_tag_recv_nbx");
    if (churn->seed != 0) {
        perf_buffer_verify(&churn->buffer, churn->seed, 1);
    }

    return info.sender_tag == PERF_CHURN_LAST;
}

int perf_churn_move(perf_churn_t *churn, int is_last)
{
    int allocates = (churn->buffer.base == 0);

    if (allocates) {
        perf_buffer_acquire(&churn->buffer);
    }

    if (churn->is_client) {
        perf_churn_send(churn, is_last);
    } else {
        is_last = perf_churn_receive(churn);
    }

    if (allocates) {
        perf_buffer_release(&churn->buffer);
    }

    return is_last;
}

void perf_churn_warm_up(perf_churn_t *churn, uint64_t count)
{
    uint64_t i;

    for (i = 1; i <= count; ++i) {
        perf_churn_move(churn, 0);
        if (churn->is_client) {
            perf_rank_progress("warm-up", i, count, perf_time_ns());
        }
    }

    perf_conn_barrier(&churn->conn);
}

void perf_churn_start_counting(perf_churn_t *churn)
{
    perf_evidence_read_counters(&churn->counters_before);
}

/* More messages, outside the timing, that UCP is asked about */
static void perf_churn_describe(perf_churn_t *churn,
                                char protocol[PERF_TEXT_MAX])
{
    int allocates = (churn->buffer.base == 0);

    if (allocates) {
        perf_buffer_acquire(&churn->buffer);
    }

    churn->protocol = protocol;
    perf_churn_move(churn, 0);
    churn->protocol = NULL;
    perf_probe_fragments(&churn->conn, &churn->buffer, 0, protocol);
    if (allocates) {
        perf_buffer_release(&churn->buffer);
    }
}

void perf_churn_report(perf_churn_t *churn, uint64_t messages,
                       perf_record_t *record)
{
    char protocol[PERF_TEXT_MAX] = "";
    uint64_t rc_bytes;

    rc_bytes = perf_conn_report_counters(&churn->conn, &churn->counters_before,
                                         record);

    perf_churn_describe(churn, protocol);
    if (churn->is_client) {
        perf_record_add_number(record, "iterations", messages);
        perf_allocator_report(&churn->allocator, record);
        perf_evidence_report_transport(protocol, rc_bytes,
                                       (double)messages * churn->buffer.size,
                                       record);
    }
}

void perf_churn_verify(perf_churn_t *churn, uint64_t count,
                       perf_record_t *record)
{
    if (!(churn->params->flags & PERF_FLAG_VERIFY)) {
        count = 0;
    }

    for (churn->seed = count; churn->seed > 0; --churn->seed) {
        perf_churn_move(churn, 0);
    }

    if (churn->is_client) {
        perf_record_add_number(record, "verified_messages", count);
    }
}
