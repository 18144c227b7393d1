/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_OBJECT_H_
#define UCX_PY_OBJECT_H_

/* What the extension's types share. _native.pyi documents their methods. */

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <ucp_ext/ucp_ext_list.h>

/* For each call that takes a lock of libucp_ext or of the driver */
#define UCX_PY_WITHOUT_GIL(_statement) \
    do { \
        PyThreadState *_thread = PyEval_SaveThread(); \
        _statement; \
        PyEval_RestoreThread(_thread); \
    } while (0)

#define UCX_PY_SPEC(_name, _struct, _flags, ...) \
    { \
        .name = "ucx_cuda_rc._native." _name, .basicsize = sizeof(_struct), \
        .flags = (_flags), .slots = (PyType_Slot[]){__VA_ARGS__, {0}}, \
    }

typedef struct {
    PyType_Spec spec;
    PyTypeObject *type; /* Made by the import */
} ucx_py_class_t;

extern ucx_py_class_t ucx_py_arrays_class, ucx_py_listener_class,
        ucx_py_peer_class, ucx_py_request_class, ucx_py_waiter_class,
        ucx_py_worker_class;

/* Returns an object whose members are zero */
static inline void *ucx_py_new(ucx_py_class_t *type)
{
    return PyType_GenericAlloc(type->type, 0);
}

static inline void ucx_py_free(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);

    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

/* A converter for "O&", from an address or a handle of the driver */
static inline int ucx_py_to_pointer(PyObject *number, void *pointer_p)
{
    PyObject *index = PyNumber_Index(number);

    if (index == NULL) {
        return 0;
    }

    *(void **)pointer_p = (void *)PyLong_AsSize_t(index);
    Py_DECREF(index);
    return !PyErr_Occurred();
}

#endif
