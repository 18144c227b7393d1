/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "error.h"
#include "listener.h"
#include "peer.h"
#include "request.h"

typedef struct {
    PyObject base;
    ucp_ext_list_worker_h handle;
} ucx_py_worker_t;

#define UCX_PY_WORKER(_self) (((ucx_py_worker_t *)(_self))->handle)

static PyObject *ucx_py_worker_new(PyTypeObject *type, PyObject *args,
                                   PyObject *keywords)
{
    PyObject *self = ucx_py_new(&ucx_py_worker_class);
    ucp_ext_list_worker_h handle;
    ucs_status_t status;

    if (self == NULL) {
        return NULL;
    }

    UCX_PY_WITHOUT_GIL(status = ucp_ext_list_worker_create(NULL, &handle));
    if (status != UCS_OK) {
        Py_DECREF(self);
        return ucx_py_check(status);
    }

    UCX_PY_WORKER(self) = handle;
    return self;
}

static void ucx_py_worker_dealloc(PyObject *self)
{
    if (UCX_PY_WORKER(self) != NULL) {
        UCX_PY_WITHOUT_GIL(ucp_ext_list_worker_destroy(UCX_PY_WORKER(self)));
    }
    ucx_py_free(self);
}

static PyObject *ucx_py_worker_address(PyObject *self, PyObject *unused)
{
    const void *address;
    size_t length;
    const ucs_status_t status = ucp_ext_list_worker_get_address(
            UCX_PY_WORKER(self), &address, &length);

    return (status == UCS_OK) ? PyBytes_FromStringAndSize(address, length) :
                                ucx_py_check(status);
}

static PyObject *ucx_py_worker_reach(PyObject *self,
                                     const ucp_ext_list_peer_params_t *params)
{
    ucp_ext_list_peer_h peer;
    ucs_status_t status;

    UCX_PY_WITHOUT_GIL(status = ucp_ext_list_peer_connect(UCX_PY_WORKER(self),
                                                          params, &peer));
    return (status == UCS_OK) ? ucx_py_peer_new(peer) :
                                ucx_py_check_path(status);
}

static PyObject *ucx_py_worker_connect(PyObject *self, PyObject *address)
{
    ucp_ext_list_peer_params_t params = {
            .field_mask = UCP_EXT_LIST_PEER_PARAM_FIELD_ADDRESS};
    Py_ssize_t length;

    if (!PyArg_Parse(address, "y#", &params.address, &length)) {
        return NULL;
    }

    params.address_length = length;
    return ucx_py_worker_reach(self, &params);
}

static PyObject *ucx_py_worker_connect_path(PyObject *self, PyObject *path)
{
    ucp_ext_list_peer_params_t params = {
            .field_mask = UCP_EXT_LIST_PEER_PARAM_FIELD_PATH};

    return PyArg_Parse(path, "y", &params.path) ?
                   ucx_py_worker_reach(self, &params) :
                   NULL;
}

static PyObject *ucx_py_worker_listen(PyObject *self, PyObject *path)
{
    return ucx_py_listener_new(UCX_PY_WORKER(self), path);
}

/* Neither a peer that is slow to answer nor a forked child's call is an error
 */
static PyObject *ucx_py_worker_close(PyObject *self, PyObject *unused)
{
    UCX_PY_WITHOUT_GIL(ucp_ext_list_worker_close(UCX_PY_WORKER(self)));
    ucx_py_request_free_dropped();
    Py_RETURN_NONE;
}

static PyMethodDef ucx_py_worker_methods[] = {
        {"address", ucx_py_worker_address, METH_NOARGS, NULL},
        {"connect", ucx_py_worker_connect, METH_O, NULL},
        {"connect_path", ucx_py_worker_connect_path, METH_O, NULL},
        {"listen", ucx_py_worker_listen, METH_O, NULL},
        {"close", ucx_py_worker_close, METH_NOARGS, NULL},
        {NULL},
};

ucx_py_class_t ucx_py_worker_class = {
        .spec = UCX_PY_SPEC("Worker", ucx_py_worker_t, 0,
                            {Py_tp_new, ucx_py_worker_new},
                            {Py_tp_dealloc, ucx_py_worker_dealloc},
                            {Py_tp_methods, ucx_py_worker_methods})};
