/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_GPU_H_
#define UCT_CUDA_RC_GPU_H_

#include <common/cuda_call.h>

/* Ordinals depend on CUDA_VISIBLE_DEVICES, so processes name a GPU to each
 * other by an id made from its UUID. No GPU has this one. */
#define UCT_CUDA_RC_GPU_UNKNOWN 0

/* Zero without a usable driver. Initializes CUDA. */
int uct_cuda_rc_gpu_count(void);

ucs_status_t uct_cuda_rc_gpu_id(CUdevice device, uint64_t *gpu_id_p);

/* The GPU that the calling thread uses, or the only one that it could use */
uint64_t uct_cuda_rc_gpu_in_use(void);

/* True for one GPU, and for two that are known to share an NVLink. Over PCIe
 * a read is a round trip, and a write is not. */
int uct_cuda_rc_gpu_reads_are_fast(uint64_t local_gpu_id,
                                   uint64_t remote_gpu_id);

#endif
