/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What the channels of one CUDA context share. It is constant and never freed,
 * since loading or unloading a kernel stalls while any channel's stream
 * waits. */

#ifndef UCP_EXT_CHANNEL_GPU_H_
#define UCP_EXT_CHANNEL_GPU_H_

#include <common/context_cache.h>

typedef struct {
    ucx_cuda_context_t super;
    CUfunction copy;
    CUdeviceptr probe; /* Lets a peer test whether it can map our memory */
} ucp_ext_gpu_t;

/* For the current context */
ucs_status_t ucp_ext_gpu_get(const ucp_ext_gpu_t **gpu_p);

#endif
