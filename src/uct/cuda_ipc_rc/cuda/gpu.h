/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_GPU_H_
#define UCT_CUDA_RC_GPU_H_

#include <common/cuda_call.h>
#include <ucs/sys/topo/base/topo.h>
#include <uct/cuda_ipc_rc/abi/ucx.h>

/* Ordinals depend on CUDA_VISIBLE_DEVICES, so processes name a GPU to each
 * other by an id made from its UUID. No GPU has the id zero. */
#define UCT_CUDA_RC_GPU_UNKNOWN 0

/* Zero without a usable driver. Initializes CUDA. */
int uct_cuda_rc_gpu_count(void);

ucs_status_t uct_cuda_rc_gpu_id(CUdevice device, uint64_t *gpu_id_p);

/* Id of the current context's GPU, else of the only visible GPU, else
 * unknown */
uint64_t uct_cuda_rc_gpu_in_use(void);

int uct_cuda_rc_gpu_is_visible(uint64_t gpu_id);

/* The visible GPU that UCX knows by this number, or CU_DEVICE_INVALID */
CUdevice uct_cuda_rc_gpu_find(uct_cuda_rc_ucx_t *ucx,
                              ucs_sys_device_t sys_device);

/* Whether this process can allocate memory with fabric handles. It creates no
 * context, and without an IMEX channel makes no driver call. */
int uct_cuda_rc_gpu_has_fabric_handles(void);

/* Assumed bytes per second between two GPUs of this machine's generation */
double uct_cuda_rc_gpu_bandwidth(void);

static inline int uct_cuda_rc_gpu_is_same(uint64_t gpu_id, uint64_t other_id)
{
    return (gpu_id == other_id) && (gpu_id != UCT_CUDA_RC_GPU_UNKNOWN);
}

#endif
