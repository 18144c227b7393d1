/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_FREES_H_
#define UCT_CUDA_RC_FREES_H_

/* Learns from UCM of this process's frees, before they happen */

#include <uct/cuda_ipc_rc/abi/ucx.h>

/* For each copy of UCX, since only the first one's hooks take */
void uct_cuda_rc_frees_listen(const uct_cuda_rc_ucx_t *ucx);

/* Whether some UCM has hooked the driver */
int uct_cuda_rc_frees_are_seen(void);

#endif
