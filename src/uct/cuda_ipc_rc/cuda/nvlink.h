/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_NVLINK_H_
#define UCT_CUDA_RC_NVLINK_H_

/* What NVML tells of the machine's NVLink, whatever CUDA_VISIBLE_DEVICES hides.
 * Like cuda_ipc, this takes the first GPU for all, so that the two agree. Both
 * answers are false without NVML. */

int uct_cuda_rc_nvlink_is_present(void);

/* Whether it reaches other machines, as on a GB200 */
int uct_cuda_rc_nvlink_is_fabric(void);

#endif
