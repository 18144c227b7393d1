/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_CONN_H_
#define PERF_CONN_H_

#include "buffer.h"

#include <tools/perf/lib/wire.h>
#include <ucp_ext/ucp_ext.h>

/* Tests may use every tag but this one */
#define PERF_CONN_TOKEN_TAG UINT64_MAX

/* Progress until the condition holds, polling or sleeping as -E says */
#define PERF_CONN_WAIT(_conn, _condition) \
    for (unsigned _idle = 0; !(_condition);) { \
        _idle = perf_conn_progress(_conn, _idle, -1); \
    }

/* A UCP worker with an endpoint to every other rank */
typedef struct perf_conn {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ext_worker_h ext; /* If set, progress and sleep go through it */
    ucp_ep_h eps[PERF_MAX_RANKS];
    struct perf_conn *partner; /* If set, progress and sleep cover it too */
    uint64_t flags;            /* Of the case */
    int is_client;
    unsigned peer; /* The other rank of two; or the only rank */
    int event_fd;
    int closing;
    int owns_context;

    test_allocator_t *allocator;
    ucp_mem_h memhs[2 * PERF_MAX_RANKS];
    unsigned num_memhs;

    /* What each rank has lent */
    uint64_t remote_bases[PERF_MAX_RANKS];
    ucp_rkey_h rkeys[PERF_MAX_RANKS];

    /* The evidence: counters around the timed run, and a protocol */
    perf_record_t before;
    perf_record_t after;
    char protocol[PERF_TEXT_MAX];
} perf_conn_t;

/* All ranks call open, close, gather and the like together */
void perf_conn_open(perf_conn_t *conn, const perf_case_t *params,
                    uint64_t features, ucs_thread_mode_t thread_mode);

/* Another worker in the context of a serialized one; close it first */
void perf_conn_open_sibling(perf_conn_t *conn, const perf_conn_t *first);

/* Also releases its stream-aware worker, keys and registrations */
void perf_conn_close(perf_conn_t *conn);

/* Connect two workers that one thread drives, each as the other's own rank */
void perf_conn_link(perf_conn_t *first, perf_conn_t *second);

/* Before either is closed */
void perf_conn_unlink(perf_conn_t *first, perf_conn_t *second);

/* Gather as in rank.h, while serving the peers that are not there yet */
void perf_conn_gather(perf_conn_t *conn, const void *data, size_t length,
                      perf_msg_t parts[PERF_MAX_RANKS]);

/* Every rank learns the value of each */
void perf_conn_gather_value(perf_conn_t *conn, uint64_t value,
                            uint64_t values[PERF_MAX_RANKS]);

uint64_t perf_conn_sum(perf_conn_t *conn, uint64_t value);

void perf_conn_barrier(perf_conn_t *conn);

/**
 * One turn of a waiting loop.
 *
 * @param idle     What the previous turn returned; 0 for the first.
 * @param wake_fd  Also ends a sleep when it is readable; or -1.
 */
unsigned perf_conn_progress(perf_conn_t *conn, unsigned idle, int wake_fd);

/* Wait for what a UCP call returned, check its status and free it. A send, put
 * or get names its protocol there, unless that is NULL. */
void perf_conn_complete(perf_conn_t *conn, ucs_status_ptr_t request,
                        const char *what, char *protocol);

/* The same for what a stream-aware call returned */
void perf_conn_complete_ext(perf_conn_t *conn, ucs_status_ptr_t request,
                            const char *what);

void perf_conn_flush(perf_conn_t *conn, unsigned rank);

/* These two wait for a tag message to or from the peer */
void perf_conn_send(perf_conn_t *conn, const void *data, size_t length,
                    ucp_tag_t tag, uint32_t op_flags, char *protocol);

void perf_conn_recv(perf_conn_t *conn, void *data, size_t length, ucp_tag_t tag,
                    uint32_t op_flags);

/* A token is an empty UCP message: a signal that is fast enough to be timed */
void perf_conn_send_token(perf_conn_t *conn, unsigned rank);

void perf_conn_recv_token(perf_conn_t *conn);

/* Register GPU memory, until perf_conn_unmap() or the close */
ucp_mem_h perf_conn_map(perf_conn_t *conn, CUdeviceptr address, size_t length);

void perf_conn_unmap(perf_conn_t *conn);

/* A registered buffer from the case's allocator */
perf_buffer_t *perf_conn_buffer(perf_conn_t *conn, size_t size,
                                size_t num_slots, size_t shift);

/* Each rank lends memory unless memh is NULL, and borrowers get the keys */
void perf_conn_lend(perf_conn_t *conn, ucp_mem_h memh, CUdeviceptr base,
                    int borrows);

/**
 * Correct a protocol that says that the server reads the client's buffer.
 *
 * A receiver that cannot map it asks for a large message in fragments, which
 * the sender's request does not show. A message of one fragment does, and its
 * protocol is then the result. The client calls this with its source, and the
 * server with its destination, whose first slot is overwritten.
 */
void perf_conn_probe_fragments(perf_conn_t *conn, const perf_buffer_t *buffer,
                               uint32_t op_flags);

/* Add the evidence, given the bytes that the client says were moved */
void perf_conn_report_transport(perf_conn_t *conn, double payload,
                                perf_record_t *record);

/* Where a slot of this buffer lies in the one that a rank has lent */
static inline uint64_t perf_conn_remote_slot(const perf_conn_t *conn,
                                             unsigned rank,
                                             const perf_buffer_t *buffer,
                                             size_t slot)
{
    return conn->remote_bases[rank] + perf_buffer_offset(buffer, slot);
}

#endif
