/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_DRIVER_VERSION_H_
#define UCX_CUDA_DRIVER_VERSION_H_

#include <cuda.h>

/* The least cuDriverGetVersion() that runs this build: any of the toolkit's
 * major version that has cuFuncLoad() */
#if CUDA_VERSION >= 13000
#define UCX_CUDA_OLDEST_DRIVER (CUDA_VERSION / 1000 * 1000)
#else
#define UCX_CUDA_OLDEST_DRIVER 12040
#endif

/* The arguments for "%d.%d" */
#define UCX_CUDA_VERSION_ARGS(_version) \
    (_version) / 1000, (_version) % 1000 / 10

#endif
