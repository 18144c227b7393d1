/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "peer.h"
#include "arrays.h"
#include "error.h"
#include "request.h"

typedef struct {
    PyObject base;
    ucp_ext_list_peer_h handle;
} ucx_py_peer_t;

#define UCX_PY_PEER(_self) (((ucx_py_peer_t *)(_self))->handle)

PyObject *ucx_py_peer_connect(ucp_ext_list_worker_h worker, PyObject *address)
{
    ucp_ext_list_peer_params_t params = {
            .field_mask = UCP_EXT_LIST_PEER_PARAM_FIELD_ADDRESS};
    ucp_ext_list_peer_h handle;
    ucs_status_t status;
    Py_ssize_t length;
    PyObject *self;

    if (!PyArg_Parse(address, "y#", &params.address, &length) ||
        ((self = ucx_py_new(&ucx_py_peer_class)) == NULL)) {
        return NULL;
    }

    params.address_length = length;
    UCX_PY_WITHOUT_GIL(
            status = ucp_ext_list_peer_connect(worker, &params, &handle));
    if (status != UCS_OK) {
        Py_DECREF(self);
        return ucx_py_check(status);
    }

    UCX_PY_PEER(self) = handle;
    return self;
}

static void ucx_py_peer_dealloc(PyObject *self)
{
    if (UCX_PY_PEER(self) != NULL) {
        UCX_PY_WITHOUT_GIL(ucp_ext_list_peer_free(UCX_PY_PEER(self)));
    }
    ucx_py_free(self);
}

static PyObject *ucx_py_peer_identity(PyObject *self, PyObject *unused)
{
    return PyLong_FromVoidPtr(UCX_PY_PEER(self));
}

static PyObject *ucx_py_peer_is_closed(PyObject *self, PyObject *unused)
{
    ucs_status_t status;

    UCX_PY_WITHOUT_GIL(
            status = ucp_ext_list_peer_check_status(UCX_PY_PEER(self)));
    return ((status == UCS_OK) || (status == UCS_ERR_CONNECTION_RESET)) ?
                   PyBool_FromLong(status != UCS_OK) :
                   ucx_py_check(status);
}

static PyObject *ucx_py_peer_close(PyObject *self, PyObject *text)
{
    const char *reason = PyUnicode_AsUTF8AndSize(text, NULL);
    ucs_status_t status;

    if (reason == NULL) {
        return NULL;
    }

    UCX_PY_WITHOUT_GIL(
            status = ucp_ext_list_peer_close(UCX_PY_PEER(self), reason));
    return ucx_py_check(status);
}

static PyObject *ucx_py_peer_post(PyObject *self, PyObject *args)
{
    ucp_ext_list_params_t params = {
            .field_mask = UCP_EXT_LIST_PARAM_FIELD_TAG |
                          UCP_EXT_LIST_PARAM_FIELD_STREAMS};
    PyObject *handles, *request = NULL;
    ucx_py_arrays_t *arrays;
    CUstream *streams;

    if (!PyArg_ParseTuple(args, "O!KO!", ucx_py_arrays_class.type, &arrays,
                          &params.tag, &PyTuple_Type, &handles)) {
        return NULL;
    }

    params.num_streams = PyTuple_Size(handles);
    params.streams = streams = PyMem_New(CUstream, params.num_streams);
    if (streams == NULL) {
        return PyErr_NoMemory();
    }

    for (size_t i = 0; i < params.num_streams; ++i) {
        if (!ucx_py_to_pointer(PyTuple_GetItem(handles, i), &streams[i])) {
            goto out;
        }
    }
    request = ucx_py_request_post(UCX_PY_PEER(self), arrays, &params);

out:
    PyMem_Free(streams);
    return request;
}

static PyMethodDef ucx_py_peer_methods[] = {
        {"identity", ucx_py_peer_identity, METH_NOARGS, NULL},
        {"is_closed", ucx_py_peer_is_closed, METH_NOARGS, NULL},
        {"close", ucx_py_peer_close, METH_O, NULL},
        {"new_arrays", ucx_py_arrays_new, METH_VARARGS, NULL},
        {"post", ucx_py_peer_post, METH_VARARGS, NULL},
        {NULL},
};

ucx_py_class_t ucx_py_peer_class = {
        .spec = UCX_PY_SPEC("Peer", ucx_py_peer_t,
                            Py_TPFLAGS_DISALLOW_INSTANTIATION,
                            {Py_tp_dealloc, ucx_py_peer_dealloc},
                            {Py_tp_methods, ucx_py_peer_methods})};
