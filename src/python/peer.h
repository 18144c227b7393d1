/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_PEER_H_
#define UCX_PY_PEER_H_

/* A peer's endpoints, from their creation to their close. A request that the
 * other side may touch keeps its arrays until that side says CLOSED, or dies.
 * Each side takes these steps:
 *
 * 1. It fails its requests, and sends CLOSE once its tag sends have ended.
 * 2. It closes the data endpoint, which stops its copies. With tag receives in
 *    flight that waits for the other's CLOSE, because UCP would reuse their
 *    staging buffers while the other side writes to them.
 * 3. It sends CLOSED once all its copies have ended.
 * 4. After the other's CLOSED, it closes the control endpoint.
 */

#include "types.h"

ucs_status_t ucx_py_peer_create(ucx_py_worker_t *worker, const void *address,
                                ucp_tag_t send_tag, ucp_tag_t receive_tag,
                                ucx_py_peer_t **peer_p);

/* Begins the close, and fails the requests. Later calls do nothing. */
void ucx_py_peer_close(ucx_py_peer_t *peer, const char *format, ...)
        __attribute__((format(printf, 2, 3)));

/* Acts on a failure, and takes a close further, at last out of the worker's
 * list. Returns whether it did anything. */
unsigned ucx_py_peer_progress(ucx_py_peer_t *peer, int is_idle);

/* Whether it needs progress even if no descriptor becomes readable */
int ucx_py_peer_needs_polling(const ucx_py_peer_t *peer);

#endif
