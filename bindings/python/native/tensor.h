/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_TENSOR_H_
#define UCX_PY_TENSOR_H_

/* Reads PyTorch's tensors by DLPack's C exchange API where PyTorch has that,
 * and by their attributes. A capsule would take longer to make, and would
 * neither keep the storage nor tell its size. */

#include "view.h"

#include <dlpack/dlpack.h>

/* What the tensors of one class and dtype share */
typedef struct {
    PyObject *describe; /* The argument of Arrays.add_tensors() */
    PyObject *traits; /* Its latest answer, with a reference. NULL at first. */
    PyObject *type;   /* This and the rest are the members of that answer */
    PyObject *dtype;
    PyObject *dtype_name;
    Py_ssize_t item_size;
    int is_complex;
    const DLPackExchangeAPI *exchange; /* Or NULL */
} ucx_py_tensor_kind_t;

int ucx_py_tensor_init(void);

int ucx_py_tensor_read(ucx_py_view_t *view, PyObject *tensor,
                       ucx_py_tensor_kind_t *kind);

/* Most of a long list's time goes to cache misses, unless what a tensor points
 * to is fetched ahead. This tells whether PyTorch's private layout allows that.
 */
int ucx_py_tensor_can_prefetch(PyObject *tensor, PyObject *storage);

/* For the tensors of this class that soon follow the one at `index` */
void ucx_py_tensor_prefetch(PyObject *tuple, Py_ssize_t index,
                            PyTypeObject *type);

#endif
