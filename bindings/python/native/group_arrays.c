/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "group_arrays.h"

#include <string.h>

static int ucx_py_group_arrays_append(ucx_py_group_arrays_t *arrays,
                                      const ucx_py_view_t *view,
                                      const int64_t *shape, size_t ndim,
                                      size_t offset, size_t length)
{
    ucp_ext_coll_array_t *items = arrays->items;
    int64_t *extents            = PyMem_New(int64_t, ndim);

    if ((extents != NULL) && (arrays->count == arrays->capacity)) {
        arrays->capacity = (2 * arrays->capacity) + 8;
        items = PyMem_Realloc(items, arrays->capacity * sizeof(*items));
    }
    if ((extents == NULL) || (items == NULL)) {
        PyMem_Free(extents);
        PyErr_NoMemory();
        return -1;
    }

    arrays->items          = items;
    items[arrays->count++] = (ucp_ext_coll_array_t){
            .buffer    = (void *)((uintptr_t)view->address + offset),
            .length    = length,
            .is_on_gpu = view->is_on_gpu,
            .ndim      = ndim,
            .shape     = memcpy(extents, shape, ndim * sizeof(*shape)),
            .dtype     = PyUnicode_AsUTF8AndSize(view->dtype, NULL)};
    return 0;
}

/* `cut` is a number of equal pieces, or a list of each one's elements */
static int ucx_py_group_arrays_cut(ucx_py_group_arrays_t *arrays,
                                   const ucx_py_view_t *view, PyObject *shape,
                                   PyObject *cut)
{
    const int is_list      = PyList_Check(cut);
    const Py_ssize_t count = is_list ? PyList_Size(cut) : PyLong_AsSsize_t(cut);
    const Py_ssize_t ndim  = is_list + PyTuple_Size(shape);
    int64_t extents[PyBUF_MAX_NDIM + 1], row = 1;
    size_t offset = 0, length;

    if (ndim > PyBUF_MAX_NDIM + 1) {
        return ucx_py_view_refuse("has too many dimensions");
    }
    for (Py_ssize_t i = is_list; i < ndim; ++i) {
        extents[i] = PyLong_AsLongLong(PyTuple_GetItem(shape, i - is_list));
        row *= extents[i];
    }

    for (Py_ssize_t i = 0; (i < count) && !PyErr_Occurred(); ++i) {
        length = view->size / count;
        if (is_list) {
            extents[0] = PyLong_AsLongLong(PyList_GetItem(cut, i));
            length     = (size_t)extents[0] * view->item_size;
            extents[0] /= (row > 0) ? row : 1;
        }
        if (length > view->size - offset) {
            return ucx_py_view_refuse("is shorter than its pieces");
        }
        if (ucx_py_group_arrays_append(arrays, view, extents, ndim, offset,
                                       length) < 0) {
            return -1;
        }
        offset += length;
    }
    return PyErr_Occurred() ? -1 : 0;
}

static int ucx_py_group_arrays_read(ucx_py_group_arrays_t *arrays,
                                    PyObject *part, ucx_py_view_t *view)
{
    PyObject *tensor = part, *shape = NULL, *cut;

    if ((PyTuple_Check(part) &&
         !PyArg_ParseTuple(part, "OO!O", &tensor, &PyTuple_Type, &shape,
                           &cut)) ||
        (ucx_py_tensor_read(view, tensor, &arrays->kind) < 0) ||
        (PyList_Append(arrays->owners, view->owner) < 0) ||
        (PyList_Append(arrays->owners, view->dtype) < 0)) {
        return -1;
    }
    if (view->has_strides) {
        return ucx_py_view_refuse("is not contiguous");
    }

    return (shape != NULL) ?
                   ucx_py_group_arrays_cut(arrays, view, shape, cut) :
                   ucx_py_group_arrays_append(arrays, view, view->shape,
                                              view->ndim, 0, view->size);
}

/* A reader's text lacks its subject */
static void ucx_py_group_arrays_explain(void)
{
    PyObject *type, *value, *traceback;

    if (PyErr_ExceptionMatches(PyExc_ValueError) ||
        PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Fetch(&type, &value, &traceback);
        PyErr_Format(type, "a tensor %S", value);
        Py_DECREF(type);
        Py_XDECREF(value);
        Py_XDECREF(traceback);
    }
}

int ucx_py_group_arrays_add(ucx_py_group_arrays_t *arrays, PyObject *parts)
{
    ucx_py_view_t view;
    int result = 0;

    for (Py_ssize_t i = 0; (result == 0) && (i < PyList_Size(parts)); ++i) {
        view.dtype = view.owner = NULL;
        view.has_strides        = 0;
        result = ucx_py_group_arrays_read(arrays, PyList_GetItem(parts, i),
                                          &view);
        Py_XDECREF(view.dtype);
        Py_XDECREF(view.owner);
    }

    if (result < 0) {
        ucx_py_group_arrays_explain();
    }
    return result;
}

void ucx_py_group_arrays_cleanup(ucx_py_group_arrays_t *arrays)
{
    while (arrays->count > 0) {
        PyMem_Free((void *)arrays->items[--arrays->count].shape);
    }
    PyMem_Free(arrays->items);
    Py_XDECREF(arrays->kind.traits);
}
