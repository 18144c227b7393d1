/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_VIEW_H_
#define UCX_PY_VIEW_H_

/* One array's memory, whichever protocol describes it. These calls and the
 * readers return -1 with an exception, whose text completes "array 3 ...". */

#include "object.h"

#define UCX_PY_NOT_CONTIGUOUS "is not contiguous in C order"

typedef struct {
    void *address;
    Py_ssize_t item_size;
    Py_ssize_t size; /* In bytes */
    int is_on_gpu;
    int is_read_only;
    PyObject *dtype; /* Its name. A reference of the view's own, or NULL. */
    PyObject *owner; /* Likewise, of what keeps the memory in place */
    int ndim;
    int64_t shape[PyBUF_MAX_NDIM];
} ucx_py_view_t;

/* Raises ValueError */
int ucx_py_view_refuse(const char *reason);

/* For a view that has its item size. It sets the size too. */
int ucx_py_view_set_shape(ucx_py_view_t *view, Py_ssize_t ndim,
                          const int64_t *shape);

/* The same from a tuple */
int ucx_py_view_parse_shape(ucx_py_view_t *view, PyObject *shape);

/* `unit` is the stride of one item */
int ucx_py_view_check_strides(const ucx_py_view_t *view, const int64_t *strides,
                              int64_t unit);

/* The readers take the arguments of the method of Arrays that has their name */
int ucx_py_view_read_interface(ucx_py_view_t *view, PyObject *args);

int ucx_py_view_read_buffer(ucx_py_view_t *view, PyObject *args);

#endif
