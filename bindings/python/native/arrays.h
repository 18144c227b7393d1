/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_ARRAYS_H_
#define UCX_PY_ARRAYS_H_

#include "object.h"

/* The arrays of one send or receive, as they are read */
typedef struct {
    PyObject base;
    int is_send;
    PyObject *objects; /* The tuple of the program's arrays */
    PyObject *owners;  /* A list of all that must outlive the transfer */
    PyObject *names;   /* A tuple of as many strings, or None */
    PyObject *dtype;   /* The latest name in that list */
    ucp_ext_list_array_t *items;
    Py_ssize_t count;
    int gpu;          /* As in the view of the latest tensor that has bytes */
    int64_t *extents; /* Each item's shape and any strides, in turn */
    size_t num_extents;
    size_t max_extents;
} ucx_py_arrays_t;

ucx_py_arrays_t *ucx_py_arrays_create(PyObject *objects, PyObject *names,
                                      int is_send, PyObject *stream);

PyObject *ucx_py_arrays_new(PyObject *unused, PyObject *args);

/* Reads all the tensors that come next, and returns how many are on a GPU, or
 * -1. With `needs_gpu` it stops after the first whose GPU is not known. */
Py_ssize_t ucx_py_arrays_read_tensors(ucx_py_arrays_t *self, PyTypeObject *type,
                                      PyObject *describe, int needs_gpu);

/* Returns the items, each with its shape and strides */
const ucp_ext_list_array_t *ucx_py_arrays_finish(ucx_py_arrays_t *self);

#endif
