/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "error.h"

#include <errno.h>

static PyObject *ucx_py_import(const char *module_name, const char *name)
{
    PyObject *module = PyImport_ImportModule(module_name), *member;

    if (module == NULL) {
        return NULL;
    }

    member = PyObject_GetAttrString(module, name);
    Py_DECREF(module);
    return member;
}

PyObject *ucx_py_error_class(ucs_status_t status)
{
    switch (status) {
    case UCS_ERR_INVALID_PARAM:
        return Py_NewRef(PyExc_ValueError);
    case UCS_ERR_CONNECTION_RESET:
        return Py_NewRef(PyExc_ConnectionError);
    case UCS_ERR_TIMED_OUT:
        return Py_NewRef(PyExc_TimeoutError);
    case UCS_ERR_NO_ELEM:
        return Py_NewRef(PyExc_ImportError);
    case UCS_ERR_CANCELED:
        return ucx_py_import("concurrent.futures", "CancelledError");
    default:
        return Py_NewRef(PyExc_RuntimeError);
    }
}

PyObject *ucx_py_check(ucs_status_t status)
{
    PyObject *type;

    if (status == UCS_OK) {
        Py_RETURN_NONE;
    }

    if ((type = ucx_py_error_class(status)) != NULL) {
        PyErr_Format(type, "%s", ucp_ext_last_error());
        Py_DECREF(type);
    }
    return NULL;
}

PyObject *ucx_py_check_path(ucs_status_t status)
{
    const int number = errno;
    PyObject *args;

    if (status != UCS_ERR_IO_ERROR) {
        return ucx_py_check(status);
    }

    args = Py_BuildValue("iN", number,
                         PyUnicode_DecodeFSDefault(ucp_ext_last_error()));
    if (args != NULL) {
        PyErr_SetObject(PyExc_OSError, args);
        Py_DECREF(args);
    }
    return NULL;
}

PyObject *ucx_py_cuda_error(const char *cause)
{
    PyObject *type = ucx_py_import("ucx_cuda_rc.driver", "CudaError"), *error;

    if (type == NULL) {
        return NULL;
    }

    error = PyObject_CallFunction(
            type, "N",
            PyUnicode_FromFormat("waiting for the GPU failed: %s", cause));
    Py_DECREF(type);
    return error;
}
