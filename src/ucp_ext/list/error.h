/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_ERROR_H_
#define UCX_PY_ERROR_H_

#include "api.h"

#include <ucs/debug/log_def.h>

/* In this library ucs_error() prints nothing. It keeps the text for
 * ucx_py_last_error(), and Python raises it. */

/* Evaluates to the status, and keeps the text of a failed call of UCP */
#define UCX_PY_CALL(_func, ...) ucx_py_check(_func(__VA_ARGS__), #_func)

ucs_status_t ucx_py_check(ucs_status_t status, const char *call);

ucs_status_t ucx_py_no_memory(void);

#endif
