/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_DATA_H_
#define UCX_PY_DATA_H_

/* Moves the arrays of a matched send and receive. Between GPUs the receiver
 * reads them by get. It asks for the others as tag messages. */

#include "message.h"

/* A failure of either is noted in the peer */
void ucx_py_data_receive(ucx_py_request_t *request,
                         const ucx_py_message_t *manifest);

void ucx_py_data_send(ucx_py_request_t *request,
                      const ucx_py_message_t *data_request);

#endif
