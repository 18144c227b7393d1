/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "allocator.h"
#include "buffer.h"
#include "case.h"
#include "conn.h"
#include "p2p.h"
#include "parse.h"
#include "rank.h"
#include "util.h"
#include "wire.h"

#include <tools/perf/gpu/test_alloc.h>

#include <inttypes.h>
#include <stdlib.h>

/* A default window stops growing here: more adds set-up time, not bandwidth */
#define PERF_P2P_DEFAULT_WINDOW_BYTES (UINT64_C(1) << 30)

/* A side takes this much of the free memory at most: both may share a GPU */
#define PERF_P2P_MEMORY_PERCENT 45

/* The number of slots that both sides have room for */
static uint64_t perf_p2p_slots_that_fit(perf_p2p_t *p2p)
{
    size_t slot_bytes = perf_buffer_stride(p2p->params->size) *
                        (p2p->pingpong ? 2 : 1);
    uint64_t slots[PERF_MAX_RANKS];
    size_t available, total;

    PERF_CUDA(cuMemGetInfo(&available, &total));
    slots[0] = available / 100 * PERF_P2P_MEMORY_PERCENT / slot_bytes;
    if (slots[0] == 0) {
        perf_fatal("-s: a message of this size does not fit; the GPU has %zu "
                   "MiB free",
                   available >> 20);
    }

    perf_conn_gather_value(&p2p->conn, slots[0], slots);
    if ((slots[0] == 0) || (slots[1] == 0)) {
        perf_fatal("the %s is out of step", perf_rank_name(p2p->peer));
    }

    return (slots[0] < slots[1]) ? slots[0] : slots[1];
}

static size_t perf_p2p_choose_window(perf_p2p_t *p2p)
{
    const perf_case_t *params = p2p->params;
    uint64_t limit            = perf_p2p_slots_that_fit(p2p);
    uint64_t window           = p2p->pingpong ? 1 : params->window;
    char size[PERF_SIZE_TEXT_MAX];

    if (window == PERF_AUTO) {
        window = params->test->window;
        while ((window > 1) &&
               ((window > limit) ||
                (window * params->size > PERF_P2P_DEFAULT_WINDOW_BYTES))) {
            window /= 2;
        }
    } else if (window > limit) {
        if (perf_rank_index() == PERF_RANK_CLIENT) {
            perf_note("-O %" PRIu64 " at %s does not fit in GPU memory; using "
                      "%" PRIu64,
                      window, perf_format_size(params->size, size), limit);
        }

        window = limit;
    }

    return window;
}

static ucp_mem_h perf_p2p_create_buffer(perf_p2p_t *p2p, perf_buffer_t *buffer)
{
    perf_buffer_create_from(buffer, &p2p->allocator, p2p->params->size,
                            p2p->window, 0);
    return perf_conn_map_gpu_memory(&p2p->conn, perf_buffer_at(buffer, 0),
                                    buffer->length);
}

static void perf_p2p_exchange_keys(perf_p2p_t *p2p)
{
    int is_put     = (p2p->op->kind == PERF_P2P_PUT);
    ucp_mem_h memh = is_put ? p2p->destination_memh : p2p->source_memh;
    perf_msg_t keys[PERF_MAX_RANKS];
    uint64_t bases[PERF_MAX_RANKS];
    size_t key_length = 0;
    void *key         = NULL;

    if (memh != NULL) {
        PERF_UCX(ucp_rkey_pack(p2p->conn.context, memh, &key, &key_length));
    }

    perf_conn_gather(&p2p->conn, key, key_length, keys);
    if (key != NULL) {
        ucp_rkey_buffer_release(key);
    }

    if (keys[p2p->peer].length > 0) {
        PERF_UCX(ucp_ep_rkey_unpack(p2p->ep, keys[p2p->peer].data, &p2p->rkey));
    }

    perf_rank_gather_free(keys);
    perf_conn_gather_value(&p2p->conn,
                           is_put ? p2p->destination.base : p2p->source.base,
                           bases);
    p2p->remote_base = bases[p2p->peer];
}

void perf_p2p_open(perf_p2p_t *p2p, const perf_case_t *params)
{
    const perf_p2p_op_t *op = params->test->arg;
    int pingpong            = (params->test->window == 0);
    int is_client           = (perf_rank_index() == PERF_RANK_CLIENT);
    int is_source = (op->kind == PERF_P2P_GET) ? !is_client : is_client;

    *p2p = (perf_p2p_t){.op       = op,
                        .params   = params,
                        .pingpong = pingpong,
                        .peer = is_client ? PERF_RANK_SERVER : PERF_RANK_CLIENT,
                        /* The hint that ucx_perftest gives UCP too */
                        .op_flags = pingpong ? 0 : UCP_OP_ATTR_FLAG_MULTI_SEND};

    perf_allocator_open(&p2p->allocator, params);
    perf_conn_open(&p2p->conn, params, op->features, UCS_THREAD_MODE_SINGLE);
    p2p->ep     = p2p->conn.eps[p2p->peer];
    p2p->window = perf_p2p_choose_window(p2p);

    if (pingpong || is_source) {
        p2p->source_memh = perf_p2p_create_buffer(p2p, &p2p->source);
    }

    if (pingpong || !is_source) {
        p2p->destination_memh = perf_p2p_create_buffer(p2p, &p2p->destination);
    }

    if (op->kind != PERF_P2P_TWO_SIDED) {
        perf_p2p_exchange_keys(p2p);
    }

    if (op->prepare != NULL) {
        op->prepare(p2p);
    }

    perf_conn_barrier(&p2p->conn);
}

void perf_p2p_close(perf_p2p_t *p2p)
{
    if (p2p->rkey != NULL) {
        ucp_rkey_destroy(p2p->rkey);
    }

    perf_conn_barrier(&p2p->conn);
    if (p2p->source_memh != NULL) {
        PERF_UCX(ucp_mem_unmap(p2p->conn.context, p2p->source_memh));
    }

    if (p2p->destination_memh != NULL) {
        PERF_UCX(ucp_mem_unmap(p2p->conn.context, p2p->destination_memh));
    }

    perf_conn_close(&p2p->conn);
    if (p2p->source.length > 0) {
        perf_buffer_destroy(&p2p->source);
    }

    if (p2p->destination.length > 0) {
        perf_buffer_destroy(&p2p->destination);
    }

    PERF_CUDA(test_allocator_cleanup(&p2p->allocator));
    free(p2p->op_data);
}
