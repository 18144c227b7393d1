/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_GROUP_ARRAYS_H_
#define UCX_PY_GROUP_ARRAYS_H_

/* Reads a collective's tensors, and cuts them into its arrays */

#include "tensor.h"

#include <ucp_ext/ucp_ext_coll.h>

/* It starts as zeros, but for `owners` and the kind's `describe` */
typedef struct {
    ucx_py_tensor_kind_t kind;
    PyObject
            *owners; /* A list, which gets the storages and the dtypes' names */
    ucp_ext_coll_array_t *items;
    size_t count;
    size_t capacity;
} ucx_py_group_arrays_t;

/* Takes a list of the parts that _native.pyi describes. Returns 0 or -1. */
int ucx_py_group_arrays_add(ucx_py_group_arrays_t *arrays, PyObject *parts);

void ucx_py_group_arrays_cleanup(ucx_py_group_arrays_t *arrays);

#endif
