/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "listener.h"
#include "error.h"
#include "peer.h"

typedef struct {
    PyObject base;
    ucp_ext_list_listener_h handle;
} ucx_py_listener_t;

#define UCX_PY_LISTENER(_self) (((ucx_py_listener_t *)(_self))->handle)

PyObject *ucx_py_listener_new(ucp_ext_list_worker_h worker, PyObject *path)
{
    ucp_ext_list_listener_h handle;
    ucs_status_t status;
    const char *name;
    PyObject *self;

    if (!PyArg_Parse(path, "y", &name) ||
        ((self = ucx_py_new(&ucx_py_listener_class)) == NULL)) {
        return NULL;
    }

    UCX_PY_WITHOUT_GIL(
            status = ucp_ext_list_listener_create(worker, name, &handle));
    if (status != UCS_OK) {
        ucx_py_check_path(status);
        Py_DECREF(self);
        return NULL;
    }

    UCX_PY_LISTENER(self) = handle;
    return self;
}

static void ucx_py_listener_dealloc(PyObject *self)
{
    UCX_PY_WITHOUT_GIL(ucp_ext_list_listener_destroy(UCX_PY_LISTENER(self)));
    ucx_py_free(self);
}

static PyObject *ucx_py_listener_accept(PyObject *self, PyObject *seconds)
{
    const double timeout = PyFloat_AsDouble(seconds);
    ucp_ext_list_peer_h peer;
    ucs_status_t status;

    if (PyErr_Occurred()) {
        return NULL;
    }

    UCX_PY_WITHOUT_GIL(status = ucp_ext_list_listener_accept(
                               UCX_PY_LISTENER(self), timeout, &peer));
    return (status == UCS_OK) ? ucx_py_peer_new(peer) : ucx_py_check(status);
}

static PyObject *ucx_py_listener_fileno(PyObject *self, PyObject *unused)
{
    int fd;
    const ucs_status_t status = ucp_ext_list_listener_get_efd(
            UCX_PY_LISTENER(self), &fd);

    return (status == UCS_OK) ? PyLong_FromLong(fd) : ucx_py_check(status);
}

/* A forked child's call is no error */
static PyObject *ucx_py_listener_close(PyObject *self, PyObject *unused)
{
    UCX_PY_WITHOUT_GIL(ucp_ext_list_listener_close(UCX_PY_LISTENER(self)));
    Py_RETURN_NONE;
}

static PyMethodDef ucx_py_listener_methods[] = {
        {"accept", ucx_py_listener_accept, METH_O, NULL},
        {"fileno", ucx_py_listener_fileno, METH_NOARGS, NULL},
        {"close", ucx_py_listener_close, METH_NOARGS, NULL},
        {NULL},
};

ucx_py_class_t ucx_py_listener_class = {
        .spec = UCX_PY_SPEC("Listener", ucx_py_listener_t,
                            Py_TPFLAGS_DISALLOW_INSTANTIATION,
                            {Py_tp_dealloc, ucx_py_listener_dealloc},
                            {Py_tp_methods, ucx_py_listener_methods})};
