/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_REQUEST_H_
#define UCX_PY_REQUEST_H_

#include "arrays.h"

/* Returns a request, which keeps the arrays' owners until its release. Without
 * arrays, it is a probe. */
PyObject *ucx_py_request_post(ucp_ext_list_peer_h peer, ucx_py_arrays_t *arrays,
                              const ucp_ext_list_params_t *params);

/* A converter for "O&", from a request or None */
int ucx_py_to_request(PyObject *request, void *handle_p);

/* Gives up the owners of the dropped requests that have been released since */
void ucx_py_request_free_dropped(void);

#endif
