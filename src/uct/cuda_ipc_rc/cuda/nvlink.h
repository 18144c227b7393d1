/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_NVLINK_H_
#define UCT_CUDA_RC_NVLINK_H_

/* What NVML reports of the machine's NVLink, regardless of
 * CUDA_VISIBLE_DEVICES. Like cuda_ipc, this asks only about the first GPU, so
 * that the two transports agree. Both answers are false without NVML. */

int uct_cuda_rc_nvlink_is_present(void);

/* Whether NVLink reaches other machines, as on a GB200 */
int uct_cuda_rc_nvlink_is_fabric(void);

#endif
