/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_PROBE_H_
#define PERF_PROBE_H_

#include "buffer.h"
#include "conn.h"

/**
 * Correct a protocol that says that the server reads the client's buffer.
 *
 * A receiver that cannot map it asks for a large message in fragments, which
 * the sender's request does not show. A message of one fragment does, and its
 * protocol is then the result. Both sides call this, the client with its source
 * and the server with its destination, whose first slot is overwritten.
 */
void perf_probe_fragments(perf_conn_t *conn, const perf_buffer_t *buffer,
                          uint32_t op_flags, char protocol[PERF_TEXT_MAX]);

#endif
