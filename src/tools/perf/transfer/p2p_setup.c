/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "p2p.h"

#include <tools/perf/lib/util.h>
#include <tools/perf/rank/rank.h>

#include <inttypes.h>
#include <sys/param.h>

/* A default window stops growing here: more adds set-up time, not bandwidth */
#define PERF_P2P_DEFAULT_WINDOW_BYTES (UINT64_C(1) << 30)

/* A side takes this much of the free memory at most: both may share a GPU */
#define PERF_P2P_MEMORY_PERCENT 45

/* The number of slots that both sides have room for */
static uint64_t perf_p2p_slots_that_fit(perf_p2p_t *p2p)
{
    size_t buffers = p2p->pingpong ? 2 : 1;
    size_t room    = perf_buffer_room(p2p->params->size, buffers,
                                      PERF_P2P_MEMORY_PERCENT);
    uint64_t slots[PERF_MAX_RANKS];

    perf_conn_gather_value(&p2p->conn, room / buffers, slots);
    if (MIN(slots[0], slots[1]) == 0) {
        perf_fatal("the %s is out of step", perf_rank_name(p2p->conn.peer));
    }

    return MIN(slots[0], slots[1]);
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
        if (p2p->conn.is_client) {
            perf_note("-O %" PRIu64 " at %s does not fit in GPU memory; using "
                      "%" PRIu64,
                      window, perf_format_size(params->size, size), limit);
        }

        window = limit;
    }

    return window;
}

void perf_p2p_open(perf_p2p_t *p2p, const perf_case_t *params)
{
    const perf_p2p_op_t *op = params->test->arg;
    int pingpong            = (params->test->window == 0);
    perf_conn_t *conn       = &p2p->conn;
    const perf_buffer_t *lent;
    int is_source;

    *p2p = (perf_p2p_t){.op       = op,
                        .params   = params,
                        .pingpong = pingpong,
                        /* The hint that ucx_perftest gives UCP too */
                        .op_flags = pingpong ? 0 : UCP_OP_ATTR_FLAG_MULTI_SEND};

    perf_conn_open(conn, params, op->features, UCS_THREAD_MODE_SINGLE);
    p2p->ep     = conn->eps[conn->peer];
    p2p->window = perf_p2p_choose_window(p2p);
    is_source   = (conn->is_client != (op->kind == PERF_P2P_GET));
    if (pingpong || is_source) {
        p2p->source = perf_conn_buffer(conn, params->size, p2p->window, 0);
    }

    if (pingpong || !is_source) {
        p2p->destination = perf_conn_buffer(conn, params->size, p2p->window, 0);
    }

    if (op->kind != PERF_P2P_TWO_SIDED) {
        lent = (op->kind == PERF_P2P_PUT) ? p2p->destination : p2p->source;
        perf_conn_lend(conn, (lent != NULL) ? lent->memh : NULL,
                       (lent != NULL) ? lent->base : 0, 1);
    }

    if (op->prepare != NULL) {
        op->prepare(p2p);
    }

    perf_conn_barrier(conn);
}
