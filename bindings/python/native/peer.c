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

PyObject *ucx_py_peer_new(ucp_ext_list_peer_h handle)
{
    PyObject *self = ucx_py_new(&ucx_py_peer_class);

    if (self != NULL) {
        UCX_PY_PEER(self) = handle;
    } else {
        UCX_PY_WITHOUT_GIL(ucp_ext_list_peer_free(handle));
    }
    return self;
}

ucp_ext_list_peer_h ucx_py_peer_handle(PyObject *peer)
{
    return UCX_PY_PEER(peer);
}

static void ucx_py_peer_dealloc(PyObject *self)
{
    UCX_PY_WITHOUT_GIL(ucp_ext_list_peer_free(UCX_PY_PEER(self)));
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

/* `params` has all but the field mask and the header's length */
static PyObject *ucx_py_peer_start(PyObject *self, ucx_py_arrays_t *arrays,
                                   ucp_ext_list_params_t *params,
                                   Py_ssize_t header_length)
{
    params->header_length = header_length;
    params->field_mask    = UCP_EXT_LIST_PARAM_FIELD_TAG |
                         UCP_EXT_LIST_PARAM_FIELD_STREAMS |
                         (arrays->is_send ? UCP_EXT_LIST_PARAM_FIELD_HEADER :
                                            UCP_EXT_LIST_PARAM_FIELD_PROBE);
    return ucx_py_request_post(UCX_PY_PEER(self), arrays, params);
}

static PyObject *ucx_py_peer_post(PyObject *self, PyObject *args)
{
    ucp_ext_list_params_t params = {0};
    PyObject *handles, *request = NULL;
    ucx_py_arrays_t *arrays;
    CUstream *streams;
    Py_ssize_t length;

    if (!PyArg_ParseTuple(args, "O!KO!y#O&", ucx_py_arrays_class.type, &arrays,
                          &params.tag, &PyTuple_Type, &handles, &params.header,
                          &length, ucx_py_to_request, &params.probe)) {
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
    request = ucx_py_peer_start(self, arrays, &params, length);

out:
    PyMem_Free(streams);
    return request;
}

/* Returns NULL, with or without an exception, unless all are on a GPU */
static ucx_py_arrays_t *ucx_py_peer_read_tensors(PyObject *value, int is_send,
                                                 PyTypeObject *type,
                                                 PyObject *describe)
{
    PyObject *objects       = (PyList_Check(value) || PyTuple_Check(value)) ?
                                      PySequence_Tuple(value) :
                                      PyTuple_Pack(1, value);
    ucx_py_arrays_t *arrays = (objects != NULL) ?
                                      ucx_py_arrays_create(objects, Py_None,
                                                           is_send, Py_None) :
                                      NULL;

    if ((arrays != NULL) &&
        ((ucx_py_arrays_read_tensors(arrays, type, describe, 1) !=
          PyTuple_Size(objects)) ||
         (arrays->gpu < 0))) {
        Py_DECREF(&arrays->base);
        arrays = NULL;
    }
    Py_XDECREF(objects);
    return arrays;
}

static PyObject *ucx_py_peer_post_tensors(PyObject *self, PyObject *args)
{
    PyObject *value, *describe, *get_stream, *mark_written, *result;
    ucp_ext_list_params_t params = {.num_streams = 1};
    PyObject *request            = NULL;
    ucx_py_arrays_t *arrays;
    PyTypeObject *type;
    Py_ssize_t length;
    CUstream stream;
    int is_send;

    if (!PyArg_ParseTuple(args, "OpKy#O&(O!OOO)", &value, &is_send, &params.tag,
                          &params.header, &length, ucx_py_to_request,
                          &params.probe, &PyType_Type, &type, &describe,
                          &get_stream, &mark_written)) {
        return NULL;
    }

    arrays = ucx_py_peer_read_tensors(value, is_send, type, describe);
    if (arrays == NULL) {
        if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) {
            return NULL;
        }
        PyErr_Clear();
        Py_RETURN_NONE;
    }

    result = PyObject_CallFunction(get_stream, "i", arrays->gpu);
    if ((result != NULL) && ucx_py_to_pointer(result, &stream)) {
        params.streams = &stream;
        request        = ucx_py_peer_start(self, arrays, &params, length);
    }
    Py_XDECREF(result);

    if ((request != NULL) && !is_send) {
        result = PyObject_CallFunctionObjArgs(mark_written, arrays->objects,
                                              NULL);
        if (result == NULL) {
            Py_CLEAR(request);
        }
        Py_XDECREF(result);
    }
    Py_DECREF(&arrays->base);
    return request;
}

static PyObject *ucx_py_peer_probe(PyObject *self, PyObject *tag)
{
    ucp_ext_list_params_t params = {.field_mask = UCP_EXT_LIST_PARAM_FIELD_TAG};

    return PyArg_Parse(tag, "K", &params.tag) ?
                   ucx_py_request_post(UCX_PY_PEER(self), NULL, &params) :
                   NULL;
}

static PyObject *ucx_py_peer_reject(PyObject *self, PyObject *args)
{
    ucp_ext_list_request_h probe;
    ucs_status_t status;
    const char *reason;

    if (!PyArg_ParseTuple(args, "O&y", ucx_py_to_request, &probe, &reason)) {
        return NULL;
    }

    UCX_PY_WITHOUT_GIL(
            status = ucp_ext_list_reject(UCX_PY_PEER(self), probe, reason));
    return ucx_py_check(status);
}

static PyMethodDef ucx_py_peer_methods[] = {
        {"identity", ucx_py_peer_identity, METH_NOARGS, NULL},
        {"is_closed", ucx_py_peer_is_closed, METH_NOARGS, NULL},
        {"close", ucx_py_peer_close, METH_O, NULL},
        {"new_arrays", ucx_py_arrays_new, METH_VARARGS, NULL},
        {"post", ucx_py_peer_post, METH_VARARGS, NULL},
        {"post_tensors", ucx_py_peer_post_tensors, METH_VARARGS, NULL},
        {"probe", ucx_py_peer_probe, METH_O, NULL},
        {"reject", ucx_py_peer_reject, METH_VARARGS, NULL},
        {NULL},
};

ucx_py_class_t ucx_py_peer_class = {
        .spec = UCX_PY_SPEC("Peer", ucx_py_peer_t,
                            Py_TPFLAGS_DISALLOW_INSTANTIATION,
                            {Py_tp_dealloc, ucx_py_peer_dealloc},
                            {Py_tp_methods, ucx_py_peer_methods})};
