/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "probe.h"
#include "evidence.h"
#include "rank.h"

#include <string.h>

/* No test has a message under way meanwhile, so any tag will do */
#define PERF_PROBE_TAG 0

/* UCP's default fragments in GPU memory and in host memory */
static const size_t perf_probe_lengths[] = {4 << 20, 512 << 10};

static void perf_probe_send(perf_conn_t *conn, const void *message,
                            size_t length, uint32_t op_flags,
                            char protocol[PERF_TEXT_MAX])
{
    const ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL | op_flags};
    char found[PERF_TEXT_MAX] = "";

    perf_conn_complete_described(conn,
                                 ucp_tag_send_nbx(conn->eps[PERF_RANK_SERVER],
                                                  message, length,
                                                  PERF_PROBE_TAG, &param),
                                 "ucp_tag_send_nbx", found);
    if ((strstr(protocol, PERF_READ_PLANNED) != NULL) &&
        (strstr(found, PERF_READ_REFUSED) != NULL)) {
        memcpy(protocol, found, sizeof(found));
    }
}

void perf_probe_fragments(perf_conn_t *conn, const perf_buffer_t *buffer,
                          uint32_t op_flags, char protocol[PERF_TEXT_MAX])
{
    const ucp_request_param_t param = {.op_attr_mask = op_flags};
    void *message = perf_buffer_at(buffer, perf_buffer_offset(buffer, 0));
    size_t i, length;

    for (i = 0; i < ucs_static_array_size(perf_probe_lengths); ++i) {
        length = perf_probe_lengths[i];
        if (length >= buffer->size) {
            continue;
        }

        if (perf_rank_index() == PERF_RANK_CLIENT) {
            perf_probe_send(conn, message, length, op_flags, protocol);
        } else {
            perf_conn_complete(conn,
                               ucp_tag_recv_nbx(conn->worker, message, length,
                                                PERF_PROBE_TAG, UINT64_MAX,
                                                &param),
                               "ucp_tag_recv_nbx");
        }
    }
}
