/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_LISTENER_H_
#define UCP_EXT_LIST_LISTENER_H_

/* A client reads the listener's file, connects to the worker that it names, and
 * greets that with its own address. The worker then connects back, and keeps
 * the peer for an accept. */

#include "types.h"

/* Does nothing if the peer has just greeted that listener */
void ucp_ext_list_listener_greet(ucp_ext_list_peer_t *peer,
                                 uint64_t listener_id);

/* Answers greetings, and returns how many */
unsigned ucp_ext_list_listeners_progress(ucp_ext_list_worker_t *worker)
        UCX_CUDA_REQUIRES(worker->lock);

void ucp_ext_list_listeners_shut(ucp_ext_list_worker_t *worker)
        UCX_CUDA_REQUIRES(worker->lock);

#endif
