/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_MODULE_H_
#define PERF_MODULE_H_

#include <limits.h>

/* Which modules UCX has loaded into this process, and why it lacks one */

#define PERF_RC_TRANSPORT "cuda_rc"
#define PERF_RC_COMPONENT "cuda_ipc_rc"
#define PERF_RC_DEVICE    "cuda"
#define PERF_RC_MODE      "CUDA_RC_MODE"
#define PERF_RC_MODULE    "libuct_cudarc.so.0"

typedef struct {
    char reason[2 * PATH_MAX];
    char remedy[2 * PATH_MAX];
} perf_problem_t;

#define PERF_MODULE_SAY(_text, ...) snprintf(_text, sizeof(_text), __VA_ARGS__)

/* A handle to dlclose(), or NULL unless UCX or LD_PRELOAD has loaded ours */
void *perf_module_find(void);

/* The file that it was loaded from; returns 0 if it is not loaded */
int perf_module_path(char path[PATH_MAX]);

void perf_module_ucx_directory(char directory[PATH_MAX]);

/**
 * Whether UCX has this component, and that has a device. To find out why not,
 * it may load the module, so trust no later answer of this process.
 */
int perf_module_is_usable(const char *component, perf_problem_t *problem);

/* Whether UCX can watch CUDA's allocations, by which it knows GPU memory */
int perf_module_has_cuda_hooks(perf_problem_t *problem);

/* Fail, with the reason and the remedy, unless the component is usable */
void perf_module_require(const char *component);

#endif
