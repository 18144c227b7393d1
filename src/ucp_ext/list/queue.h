/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_QUEUE_H_
#define UCX_PY_QUEUE_H_

/* A peer's queues, one for each tag that has something waiting */

#include "types.h"

ucx_py_queue_t *ucx_py_queue_find(ucx_py_peer_t *peer, uint64_t tag);

/* Creates the queue if need be. NULL for lack of memory. */
ucx_py_queue_t *ucx_py_queue_get(ucx_py_peer_t *peer, uint64_t tag);

void ucx_py_queue_free_if_empty(ucx_py_peer_t *peer, uint64_t tag);

/* Frees the queues and their manifests, and leaves the requests alone */
void ucx_py_queue_free_all(ucx_py_peer_t *peer);

#endif
