/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_CAPSULE_H_
#define UCX_PY_CAPSULE_H_

#include "view.h"

/* Reads a capsule of DLPack's, from the arguments of Arrays.add_capsule() */
int ucx_py_capsule_read(ucx_py_view_t *view, PyObject *args);

#endif
