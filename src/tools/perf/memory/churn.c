/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "churn.h"

#include <tools/perf/lib/util.h>
#include <tools/perf/rank/evidence.h>
#include <tools/perf/rank/rank.h>

/* The one bit that a tag may have, so that only the client needs to count */
#define PERF_CHURN_LAST UINT64_C(1)

void perf_churn_open(perf_churn_t *churn, const perf_case_t *params)
{
    perf_conn_open(&churn->conn, params, 0, UCS_THREAD_MODE_SINGLE);
    churn->buffer = perf_conn_buffer(&churn->conn, params->size, 1, 0);
    churn->seed   = 0;

    /* Messages name no registration; it was for its check of the type */
    perf_conn_unmap(&churn->conn);
}

static void perf_churn_send(perf_churn_t *churn, int is_last, char *protocol)
{
    if (churn->seed != 0) {
        perf_buffer_fill(churn->buffer, churn->seed);
    }

    perf_conn_send(&churn->conn, perf_buffer_slot(churn->buffer, 0),
                   churn->buffer->size, is_last ? PERF_CHURN_LAST : 0, 0,
                   protocol);
}

static int perf_churn_receive(perf_churn_t *churn)
{
    const ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
    ucp_tag_recv_info_t info = {0};
    ucs_status_ptr_t request;

    if (churn->seed != 0) {
        perf_buffer_poison(churn->buffer, churn->seed);
    }

    request = ucp_tag_recv_nbx(
            churn->conn.worker, perf_buffer_slot(churn->buffer, 0),
            churn->buffer->size, 0, ~PERF_CHURN_LAST, &param);
    if (UCS_PTR_IS_PTR(request)) {
        PERF_CONN_WAIT(&churn->conn, ucp_tag_recv_request_test(
                                             request, &info) != UCS_INPROGRESS);
    }

    perf_conn_complete(&churn->conn, request, "ucp_tag_recv_nbx", NULL);
    if (churn->seed != 0) {
        perf_buffer_verify(churn->buffer, churn->seed, 1);
    }

    return info.sender_tag == PERF_CHURN_LAST;
}

int perf_churn_move(perf_churn_t *churn, int is_last)
{
    int allocates = (churn->buffer->base == 0);

    if (allocates) {
        perf_buffer_acquire(churn->buffer);
    }

    if (churn->conn.is_client) {
        perf_churn_send(churn, is_last, NULL);
    } else {
        is_last = perf_churn_receive(churn);
    }

    if (allocates) {
        perf_buffer_release(churn->buffer);
    }

    return is_last;
}

void perf_churn_warm_up(perf_churn_t *churn, uint64_t count)
{
    for (uint64_t i = 1; i <= count; ++i) {
        perf_churn_move(churn, 0);
        perf_rank_progress("warm-up", i, count, perf_time_ns());
    }

    perf_conn_barrier(&churn->conn);
    perf_evidence_read_counters(&churn->conn.before);
}

/* More messages, outside the timing, that UCP is asked about */
static void perf_churn_describe(perf_churn_t *churn)
{
    int allocates = (churn->buffer->base == 0);

    if (allocates) {
        perf_buffer_acquire(churn->buffer);
    }

    if (churn->conn.is_client) {
        perf_churn_send(churn, 0, churn->conn.protocol);
    } else {
        perf_churn_receive(churn);
    }

    perf_conn_probe_fragments(&churn->conn, churn->buffer, 0);
    if (allocates) {
        perf_buffer_release(churn->buffer);
    }
}

void perf_churn_finish(perf_churn_t *churn, const perf_case_t *params,
                       uint64_t messages, uint64_t to_verify,
                       perf_record_t *record)
{
    uint64_t verified = (params->flags & PERF_FLAG_VERIFY) ? to_verify : 0;
    perf_conn_t *conn = &churn->conn;

    perf_evidence_read_counters(&conn->after);
    perf_conn_barrier(conn);
    perf_churn_describe(churn);
    for (churn->seed = verified; churn->seed > 0; --churn->seed) {
        perf_churn_move(churn, 0);
    }

    if (conn->is_client) {
        perf_record_add_number(record, "warmup",
                               PERF_CASE_COUNT(params, warmup));
        perf_record_add_number(record, "iterations", messages);
        perf_record_add_number(record, "chunk", conn->allocator->chunk_size);
    }

    perf_conn_report_transport(conn, (double)messages * params->size, record);
    if (conn->is_client) {
        perf_record_add_number(record, "verified_messages", verified);
    }

    perf_conn_close(conn);
}
