/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_CUDA_IPC_H_
#define UCT_CUDA_RC_CUDA_IPC_H_

/* UCP has every transport unpack its part of a key. cuda_ipc then maps the
 * first buffer of each kind, to see whether it can, and never unmaps it. This
 * keeps it from doing so for a key that we serve, and leaves other keys alone.
 */

#include <uct/cuda_ipc_rc/abi/ucx.h>

/* Once for each copy of UCX, under uct_cuda_rc_process_lock */
void uct_cuda_rc_cuda_ipc_wrap(const uct_cuda_rc_ucx_t *ucx);

/* Says that this thread has just unpacked our part of a key, and whether we
 * have shown that its IPC handle can be opened. NULL if we do not serve it. */
void uct_cuda_rc_cuda_ipc_note(const void *buffer, int has_opened_handle);

#endif
