/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_PEER_H_
#define UCX_PY_PEER_H_

#include "object.h"

/* Takes the handle over */
PyObject *ucx_py_peer_new(ucp_ext_list_peer_h handle);

/* The object must be a Peer */
ucp_ext_list_peer_h ucx_py_peer_handle(PyObject *peer);

#endif
