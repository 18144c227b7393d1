/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_VIEW_H_
#define UCX_PY_VIEW_H_

/* One array's memory, whichever protocol describes it. These calls and the
 * readers return -1 with an exception, whose text completes "array 3 ...". */

#include "object.h"

typedef struct {
    void *address;
    Py_ssize_t item_size;
    Py_ssize_t size; /* In bytes */
    int is_on_gpu;
    int gpu; /* Of a tensor, if its GPU is known. Otherwise -1. */
    int is_read_only;
    PyObject *dtype; /* Its name. A reference of the view's own, or NULL. */
    PyObject *owner; /* Likewise, of what keeps the memory in place */
    int ndim;
    int has_strides; /* Unless it is contiguous in C order */
    int64_t shape[PyBUF_MAX_NDIM];
    int64_t strides[PyBUF_MAX_NDIM]; /* In bytes */
} ucx_py_view_t;

/* Raises ValueError */
int ucx_py_view_refuse(const char *reason);

/* For a view that has its item size. It sets the size too. */
int ucx_py_view_set_shape(ucx_py_view_t *view, Py_ssize_t ndim,
                          const int64_t *shape);

/* The same from a tuple */
int ucx_py_view_parse_shape(ucx_py_view_t *view, PyObject *shape);

/* For a view that has its shape. `unit` is the bytes that a stride of 1 means.
 * NULL stands for C order. */
void ucx_py_view_set_strides(ucx_py_view_t *view, const int64_t *strides,
                             int64_t unit);

/* The same from a tuple, or None */
int ucx_py_view_parse_strides(ucx_py_view_t *view, PyObject *strides,
                              int64_t unit);

/* The readers take the arguments of the method of Arrays that has their name */
int ucx_py_view_read_interface(ucx_py_view_t *view, PyObject *args);

int ucx_py_view_read_buffer(ucx_py_view_t *view, PyObject *args);

#endif
