/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_PEER_H_
#define UCX_PY_PEER_H_

#include "object.h"

PyObject *ucx_py_peer_connect(ucp_ext_list_worker_h worker, PyObject *address);

#endif
