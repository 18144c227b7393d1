/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_OPERATION_H_
#define UCP_EXT_LIST_OPERATION_H_

/* What the callbacks of UCP and of the waiter may do. They only take note, and
 * progress acts afterwards, so that no UCP call is made inside another. */

#include "types.h"

#include <common/clock.h>
#include <common/invariant.h>

/* A dead peer's last messages may come in after the failure, on another socket.
 * They are read until progress is idle, or for this long. */
#define UCP_EXT_LIST_FAILURE_DELAY (10 * UCX_CUDA_MSEC)

static inline void ucp_ext_list_note_failure(ucp_ext_list_peer_t *peer,
                                             ucs_status_t status)
{
    if ((status == UCS_OK) || (peer->failure != UCS_OK)) {
        return;
    }

    peer->failure  = status;
    peer->deadline = ucx_cuda_now() + UCP_EXT_LIST_FAILURE_DELAY;
}

/* For a failure of the control endpoint */
static inline void ucp_ext_list_note_loss(ucp_ext_list_peer_t *peer,
                                          ucs_status_t status)
{
    peer->is_gone |= (status != UCS_OK);
    ucp_ext_list_note_failure(peer, status);
}

/* Has progress look at the request, once it has no operation in flight */
static inline void ucp_ext_list_note_ready(ucp_ext_list_request_t *request)
{
    ucp_ext_list_worker_t *worker = request->worker;

    UCX_CUDA_ASSERT_LOCKED(&worker->lock);
    if ((request->num_operations == 0) && !request->is_ready) {
        request->is_ready = 1;
        ucs_list_add_tail(&worker->ready, &request->ready_link);
    }
}

static inline void ucp_ext_list_note_completion(ucp_ext_list_request_t *request)
{
    UCX_CUDA_ASSERT(request->num_operations > 0);
    --request->num_operations;
    ucp_ext_list_note_ready(request);
}

/* For the end of a wait for a stream */
static inline void ucp_ext_list_note_stream(void *arg, ucs_status_t status)
{
    ucp_ext_list_request_t *request = arg;

    if (status != UCS_OK) {
        request->stream_status = status;
    }
    ucp_ext_list_note_completion(request);
}

#endif
