/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_PROGRESS_H_
#define UCT_CUDA_RC_PROGRESS_H_

#include "iface.h"

unsigned uct_cuda_rc_iface_progress(uct_iface_h iface);

void uct_cuda_rc_iface_progress_enable(uct_iface_h iface, unsigned flags);

/* Completes the operations that the GPU is done with, and counts them */
unsigned uct_cuda_rc_progress_stream(uct_cuda_rc_iface_t *iface,
                                     uct_cuda_rc_stream_t *stream);

/* Calls the operation's callback, then those of the flushes that it
 * completes */
void uct_cuda_rc_progress_complete(uct_cuda_rc_iface_t *iface,
                                   const uct_cuda_rc_op_t *op,
                                   ucs_status_t status);

#endif
