/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What the ranks do together to learn which transport carried the data */

#include "conn.h"
#include "evidence.h"

#include <string.h>

/* No test has a message under way meanwhile, so any tag will do */
#define PERF_PROBE_TAG 0

/* UCP's default fragments in GPU memory and in host memory */
static const size_t perf_probe_lengths[] = {4 << 20, 512 << 10};

void perf_conn_probe_fragments(perf_conn_t *conn, const perf_buffer_t *buffer,
                               uint32_t op_flags)
{
    void *message = perf_buffer_slot(buffer, 0);

    for (size_t i = 0; i < ucs_static_array_size(perf_probe_lengths); ++i) {
        size_t length             = perf_probe_lengths[i];
        char found[PERF_TEXT_MAX] = "";

        if ((length < buffer->size) && conn->is_client) {
            perf_conn_send(conn, message, length, PERF_PROBE_TAG, op_flags,
                           found);
        } else if (length < buffer->size) {
            perf_conn_recv(conn, message, length, PERF_PROBE_TAG, op_flags);
        }

        if ((strstr(conn->protocol, PERF_READ_PLANNED) != NULL) &&
            (strstr(found, PERF_READ_REFUSED) != NULL)) {
            memcpy(conn->protocol, found, sizeof(found));
        }
    }
}

void perf_conn_report_transport(perf_conn_t *conn, double payload,
                                perf_record_t *record)
{
    uint64_t rc_bytes = perf_conn_sum(
            conn,
            perf_evidence_report_counters(&conn->before, &conn->after, record));

    if (conn->is_client) {
        perf_evidence_report_transport(conn->protocol, rc_bytes, payload,
                                       record);
    }
}
