/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_ERROR_H_
#define UCX_PY_ERROR_H_

#include "object.h"

/* Returns the class of exception for a list transfer's failure */
PyObject *ucx_py_error_class(ucs_status_t status);

/* Returns None, or raises for the call that this thread has just made */
PyObject *ucx_py_check(ucs_status_t status);

/* The same for a call that opens a path, which may raise OSError */
PyObject *ucx_py_check_path(ucs_status_t status);

/* Returns a CudaError for a wait that has failed */
PyObject *ucx_py_cuda_error(const char *cause);

#endif
