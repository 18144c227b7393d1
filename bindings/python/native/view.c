/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "view.h"

int ucx_py_view_refuse(const char *reason)
{
    PyErr_SetString(PyExc_ValueError, reason);
    return -1;
}

int ucx_py_view_set_shape(ucx_py_view_t *view, Py_ssize_t ndim,
                          const int64_t *shape)
{
    if ((ndim < 0) || (ndim > PyBUF_MAX_NDIM)) {
        return ucx_py_view_refuse("has too many dimensions");
    }

    view->ndim = ndim;
    view->size = view->item_size;
    for (int i = 0; i < ndim; ++i) {
        view->shape[i] = shape[i];
        if ((shape[i] < 0) ||
            __builtin_mul_overflow(view->size, shape[i], &view->size)) {
            return ucx_py_view_refuse("has a negative or impossible extent");
        }
    }
    return 0;
}

/* Reads no more numbers than a view has room for */
static int ucx_py_view_parse_numbers(PyObject *tuple, Py_ssize_t count,
                                     int64_t *numbers)
{
    for (int i = 0; (i < count) && (i < PyBUF_MAX_NDIM); ++i) {
        PyObject *number = PyTuple_GetItem(tuple, i);

        numbers[i] = (number != NULL) ? PyLong_AsLongLong(number) : -1;
        if ((numbers[i] == -1) && PyErr_Occurred()) {
            return -1;
        }
    }
    return 0;
}

int ucx_py_view_parse_shape(ucx_py_view_t *view, PyObject *shape)
{
    const Py_ssize_t ndim = PyTuple_Size(shape);

    return ((ndim < 0) ||
            (ucx_py_view_parse_numbers(shape, ndim, view->shape) < 0)) ?
                   -1 :
                   ucx_py_view_set_shape(view, ndim, view->shape);
}

void ucx_py_view_set_strides(ucx_py_view_t *view, const int64_t *strides,
                             int64_t unit)
{
    int64_t in_c_order = view->item_size;

    view->has_strides = 0;
    for (int i = view->ndim - 1;
         (i >= 0) && (strides != NULL) && (view->size > 0); --i) {
        /* libucp_ext refuses a stride that reaches past all memory */
        if (__builtin_mul_overflow(strides[i], unit, &view->strides[i])) {
            view->strides[i] = INT64_MIN;
        }
        view->has_strides |= (view->shape[i] != 1) &&
                             (view->strides[i] != in_c_order);
        in_c_order *= view->shape[i];
    }
}

int ucx_py_view_parse_strides(ucx_py_view_t *view, PyObject *strides,
                              int64_t unit)
{
    if ((strides != Py_None) &&
        (ucx_py_view_parse_numbers(strides, view->ndim, view->strides) < 0)) {
        return -1;
    }

    ucx_py_view_set_strides(view, (strides != Py_None) ? view->strides : NULL,
                            unit);
    return 0;
}

int ucx_py_view_read_interface(ucx_py_view_t *view, PyObject *args)
{
    PyObject *owner, *dtype, *shape, *strides;

    if (!PyArg_ParseTuple(args, "O(O&p)(Un)OOp", &owner, ucx_py_to_pointer,
                          &view->address, &view->is_read_only, &dtype,
                          &view->item_size, &shape, &strides,
                          &view->is_on_gpu) ||
        (ucx_py_view_parse_shape(view, shape) < 0)) {
        return -1;
    }

    view->owner = Py_NewRef(owner);
    view->dtype = Py_NewRef(dtype);
    return ucx_py_view_parse_strides(view, strides, 1);
}

/* A memoryview holds its exporter's buffer, which then cannot be resized */
int ucx_py_view_read_buffer(ucx_py_view_t *view, PyObject *args)
{
    PyObject *owner, *dtype;
    Py_buffer buffer;
    int result;

    if (!PyArg_ParseTuple(args, "O!U", &PyMemoryView_Type, &owner, &dtype) ||
        (PyObject_GetBuffer(owner, &buffer, PyBUF_FULL_RO) < 0)) {
        return -1;
    }

    view->address      = buffer.buf;
    view->item_size    = buffer.itemsize;
    view->is_read_only = buffer.readonly;
    view->owner        = Py_NewRef(owner);
    view->dtype        = Py_NewRef(dtype);

    result = (buffer.suboffsets == NULL) ?
                     ucx_py_view_set_shape(view, buffer.ndim, buffer.shape) :
                     ucx_py_view_refuse("is reached through pointers");
    if (result == 0) {
        ucx_py_view_set_strides(view, buffer.strides, 1);
    }
    PyBuffer_Release(&buffer);
    return result;
}
