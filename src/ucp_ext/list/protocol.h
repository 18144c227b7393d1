/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_PROTOCOL_H_
#define UCX_PY_PROTOCOL_H_

/* Matches sends with receives, and takes them through the handshake:
 *
 *     sender                          receiver
 *     its streams are done
 *              --- MANIFEST -->       its streams are done; it starts the gets
 *              <-- REQUEST_DATA ---   if some arrays go as tag messages
 *              <-- DONE ---           all arrays are here
 *     complete --- ACK -->            complete
 */

#include "message.h"

/* Queues a new request behind the others of its tag */
void ucx_py_protocol_post(ucx_py_request_t *request);

/* Takes a request further whose operations have all completed */
void ucx_py_protocol_advance(ucx_py_request_t *request);

/* Takes the message over */
void ucx_py_protocol_handle(ucx_py_peer_t *peer, ucx_py_message_t *message);

void ucx_py_protocol_cancel(ucx_py_request_t *request);

#endif
