/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_LOG_H_
#define UCT_CUDA_RC_LOG_H_

/* Makes UCS's logging macros work in the module, by forwarding to the first
 * copy of UCX that it serves */

#include <uct/cuda_ipc_rc/abi/ucx.h>

/* Returns 0 if this copy cannot log */
int uct_cuda_rc_log_bind(const uct_cuda_rc_ucx_t *ucx);

/* Copies UCS's log level, which the program may have changed */
void uct_cuda_rc_log_refresh(void);

#endif
