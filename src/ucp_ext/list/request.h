/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_REQUEST_H_
#define UCX_PY_REQUEST_H_

/* A request's life. It *ends* when its result is known, and is *released* when
 * neither UCP nor the other side can touch its arrays any more. */

#include "types.h"

/* Checks the arrays, and begins to wait for the streams. If either fails, the
 * request has ended: it may have left a wait behind. */
ucs_status_t ucx_py_request_create(ucx_py_peer_t *peer,
                                   const ucx_py_post_params_t *params,
                                   ucx_py_request_t **request_p);

/* A failure is reported at once. A success is reported on release, so that the
 * program may reuse the arrays. The request must be in no queue. */
void ucx_py_request_end(ucx_py_request_t *request, ucs_status_t status,
                        const char *text);

/* Tells the program of the result, unless it knows already */
void ucx_py_request_report(ucx_py_request_t *request);

/* Python may free the request from here on */
void ucx_py_request_release(ucx_py_request_t *request);

#endif
