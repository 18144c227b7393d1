/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What the channels of one CUDA context share. It lasts as long as the context,
 * since loading and unloading stall while any channel's stream waits. */

#ifndef UCP_EXT_CHANNEL_GPU_H_
#define UCP_EXT_CHANNEL_GPU_H_

#include <common/cuda_call.h>

typedef struct ucp_ext_gpu {
    CUcontext context;
    unsigned long long context_id;
    CUdevice device;
    CUfunction copy;
    CUdeviceptr probe; /* For a peer to try whether it can map our memory */
    struct ucp_ext_gpu *next;
} ucp_ext_gpu_t;

/* For the current context */
ucs_status_t ucp_ext_gpu_get(const ucp_ext_gpu_t **gpu_p);

static inline ucs_status_t ucp_ext_gpu_enter(const ucp_ext_gpu_t *gpu,
                                             ucx_cuda_scope_t *scope)
{
    return ucx_cuda_enter_if_alive(gpu->context, gpu->context_id, scope);
}

#endif
