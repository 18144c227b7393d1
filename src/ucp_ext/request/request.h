/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_REQUEST_H_
#define UCP_EXT_REQUEST_H_

#include "worker.h"

typedef enum {
    UCP_EXT_OP_TAG_SEND,
    UCP_EXT_OP_TAG_RECV,
    UCP_EXT_OP_AM_SEND,
    UCP_EXT_OP_AM_RECV,
    UCP_EXT_OP_PUT,
    UCP_EXT_OP_GET,
    UCP_EXT_OP_EP_FLUSH,
    UCP_EXT_OP_WORKER_FLUSH,
    UCP_EXT_OP_EP_CLOSE
} ucp_ext_op_kind_t;

/* The arguments of a UCP call */
typedef struct {
    ucp_ext_op_kind_t kind;
    ucp_ep_h ep;
    void *buffer;
    size_t count;
    union {
        struct {
            ucp_tag_t value;
            ucp_tag_t mask;
        } tag;
        struct {
            unsigned id;
            const void *header;
            size_t header_length;
        } am;
        void *data_desc;
        struct {
            uint64_t address;
            ucp_rkey_h rkey;
        } remote;
    };
} ucp_ext_op_t;

typedef enum {
    UCP_EXT_REQUEST_WAITING,  /* For its stream, or for its turn */
    UCP_EXT_REQUEST_STARTING, /* Some thread is in its UCP call */
    UCP_EXT_REQUEST_STARTED,
    UCP_EXT_REQUEST_COMPLETED
} ucp_ext_request_state_t;

typedef struct {
    /* Constant, except that a forced close changes a waiting close's flags */
    ucp_ext_worker_h ext;
    ucp_ext_op_t op;
    ucp_request_param_t param; /* The caller's parameters */
    atomic_uint refs; /* One each for the caller, the operation and its wait */

    /* Under the worker's lock, though UCP's callback writes `received` before
     * it locks */
    ucp_ext_request_state_t state;
    ucp_ext_wait_t *wait; /* NULL once the wait's callback has run */
    void *ucp_request;
    unsigned num_cancels; /* Cancels in progress, which use ucp_request */
    int wants_cancel;     /* Cancel as soon as the UCP call has returned */
    ucs_status_t result;  /* UCS_INPROGRESS until it is known */
    ucp_tag_recv_info_t received;
    ucp_ext_ticket_t ticket;
    ucs_list_link_t link;

    /* The result, for any thread. Storing it publishes completed_at and
     * `received`. The other plain fields below are set once. */
    _Atomic ucs_status_t status;
    atomic_int is_freed;
    uint64_t posted_at;
    atomic_uint_fast64_t started_at; /* Zero until the operation starts */
    uint64_t completed_at;
    uint64_t trace_range;
    void *header; /* Our copy of an active message's header, or NULL */
} ucp_ext_request_t;

/* Starts with one reference, the operation's. NULL for lack of memory. */
ucp_ext_request_t *ucp_ext_request_create(ucp_ext_worker_h ext,
                                          const ucp_ext_op_t *op,
                                          const ucp_request_param_t *param);

void ucp_ext_request_release(ucp_ext_request_t *request);

/* Tells the caller the result, and releases the operation's reference */
void ucp_ext_request_complete(ucp_ext_request_t *request)
        UCX_CUDA_EXCLUDES(request->ext->lock);

/* Completes a request that its caller has not seen yet. Returns the value for
 * the public call to return. */
ucs_status_ptr_t ucp_ext_request_complete_at_once(ucp_ext_request_t *request);

static inline uint32_t ucp_ext_param_flags(const ucp_request_param_t *param)
{
    return ((param != NULL) &&
            (param->op_attr_mask & UCP_OP_ATTR_FIELD_FLAGS)) ?
                   param->flags :
                   0;
}

#endif
