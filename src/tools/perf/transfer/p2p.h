/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_P2P_H_
#define PERF_P2P_H_

#include <tools/perf/rank/conn.h>

/*
 * The two-process tests that ucx_perftest has too. p2p.c sets them up and times
 * them, and p2p_ops.c holds what differs between the UCP operations.
 */

typedef struct perf_p2p perf_p2p_t;

typedef enum {
    PERF_P2P_TWO_SIDED,
    PERF_P2P_PUT,
    PERF_P2P_GET
} perf_p2p_kind_t;

typedef struct {
    const char *call; /* Names post() in errors */
    uint64_t features;
    perf_p2p_kind_t kind;

    /* Start the send, put or get of the message in a slot */
    ucs_status_ptr_t (*post)(perf_p2p_t *p2p, size_t slot,
                             const ucp_request_param_t *param);

    /* Start its receive; NULL if that takes no call */
    void (*receive)(perf_p2p_t *p2p, size_t slot);

    /* Optional */
    void (*prepare)(perf_p2p_t *p2p);
} perf_p2p_op_t;

struct perf_p2p {
    const perf_p2p_op_t *op;
    const perf_case_t *params;
    int pingpong;
    size_t window;

    perf_conn_t conn;
    ucp_ep_h ep;

    /* A side may lack one of these */
    perf_buffer_t *source;
    perf_buffer_t *destination;

    ucp_request_param_t post_param;
    uint32_t op_flags;
    int64_t posts_pending;
    int64_t receives_pending; /* Below zero if active messages come early */
    int describes;            /* If set, the next post gives the protocol */
    char *am_headers;         /* One for each slot */
    size_t am_header_length;
};

/* test->arg is a perf_p2p_op_t. A test without a window is a ping-pong. */
void perf_p2p_run(const perf_case_t *params, perf_record_t *record);

/* Connect, and allocate and register the buffers (p2p_setup.c) */
void perf_p2p_open(perf_p2p_t *p2p, const perf_case_t *params);

#endif
