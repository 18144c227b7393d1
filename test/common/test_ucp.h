/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_UCP_H_
#define TEST_UCP_H_

/* Two processes with a UCP endpoint to each other, which run one function */

#include "test_ucx.h"

#include <ucp/api/ucp.h>

typedef struct {
    const char *tls; /* UCX_TLS; NULL leaves it unset */
    bool peer_error_mode;
    bool threads;   /* UCS_THREAD_MODE_MULTI */
    bool no_wakeup; /* The "self" transport has none */
    bool second_has_no_context;

    /* Optional. Each process calls the first before any CUDA call, and the
     * second with its peer's address. */
    void (*prepare)(bool is_first);
    void (*edit_address)(void *address, size_t length);
} test_ucp_options_t;

typedef struct {
    bool is_first; /* The test's own process, not the one that it started */
    const test_ucp_options_t *options;
    test_peer_t *peer; /* NULL if there is only one process */
    CUcontext cuda;
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;            /* A test that closes it sets it to NULL */
    ucs_status_t error;     /* What the error handler was told */
    void (*on_error)(void); /* If set, the error handler calls it */
    bool peer_is_dead;
} test_ucp_t;

/* A buffer of the other process */
typedef struct {
    uint64_t address;
    ucp_mem_h memh;
    ucp_rkey_h rkey;
} test_ucp_window_t;

void test_ucp_run_pair(const test_ucp_options_t *options,
                       void (*func)(test_ucp_t *ucp));

/* One process, whose endpoint leads to its own worker */
void test_ucp_run_alone(const test_ucp_options_t *options,
                        void (*func)(test_ucp_t *ucp));

/* One more endpoint to this process's worker. The caller closes it. */
ucp_ep_h test_ucp_connect_to_self(test_ucp_t *ucp);

/* Progresses until both processes have called it */
void test_ucp_barrier(test_ucp_t *ucp);

/* Progresses until the request ends, and frees it */
ucs_status_t test_ucp_wait(test_ucp_t *ucp, ucs_status_ptr_t request);

/* The same, but sleeps on the worker's descriptor whenever it may */
ucs_status_t test_ucp_wait_asleep(test_ucp_t *ucp, ucs_status_ptr_t request);

/* Both processes call these */
void test_ucp_window_open(test_ucp_t *ucp, CUdeviceptr buffer, size_t length,
                          test_ucp_window_t *window);
void test_ucp_window_close(test_ucp_t *ucp, test_ucp_window_t *window);

/* The first process calls this. The second must not use the pair any more. */
void test_ucp_kill_peer(test_ucp_t *ucp);

extern const ucp_request_param_t test_ucp_no_param;

#endif
