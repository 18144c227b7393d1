/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "error.h"

typedef struct {
    PyObject base;
    ucp_ext_waiter_h handle;
} ucx_py_waiter_t;

#define UCX_PY_WAITER(_self) (((ucx_py_waiter_t *)(_self))->handle)

static PyObject *ucx_py_waiter_raise(void)
{
    PyObject *error = ucx_py_cuda_error(ucp_ext_last_error());

    if (error != NULL) {
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
        Py_DECREF(error);
    }
    return NULL;
}

static PyObject *ucx_py_waiter_new(PyTypeObject *type, PyObject *args,
                                   PyObject *keywords)
{
    PyObject *self = ucx_py_new(&ucx_py_waiter_class);
    ucs_status_t status;

    if (self == NULL) {
        return NULL;
    }

    UCX_PY_WITHOUT_GIL(
            status = ucp_ext_waiter_create(NULL, &UCX_PY_WAITER(self)));
    if (status != UCS_OK) {
        Py_DECREF(self);
        return ucx_py_waiter_raise();
    }
    return self;
}

/* Not in the destructor, which at exit may run after CUDA has shut down */
static PyObject *ucx_py_waiter_destroy(PyObject *self, PyObject *unused)
{
    UCX_PY_WITHOUT_GIL(ucp_ext_waiter_destroy(UCX_PY_WAITER(self)));
    Py_RETURN_NONE;
}

static PyObject *ucx_py_waiter_fileno(PyObject *self, PyObject *unused)
{
    int fd;

    return (ucp_ext_waiter_get_efd(UCX_PY_WAITER(self), &fd) == UCS_OK) ?
                   PyLong_FromLong(fd) :
                   ucx_py_waiter_raise();
}

static void ucx_py_waiter_call(void *callback, ucs_status_t status)
{
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *result           = PyObject_CallFunction(
                      callback, "N",
            (status == UCS_OK) ? Py_NewRef(Py_None) :
                                           ucx_py_cuda_error("UCX's log has the cause"));

    if (result == NULL) {
        PyErr_WriteUnraisable(callback);
    }
    Py_XDECREF(result);
    Py_DECREF((PyObject *)callback);
    PyGILState_Release(gil);
}

static PyObject *ucx_py_waiter_add(PyObject *self, PyObject *args)
{
    ucp_ext_waiter_h waiter = UCX_PY_WAITER(self);
    ucs_status_t status;
    PyObject *callback;
    int is_event;
    void *handle;

    if (!PyArg_ParseTuple(args, "pO&O", &is_event, ucx_py_to_pointer, &handle,
                          &callback)) {
        return NULL;
    }

    Py_INCREF(callback);
    if (is_event) {
        UCX_PY_WITHOUT_GIL(status = ucp_ext_waiter_add_event(waiter, handle,
                                                             ucx_py_waiter_call,
                                                             callback));
    } else {
        UCX_PY_WITHOUT_GIL(
                status = ucp_ext_waiter_add_stream(
                        waiter, handle, ucx_py_waiter_call, callback));
    }
    if (status == UCS_INPROGRESS) {
        Py_RETURN_FALSE;
    }

    Py_DECREF(callback);
    return (status == UCS_OK) ? Py_NewRef(Py_True) : ucx_py_waiter_raise();
}

static ucs_status_t ucx_py_waiter_arm(ucp_ext_waiter_h waiter)
{
    ucs_status_t status;

    while ((status = ucp_ext_waiter_arm(waiter)) == UCS_ERR_BUSY) {
        ucp_ext_waiter_progress(waiter);
    }
    return status;
}

static PyObject *ucx_py_waiter_progress(PyObject *self, PyObject *unused)
{
    ucs_status_t status;

    UCX_PY_WITHOUT_GIL(status = ucx_py_waiter_arm(UCX_PY_WAITER(self)));
    return (status == UCS_OK) ? Py_NewRef(Py_None) : ucx_py_waiter_raise();
}

static PyMethodDef ucx_py_waiter_methods[] = {
        {"destroy", ucx_py_waiter_destroy, METH_NOARGS, NULL},
        {"fileno", ucx_py_waiter_fileno, METH_NOARGS, NULL},
        {"add", ucx_py_waiter_add, METH_VARARGS, NULL},
        {"progress", ucx_py_waiter_progress, METH_NOARGS, NULL},
        {NULL},
};

ucx_py_class_t ucx_py_waiter_class = {
        .spec = UCX_PY_SPEC("Waiter", ucx_py_waiter_t, 0,
                            {Py_tp_new, ucx_py_waiter_new},
                            {Py_tp_methods, ucx_py_waiter_methods})};
