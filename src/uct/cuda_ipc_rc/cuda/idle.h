/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_IDLE_H_
#define UCT_CUDA_RC_IDLE_H_

/* Closing an IPC handle waits for the process's GPU work, and holds up its
 * other CUDA calls meanwhile. So it is safe only if there is no such work, and
 * none can be enqueued during the close. Hooks on the driver see to that. */

#include <uct/cuda_ipc_rc/abi/ucx.h>

/* Once for the process, and before any capture that it is to know of */
void uct_cuda_rc_idle_install(const uct_cuda_rc_ucx_t *ucx);

/* Without the hooks, the process never counts as idle. This then warns, once.
 */
int uct_cuda_rc_idle_can_tell(void);

/* Needs the hooks. Returns whether the process is idle, without waiting. If so,
 * its launches wait until uct_cuda_rc_idle_leave(). */
int uct_cuda_rc_idle_enter(void);

void uct_cuda_rc_idle_leave(void);

#endif
