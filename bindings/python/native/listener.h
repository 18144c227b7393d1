/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_LISTENER_H_
#define UCX_PY_LISTENER_H_

#include "object.h"

/* The path is bytes */
PyObject *ucx_py_listener_new(ucp_ext_list_worker_h worker, PyObject *path);

#endif
