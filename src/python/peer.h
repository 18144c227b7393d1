/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_PEER_H_
#define UCX_PY_PEER_H_

/* A peer's endpoint, from its creation to its close. Each side sends CLOSE and
 * waits for the other's, so that no earlier message is lost with the socket. */

#include "types.h"

ucs_status_t ucx_py_peer_create(ucx_py_worker_t *worker, const void *address,
                                size_t address_length, ucp_tag_t send_tag,
                                ucp_tag_t receive_tag, ucx_py_peer_t **peer_p);

/* Begins the close, and fails the requests. Later calls do nothing. */
void ucx_py_peer_close(ucx_py_peer_t *peer, const char *format, ...)
        __attribute__((format(printf, 2, 3)));

void ucx_py_peer_handle_close(ucx_py_peer_t *peer,
                              const ucx_py_message_t *message);

/* Acts on a failure, and takes a close further, at last out of the worker's
 * list. Returns whether it did anything. */
unsigned ucx_py_peer_progress(ucx_py_peer_t *peer, int is_idle);

/* Whether it needs progress even if no descriptor becomes readable */
static inline int ucx_py_peer_has_deadline(const ucx_py_peer_t *peer)
{
    return (peer->state != UCX_PY_PEER_OPEN) || (peer->failure != UCS_OK);
}

#endif
