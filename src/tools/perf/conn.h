/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_CONN_H_
#define PERF_CONN_H_

#include "case.h"
#include "wire.h"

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
    int event_fd;
    int closing;
    int owns_context;
} perf_conn_t;

/* All ranks call open, close, gather and the like together */
void perf_conn_open(perf_conn_t *conn, const perf_case_t *params,
                    uint64_t features, ucs_thread_mode_t thread_mode);

/* Another worker in the context of a serialized one; close it first */
void perf_conn_open_sibling(perf_conn_t *conn, const perf_conn_t *first);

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

/* Both ranks of a pair add their counters since `before` to the record. Returns
 * what cuda_rc copied on the two together. */
uint64_t perf_conn_report_counters(perf_conn_t *conn, perf_record_t *before,
                                   perf_record_t *record);

void perf_conn_barrier(perf_conn_t *conn);

/**
 * One turn of a waiting loop.
 *
 * @param idle     What the previous turn returned; 0 for the first.
 * @param wake_fd  Also ends a sleep when it is readable; or -1.
 */
unsigned perf_conn_progress(perf_conn_t *conn, unsigned idle, int wake_fd);

/* Wait for what a UCP call returned, check its status and free it */
void perf_conn_complete(perf_conn_t *conn, ucs_status_ptr_t request,
                        const char *what);

/* The same for a send, put or get, which names its protocol unless NULL */
void perf_conn_complete_described(perf_conn_t *conn, ucs_status_ptr_t request,
                                  const char *what, char *protocol);

/* The same for what a stream-aware call returned */
void perf_conn_complete_ext(perf_conn_t *conn, ucs_status_ptr_t request,
                            const char *what);

ucp_mem_h perf_conn_map_gpu_memory(perf_conn_t *conn, void *address,
                                   size_t length);

void perf_conn_flush(perf_conn_t *conn, unsigned rank);

/* A token is an empty UCP message: a signal that is fast enough to be timed */
void perf_conn_send_token(perf_conn_t *conn, unsigned rank);

void perf_conn_recv_token(perf_conn_t *conn);

#endif
