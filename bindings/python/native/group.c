/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "group.h"
#include "error.h"
#include "group_arrays.h"
#include "peer.h"

typedef struct {
    PyObject base;
    ucp_ext_coll_group_h handle;
} ucx_py_group_t;

#define UCX_PY_GROUP(_self) (((ucx_py_group_t *)(_self))->handle)

PyObject *ucx_py_set_last_call(PyObject *module, PyObject *text)
{
    const char *call = PyUnicode_AsUTF8AndSize(text, NULL);

    if (call == NULL) {
        return NULL;
    }

    /* No holder of the lock that it takes waits for anything */
    ucp_ext_coll_set_last_call(call);
    Py_RETURN_NONE;
}

static int ucx_py_group_read_members(PyObject *list,
                                     ucp_ext_coll_member_t *members)
{
    PyObject *peer;

    for (Py_ssize_t i = 0; i < PyList_Size(list); ++i) {
        if (!PyArg_ParseTuple(PyList_GetItem(list, i), "O!KI",
                              ucx_py_peer_class.type, &peer, &members[i].tag,
                              &members[i].label)) {
            return 0;
        }
        members[i].peer = ucx_py_peer_handle(peer);
    }
    return 1;
}

static PyObject *ucx_py_group_new(PyTypeObject *type, PyObject *args,
                                  PyObject *keywords)
{
    ucp_ext_coll_group_params_t params = {
            .field_mask = UCP_EXT_COLL_GROUP_PARAM_FIELD_MEMBERS |
                          UCP_EXT_COLL_GROUP_PARAM_FIELD_NAME |
                          UCP_EXT_COLL_GROUP_PARAM_FIELD_TIMEOUT};
    ucp_ext_coll_member_t *members;
    PyObject *list, *self = NULL;
    ucs_status_t status;

    if (!PyArg_ParseTuple(args, "O!Isd", &PyList_Type, &list, &params.rank,
                          &params.name, &params.timeout)) {
        return NULL;
    }

    params.size    = PyList_Size(list);
    params.members = members = PyMem_Calloc(params.size, sizeof(*members));
    if (members == NULL) {
        return PyErr_NoMemory();
    }

    if (ucx_py_group_read_members(list, members) &&
        ((self = ucx_py_new(&ucx_py_group_class)) != NULL)) {
        UCX_PY_WITHOUT_GIL(status = ucp_ext_coll_group_create(
                                   &params, &UCX_PY_GROUP(self)));
        if (status != UCS_OK) {
            Py_DECREF(self);
            self = ucx_py_check(status);
        }
    }

    PyMem_Free(members);
    return self;
}

static void ucx_py_group_dealloc(PyObject *self)
{
    UCX_PY_WITHOUT_GIL(ucp_ext_coll_group_destroy(UCX_PY_GROUP(self)));
    ucx_py_free(self);
}

static PyObject *ucx_py_group_post(PyObject *self,
                                   const ucp_ext_coll_params_t *params)
{
    ucx_py_collective_t *collective = ucx_py_new(&ucx_py_collective_class);
    ucs_status_t status;

    if (collective == NULL) {
        return NULL;
    }

    UCX_PY_WITHOUT_GIL(status = ucp_ext_coll_start(UCX_PY_GROUP(self), params,
                                                   &collective->handle));
    if (status == UCS_OK) {
        return &collective->base;
    }

    Py_DECREF(&collective->base);
    return ucx_py_check((status == UCS_ERR_ALREADY_EXISTS) ? UCS_OK : status);
}

static PyObject *ucx_py_group_start(PyObject *self, PyObject *args)
{
    ucp_ext_coll_params_t params = {
            .field_mask = UCP_EXT_COLL_PARAM_FIELD_CONTEXT |
                          UCP_EXT_COLL_PARAM_FIELD_TIMEOUT |
                          UCP_EXT_COLL_PARAM_FIELD_FLAGS};
    PyObject *inputs, *outputs, *collective = NULL;
    ucx_py_group_arrays_t arrays = {.owners = NULL};

    if (!PyArg_ParseTuple(args, "(iiIO&O&dI)O!O!OO!", &params.kind, &params.op,
                          &params.root, ucx_py_to_pointer, &params.context,
                          ucx_py_to_pointer, &params.stream, &params.timeout,
                          &params.flags, &PyList_Type, &inputs, &PyList_Type,
                          &outputs, &arrays.kind.describe, &PyList_Type,
                          &arrays.owners)) {
        return NULL;
    }

    if (params.context != NULL) {
        params.field_mask |= UCP_EXT_COLL_PARAM_FIELD_STREAM;
    }

    if (ucx_py_group_arrays_add(&arrays, outputs) == 0) {
        params.num_outputs = arrays.count;
        if ((inputs == outputs) ||
            (ucx_py_group_arrays_add(&arrays, inputs) == 0)) {
            const size_t first = (inputs == outputs) ? 0 : params.num_outputs;

            params.outputs    = arrays.items;
            params.num_inputs = arrays.count - first;
            params.inputs     = (params.num_inputs > 0) ? &arrays.items[first] :
                                                          NULL;
            collective        = ucx_py_group_post(self, &params);
        }
    }

    ucx_py_group_arrays_cleanup(&arrays);
    return collective;
}

static PyObject *ucx_py_group_check(PyObject *self, PyObject *number)
{
    ucs_status_t status;
    unsigned rank;

    if (!PyArg_Parse(number, "I", &rank)) {
        return NULL;
    }

    UCX_PY_WITHOUT_GIL(
            status = ucp_ext_coll_group_check_status(UCX_PY_GROUP(self), rank));
    return ucx_py_check(status);
}

static PyObject *ucx_py_group_close(PyObject *self, PyObject *text)
{
    const char *reason;

    if (!PyArg_Parse(text, "z", &reason)) {
        return NULL;
    }

    UCX_PY_WITHOUT_GIL(ucp_ext_coll_group_close(UCX_PY_GROUP(self), reason));
    Py_RETURN_NONE;
}

static PyMethodDef ucx_py_group_methods[] = {
        {"start", ucx_py_group_start, METH_VARARGS, NULL},
        {"check", ucx_py_group_check, METH_O, NULL},
        {"close", ucx_py_group_close, METH_O, NULL},
        {NULL},
};

ucx_py_class_t ucx_py_group_class = {
        .spec = UCX_PY_SPEC("Group", ucx_py_group_t, 0,
                            {Py_tp_new, ucx_py_group_new},
                            {Py_tp_dealloc, ucx_py_group_dealloc},
                            {Py_tp_methods, ucx_py_group_methods})};
