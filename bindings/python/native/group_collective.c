/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A collective that a group has started */

#include "error.h"
#include "group.h"

#include <common/clock.h>
#include <ucs/sys/math.h>

/* Python handles signals only between two waits of this many seconds */
#define UCX_PY_COLLECTIVE_SLICE 0.05

#define UCX_PY_COLLECTIVE(_self) (((ucx_py_collective_t *)(_self))->handle)

static void ucx_py_collective_dealloc(PyObject *self)
{
    UCX_PY_WITHOUT_GIL(ucp_ext_coll_request_free(UCX_PY_COLLECTIVE(self)));
    ucx_py_free(self);
}

static PyObject *ucx_py_collective_wait(PyObject *self, PyObject *seconds)
{
    const double timeout = PyFloat_AsDouble(seconds);
    const uint64_t start = ucx_cuda_now();
    double left          = timeout;
    ucs_status_t status;

    while (!PyErr_Occurred()) {
        UCX_PY_WITHOUT_GIL(status = ucp_ext_coll_request_wait(
                                   UCX_PY_COLLECTIVE(self),
                                   ucs_min(left, UCX_PY_COLLECTIVE_SLICE)));
        if (status == UCS_ERR_REJECTED) {
            return ucx_py_check(status);
        }

        left = timeout - ((double)(ucx_cuda_now() - start) / UCX_CUDA_SEC);
        if ((status != UCS_INPROGRESS) || (left <= 0)) {
            return PyBool_FromLong(status != UCS_INPROGRESS);
        }
        (void)PyErr_CheckSignals();
    }
    return NULL;
}

/* "%s" replaces what is not UTF-8, as a peer's text may be */
static PyObject *ucx_py_collective_failure(PyObject *self, PyObject *unused)
{
    ucp_ext_coll_request_attr_t attr = {
            .field_mask = UCP_EXT_COLL_REQUEST_ATTR_FIELD_REASON};
    const ucs_status_t status = ucp_ext_coll_request_query(
            UCX_PY_COLLECTIVE(self), &attr);

    return UCS_STATUS_IS_ERR(status) ?
                   Py_BuildValue("NN", PyUnicode_FromFormat("%s", attr.reason),
                                 PyBool_FromLong(status == UCS_ERR_TIMED_OUT)) :
                   Py_NewRef(Py_None);
}

static PyObject *ucx_py_collective_is_released(PyObject *self, PyObject *unused)
{
    ucp_ext_coll_request_attr_t attr = {
            .field_mask = UCP_EXT_COLL_REQUEST_ATTR_FIELD_RELEASED};

    (void)ucp_ext_coll_request_query(UCX_PY_COLLECTIVE(self), &attr);
    return PyBool_FromLong(attr.is_released);
}

/* No call of the library is made with the GIL, so no holder waits for this */
static void ucx_py_collective_done(void *callback)
{
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result             = PyObject_CallNoArgs(callback);

    if (result == NULL) {
        PyErr_WriteUnraisable(callback);
    }
    Py_XDECREF(result);
    Py_DECREF((PyObject *)callback);
    PyGILState_Release(state);
}

static PyObject *ucx_py_collective_notify(PyObject *self, PyObject *callback)
{
    ucs_status_t status;

    Py_INCREF(callback);
    UCX_PY_WITHOUT_GIL(
            status = ucp_ext_coll_request_notify(
                    UCX_PY_COLLECTIVE(self), ucx_py_collective_done, callback));
    if (status == UCS_INPROGRESS) {
        Py_RETURN_FALSE;
    }

    Py_DECREF(callback);
    return (status == UCS_OK) ? Py_NewRef(Py_True) : ucx_py_check(status);
}

static PyMethodDef ucx_py_collective_methods[] = {
        {"wait", ucx_py_collective_wait, METH_O, NULL},
        {"failure", ucx_py_collective_failure, METH_NOARGS, NULL},
        {"is_released", ucx_py_collective_is_released, METH_NOARGS, NULL},
        {"notify", ucx_py_collective_notify, METH_O, NULL},
        {NULL},
};

ucx_py_class_t ucx_py_collective_class = {
        .spec = UCX_PY_SPEC("Collective", ucx_py_collective_t,
                            Py_TPFLAGS_DISALLOW_INSTANTIATION,
                            {Py_tp_dealloc, ucx_py_collective_dealloc},
                            {Py_tp_methods, ucx_py_collective_methods})};
