/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_FORWARD_H_
#define UCX_CUDA_FORWARD_H_

/* For code that cannot link UCX, because it learns only at run time which of
 * the loaded copies to use */

#include <dlfcn.h>

/* Defines a UCX function that forwards to a pointer, which is bound later */
#define UCX_CUDA_FORWARD(_type, _name, _parameters, _arguments) \
    static _type(*ucx_cuda_bound_##_name) _parameters; \
    _type _name _parameters \
    { \
        return ucx_cuda_bound_##_name _arguments; \
    }

/* Binds that pointer to the function in `library`. Expands to `cond &&`, so a
 * list of these must be followed by a last operand. */
#define UCX_CUDA_FORWARD_BIND(_type, _name, _parameters, _arguments) \
    ((ucx_cuda_bound_##_name = dlsym(library, #_name)) != NULL) &&

#endif
