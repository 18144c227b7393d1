/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef SIDE_H_
#define SIDE_H_

/* One side of a connection, and the arrays that it moves */

#include "ext_stream.h"

#include <ucp_ext/ucp_ext_list.h>

#include <stdatomic.h>

typedef struct {
    ucp_ext_list_worker_h worker;
    ucp_ext_list_peer_h peer;
} side_t;

typedef struct {
    size_t length;
    uint8_t bytes[4096];
} address_t;

void side_create(side_t *side);

address_t side_address(const side_t *side);

ucs_status_t side_try_connect(side_t *side, const address_t *address);

/* Gives up the side's earlier peer */
void side_connect(side_t *side, const side_t *other);

/* Creates the worker if need be, and connects to the other process's */
void side_connect_process(side_t *side, test_peer_t *process);

void side_close(side_t *side);

/* It holds the pattern of the seed, and leaves its memory for CUDA to tell */
ucp_ext_list_array_t array_create(bool is_on_gpu, size_t length, uint32_t seed);

void array_expect(const ucp_ext_list_array_t *array, uint32_t seed);

void array_free(const ucp_ext_list_array_t *array);

ucp_ext_list_request_h post_send(const side_t *side,
                                 const ucp_ext_list_array_t *arrays,
                                 size_t count, uint64_t tag);

ucp_ext_list_request_h post_recv(const side_t *side,
                                 const ucp_ext_list_array_t *arrays,
                                 size_t count, uint64_t tag);

ucp_ext_list_request_attr_t request_attr(ucp_ext_list_request_h request);

void request_expect_pending(ucp_ext_list_request_h request);

/* A release callback, whose argument is an atomic_int */
void count_release(void *count);

/* Frees the request, and returns once it is released */
void request_release(ucp_ext_list_request_h request);

/* Waits for this status and for a reason that has this text, then releases */
void request_finish(ucp_ext_list_request_h request, ucs_status_t status,
                    const char *text);

static inline void request_succeeds(ucp_ext_list_request_h request)
{
    request_finish(request, UCS_OK, "");
}

void expect_error(const char *text);

#endif
