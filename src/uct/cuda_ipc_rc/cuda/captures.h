/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_CAPTURES_H_
#define UCT_CUDA_RC_CAPTURES_H_

/* Some calls invalidate every graph capture in their context, in any mode and
 * on any thread. CUDA cannot be asked whether there is one, so hooks count
 * them. */

#include <uct/cuda_ipc_rc/abi/ucx.h>

/* Once for the process, and before any capture that it is to know of */
ucs_status_t uct_cuda_rc_captures_install(const uct_cuda_rc_ucx_t *ucx,
                                          void *driver);

/* Returns whether no capture runs. If so, none begins until the next call. */
int uct_cuda_rc_captures_block(void);

void uct_cuda_rc_captures_unblock(void);

#endif
