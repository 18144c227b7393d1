/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The memory that a connection registers, and lends to its peers */

#include "conn.h"
#include "rank.h"

#include <tools/perf/lib/util.h>

ucp_mem_h perf_conn_map(perf_conn_t *conn, CUdeviceptr address, size_t length)
{
    ucp_mem_map_params_t params = {
            .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                          UCP_MEM_MAP_PARAM_FIELD_LENGTH,
            .address = (void *)address,
            .length  = length};
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_MEM_TYPE};
    ucp_mem_h memh;

    PERF_UCX(ucp_mem_map(conn->context, &params, &memh));

    /* UCX would go on to crash in a memcpy */
    PERF_UCX(ucp_mem_query(memh, &attr));
    if (attr.mem_type == UCS_MEMORY_TYPE_HOST) {
        perf_fatal("UCX takes GPU memory for host memory: it needs its CUDA "
                   "modules, and UCX_TLS must not leave out cuda_copy");
    }

    conn->memhs[conn->num_memhs++] = memh;
    return memh;
}

void perf_conn_unmap(perf_conn_t *conn)
{
    while (conn->num_memhs > 0) {
        PERF_UCX(ucp_mem_unmap(conn->context, conn->memhs[--conn->num_memhs]));
    }
}

perf_buffer_t *perf_conn_buffer(perf_conn_t *conn, size_t size,
                                size_t num_slots, size_t shift)
{
    perf_buffer_t *buffer = perf_buffer_create(conn->allocator, size, num_slots,
                                               shift);

    buffer->memh = perf_conn_map(conn, buffer->base, buffer->length);
    return buffer;
}

void perf_conn_lend(perf_conn_t *conn, ucp_mem_h memh, CUdeviceptr base,
                    int borrows)
{
    perf_msg_t keys[PERF_MAX_RANKS];
    uint64_t bases[PERF_MAX_RANKS];
    size_t length = 0;
    void *key     = NULL;

    if (memh != NULL) {
        PERF_UCX(ucp_rkey_pack(conn->context, memh, &key, &length));
    }

    perf_conn_gather_value(conn, base, bases);
    perf_conn_gather(conn, key, length, keys);
    for (unsigned rank = 0; borrows && (rank < perf_rank_count()); ++rank) {
        if ((rank != perf_rank_index()) && (keys[rank].length > 0)) {
            conn->remote_bases[rank] = bases[rank];
            PERF_UCX(ucp_ep_rkey_unpack(conn->eps[rank], keys[rank].data,
                                        &conn->rkeys[rank]));
        }
    }

    perf_rank_gather_free(keys);
    if (key != NULL) {
        ucp_rkey_buffer_release(key);
    }
}
