/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "group.h"
#include "tensor.h"

#include <ucs/sys/compiler_def.h>

static PyObject *ucx_py_shutdown(PyObject *module, PyObject *unused)
{
    UCX_PY_WITHOUT_GIL(ucp_ext_coll_shutdown());
    UCX_PY_WITHOUT_GIL(ucp_ext_list_shutdown());
    Py_RETURN_NONE;
}

static PyMethodDef ucx_py_functions[] = {
        {"shutdown", ucx_py_shutdown, METH_NOARGS, NULL},
        {"set_last_call", ucx_py_set_last_call, METH_O, NULL},
        {NULL},
};

static PyModuleDef ucx_py_module = {
        PyModuleDef_HEAD_INIT,
        .m_name    = "ucx_cuda_rc._native",
        .m_size    = -1,
        .m_methods = ucx_py_functions,
};

static int ucx_py_add_classes(PyObject *module)
{
    ucx_py_class_t *classes[] = {
            &ucx_py_arrays_class, &ucx_py_listener_class,
            &ucx_py_peer_class,   &ucx_py_request_class,
            &ucx_py_waiter_class, &ucx_py_worker_class,
            &ucx_py_group_class,  &ucx_py_collective_class};

    for (size_t i = 0; i < ucs_static_array_size(classes); ++i) {
        classes[i]->type = (PyTypeObject *)PyType_FromSpec(&classes[i]->spec);
        if ((classes[i]->type == NULL) ||
            (PyModule_AddType(module, classes[i]->type) < 0)) {
            return -1;
        }
    }
    return 0;
}

PyMODINIT_FUNC PyInit__native(void)
{
    PyObject *module = PyModule_Create(&ucx_py_module);

    if ((module != NULL) &&
        ((ucx_py_add_classes(module) < 0) || (ucx_py_tensor_init() < 0))) {
        Py_CLEAR(module);
    }
    return module;
}
