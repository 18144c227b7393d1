/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_LIBRARIES_H_
#define UCX_CUDA_LIBRARIES_H_

#include <dlfcn.h>

/* The minor versions of UCX 1 that our libraries serve */
#define UCX_CUDA_OLDEST_UCX 19
#define UCX_CUDA_NEWEST_UCX 23

/* Calls `visit` with a handle of each loaded library whose file is NAME.so* or,
 * as in a wheel, NAME-*. Those libraries then never unload. Stops at the first
 * result that is not zero, and returns it. */
int ucx_cuda_libraries_visit(const char *name,
                             int (*visit)(void *library, void *arg), void *arg);

/* Where the library that holds the address keeps that of a function which it
 * imports, or NULL */
void **ucx_cuda_library_got_entry(const void *address, const char *name);

#endif
