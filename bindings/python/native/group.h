/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_GROUP_H_
#define UCX_PY_GROUP_H_

#include "object.h"

#include <ucp_ext/ucp_ext_coll.h>

typedef struct {
    PyObject base;
    ucp_ext_coll_request_h handle;
} ucx_py_collective_t;

extern ucx_py_class_t ucx_py_group_class, ucx_py_collective_class;

PyObject *ucx_py_set_last_call(PyObject *module, PyObject *text);

#endif
