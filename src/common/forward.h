/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_FORWARD_H_
#define UCX_CUDA_FORWARD_H_

/* For code that cannot link UCX, as it learns only at run time which copy to
 * use */

#include <dlfcn.h>

/* Defines a function of UCX, which calls the one that it has been bound to */
#define UCX_CUDA_FORWARD(_type, _name, _parameters, _arguments) \
    static _type(*ucx_cuda_bound_##_name) _parameters; \
    _type _name _parameters \
    { \
        return ucx_cuda_bound_##_name _arguments; \
    }

/* Binds it to that of `library`. A list of these is one condition, less its
 * end. */
#define UCX_CUDA_FORWARD_BIND(_type, _name, _parameters, _arguments) \
    ((ucx_cuda_bound_##_name = dlsym(library, #_name)) != NULL) &&

#endif
