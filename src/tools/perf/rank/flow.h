/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_FLOW_H_
#define PERF_FLOW_H_

#include "conn.h"

typedef enum {
    PERF_FLOW_TAG,
    PERF_FLOW_PUT,
    PERF_FLOW_GET,
    PERF_FLOW_OP_LAST
} perf_flow_op_t;

/* The same on both ends of a flow */
typedef struct {
    perf_flow_op_t op;
    size_t size;
    size_t num_slots;
    const size_t *sizes; /* Of each slot's message; or NULL */
    size_t source_shift;
    size_t destination_shift;
} perf_flow_shape_t;

/**
 * This rank's end of the messages from one rank to another, each from a slot
 * to the same slot. The initiator sends, puts or gets; the target receives, or
 * only lends its memory.
 */
typedef struct {
    const perf_flow_shape_t *shape;
    perf_conn_t *conn;
    unsigned peer;
    int is_initiator;
    int is_source;
    uint64_t id; /* The same on both ends, and on no other flow */

    perf_buffer_t *buffer;

    uint64_t pending;
    uint64_t messages; /* These two count what the initiator has posted */
    uint64_t bytes;
    char *protocol;  /* If set, the next request describes itself here */
    void *described; /* That request, until it completes */
} perf_flow_t;

/* Allocate the buffer of a flow that has its shape, conn, peer and role */
void perf_flow_open(perf_flow_t *flow);

/**
 * All ranks call this together, once for each rank in turn: that rank learns
 * the keys of its targets. `flows` are all those of one connection.
 */
void perf_flow_share_keys(perf_flow_t *flows, size_t count, unsigned initiator);

/* Start this end's part, if it has one, in the message of a slot */
void perf_flow_post(perf_flow_t *flow, size_t slot);

/* The same for several slots in a row */
void perf_flow_post_slots(perf_flow_t *flow, size_t first, size_t count);

/* Wait for all that this end has posted; puts and gets end with one flush */
void perf_flow_finish(perf_flow_t *flow);

/* Return once the other end of each flow has called this too */
void perf_flow_meet(perf_flow_t *flows, size_t count);

/* Give the source a new pattern, and the destination its complement */
void perf_flow_fill(const perf_flow_t *flow, uint64_t pattern);

/* Returns the number of messages that this end checked */
uint64_t perf_flow_verify(const perf_flow_t *flow, uint64_t pattern);

#endif
