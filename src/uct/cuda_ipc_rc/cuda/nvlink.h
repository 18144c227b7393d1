/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_NVLINK_H_
#define UCT_CUDA_RC_NVLINK_H_

/* Whether NVML reports an active NVLink, regardless of CUDA_VISIBLE_DEVICES.
 * Like cuda_ipc, this asks only about the first GPU, so that the two transports
 * agree. False without NVML. */
int uct_cuda_rc_nvlink_is_present(void);

#endif
