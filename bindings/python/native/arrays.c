/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "arrays.h"
#include "capsule.h"
#include "tensor.h"

#define UCX_PY_ARRAYS(_self) ((ucx_py_arrays_t *)(_self))

/* A shorter list is likely to be in the cache */
#define UCX_PY_MIN_PREFETCHED 64

ucx_py_arrays_t *ucx_py_arrays_create(PyObject *objects, PyObject *names,
                                      int is_send, PyObject *stream)
{
    ucx_py_arrays_t *self = ucx_py_new(&ucx_py_arrays_class);

    if (self == NULL) {
        return NULL;
    }

    self->gpu     = -1;
    self->is_send = is_send;
    self->objects = Py_NewRef(objects);
    self->names   = Py_NewRef(names);
    self->owners  = Py_BuildValue("[OO]", objects, stream);
    self->items   = PyMem_Calloc(PyTuple_Size(objects), sizeof(*self->items));
    if ((self->owners == NULL) || (self->items == NULL)) {
        Py_DECREF(&self->base);
        PyErr_NoMemory();
        return NULL;
    }
    return self;
}

PyObject *ucx_py_arrays_new(PyObject *unused, PyObject *args)
{
    PyObject *objects, *names, *stream;
    int is_send;

    return PyArg_ParseTuple(args, "O!OpO", &PyTuple_Type, &objects, &names,
                            &is_send, &stream) ?
                   (PyObject *)ucx_py_arrays_create(objects, names, is_send,
                                                    stream) :
                   NULL;
}

static void ucx_py_arrays_dealloc(PyObject *self)
{
    Py_DECREF(UCX_PY_ARRAYS(self)->objects);
    Py_DECREF(UCX_PY_ARRAYS(self)->names);
    Py_XDECREF(UCX_PY_ARRAYS(self)->owners);
    PyMem_Free(UCX_PY_ARRAYS(self)->items);
    PyMem_Free(UCX_PY_ARRAYS(self)->extents);
    ucx_py_free(self);
}

static int ucx_py_arrays_keep_shape(ucx_py_arrays_t *self,
                                    const ucx_py_view_t *view)
{
    const size_t needed = self->num_extents + (2 * (size_t)view->ndim);
    int64_t *extents    = self->extents;

    if (needed > self->max_extents) {
        extents = PyMem_Realloc(extents, 2 * needed * sizeof(*extents));
        if (extents == NULL) {
            PyErr_NoMemory();
            return -1;
        }
        self->extents     = extents;
        self->max_extents = 2 * needed;
    }

    for (int i = 0; i < view->ndim; ++i) {
        extents[self->num_extents++] = view->shape[i];
    }
    for (int i = 0; (i < view->ndim) && view->has_strides; ++i) {
        extents[self->num_extents++] = view->strides[i];
    }
    return 0;
}

static int ucx_py_arrays_append(ucx_py_arrays_t *self,
                                const ucx_py_view_t *view)
{
    const char *dtype, *name = NULL;
    PyObject *text;

    if (self->count == PyTuple_Size(self->objects)) {
        return ucx_py_view_refuse("is one too many");
    }
    if (view->is_read_only && !self->is_send) {
        return ucx_py_view_refuse("is read-only, and cannot be received into");
    }

    if ((self->names != Py_None) &&
        (((text = PyTuple_GetItem(self->names, self->count)) == NULL) ||
         ((name = PyUnicode_AsUTF8AndSize(text, NULL)) == NULL))) {
        return -1;
    }

    if (((dtype = PyUnicode_AsUTF8AndSize(view->dtype, NULL)) == NULL) ||
        (PyList_Append(self->owners, view->owner) < 0) ||
        ((view->dtype != self->dtype) &&
         (PyList_Append(self->owners, view->dtype) < 0)) ||
        (ucx_py_arrays_keep_shape(self, view) < 0)) {
        return -1;
    }

    self->dtype                = view->dtype;
    self->items[self->count++] = (ucp_ext_list_array_t){
            .buffer  = view->address,
            .length  = view->size,
            .memory  = view->is_on_gpu ? UCP_EXT_LIST_MEMORY_CUDA :
                                         UCP_EXT_LIST_MEMORY_HOST,
            .ndim    = view->ndim,
            .dtype   = dtype,
            .strides = view->has_strides ? self->extents : NULL, /* For now */
            .name    = name};
    return 0;
}

/* Appends a view if it was read, and gives up its references either way */
static int ucx_py_arrays_take(PyObject *self, ucx_py_view_t *view, int result)
{
    if (result == 0) {
        result = ucx_py_arrays_append(UCX_PY_ARRAYS(self), view);
    }
    Py_CLEAR(view->dtype);
    Py_CLEAR(view->owner);
    return result;
}

static PyObject *ucx_py_arrays_add(PyObject *self, PyObject *args,
                                   int (*read)(ucx_py_view_t *, PyObject *))
{
    ucx_py_view_t view = {0};

    return (ucx_py_arrays_take(self, &view, read(&view, args)) == 0) ?
                   Py_NewRef(Py_None) :
                   NULL;
}

static PyObject *ucx_py_arrays_add_interface(PyObject *self, PyObject *args)
{
    return ucx_py_arrays_add(self, args, ucx_py_view_read_interface);
}

static PyObject *ucx_py_arrays_add_buffer(PyObject *self, PyObject *args)
{
    return ucx_py_arrays_add(self, args, ucx_py_view_read_buffer);
}

static PyObject *ucx_py_arrays_add_capsule(PyObject *self, PyObject *args)
{
    return ucx_py_arrays_add(self, args, ucx_py_capsule_read);
}

Py_ssize_t ucx_py_arrays_read_tensors(ucx_py_arrays_t *self, PyTypeObject *type,
                                      PyObject *describe, int needs_gpu)
{
    const Py_ssize_t first = self->count, end = PyTuple_Size(self->objects);
    ucx_py_tensor_kind_t kind = {.describe = describe};
    ucx_py_view_t view        = {0};
    Py_ssize_t num_on_gpu     = 0;
    int result = 0, prefetches = 0;

    for (Py_ssize_t i = first;
         (result == 0) && (i < end) && !(needs_gpu && (view.gpu < 0)); ++i) {
        PyObject *tensor = PyTuple_GetItem(self->objects, i);

        if (!PyObject_TypeCheck(tensor, type)) {
            break;
        }
        if (prefetches) {
            ucx_py_tensor_prefetch(self->objects, i, type);
        }

        result = ucx_py_tensor_read(&view, tensor, &kind);
        if ((result == 0) && (i == first + UCX_PY_MIN_PREFETCHED)) {
            prefetches = ucx_py_tensor_can_prefetch(tensor, view.owner);
        }
        result    = ucx_py_arrays_take(&self->base, &view, result);
        self->gpu = (view.size > 0) ? view.gpu : self->gpu;
        num_on_gpu += view.is_on_gpu;
    }

    Py_XDECREF(kind.traits);
    return (result == 0) ? num_on_gpu : -1;
}

static PyObject *ucx_py_arrays_add_tensors(PyObject *self, PyObject *args)
{
    Py_ssize_t num_on_gpu;
    PyTypeObject *type;
    PyObject *describe;

    return (PyArg_ParseTuple(args, "O!O", &PyType_Type, &type, &describe) &&
            ((num_on_gpu = ucx_py_arrays_read_tensors(UCX_PY_ARRAYS(self), type,
                                                      describe, 0)) >= 0)) ?
                   PyLong_FromSsize_t(num_on_gpu) :
                   NULL;
}

static PyObject *ucx_py_arrays_has_bytes(PyObject *self, PyObject *unused)
{
    for (Py_ssize_t i = 0; i < UCX_PY_ARRAYS(self)->count; ++i) {
        if (UCX_PY_ARRAYS(self)->items[i].length > 0) {
            Py_RETURN_TRUE;
        }
    }
    Py_RETURN_FALSE;
}

static Py_ssize_t ucx_py_arrays_length(PyObject *self)
{
    return UCX_PY_ARRAYS(self)->count;
}

const ucp_ext_list_array_t *ucx_py_arrays_finish(ucx_py_arrays_t *self)
{
    const int64_t *shape = self->extents;

    for (Py_ssize_t i = 0; i < self->count; ++i) {
        ucp_ext_list_array_t *item = &self->items[i];

        item->shape = shape;
        shape += item->ndim;
        if (item->strides != NULL) {
            item->strides = shape;
            shape += item->ndim;
        }
    }
    return self->items;
}

static PyMethodDef ucx_py_arrays_methods[] = {
        {"add_interface", ucx_py_arrays_add_interface, METH_VARARGS, NULL},
        {"add_buffer", ucx_py_arrays_add_buffer, METH_VARARGS, NULL},
        {"add_capsule", ucx_py_arrays_add_capsule, METH_VARARGS, NULL},
        {"add_tensors", ucx_py_arrays_add_tensors, METH_VARARGS, NULL},
        {"has_bytes", ucx_py_arrays_has_bytes, METH_NOARGS, NULL},
        {NULL},
};

ucx_py_class_t ucx_py_arrays_class = {
        .spec = UCX_PY_SPEC("Arrays", ucx_py_arrays_t,
                            Py_TPFLAGS_DISALLOW_INSTANTIATION,
                            {Py_tp_dealloc, ucx_py_arrays_dealloc},
                            {Py_sq_length, ucx_py_arrays_length},
                            {Py_tp_methods, ucx_py_arrays_methods})};
