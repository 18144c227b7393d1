/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_LAUNCH_H_
#define UCT_CUDA_RC_LAUNCH_H_

#include "ring.h"

/* Enqueues every operation that is posted and not launched: first the copies
 * among these, of the newest one, that the kernel does not make, then the
 * batch. If that fails, so does the stream. */
void uct_cuda_rc_launch(uct_cuda_rc_stream_t *stream,
                        const uct_cuda_rc_copy_t *copies, size_t num_copies);

/* Moves the mark past operations whose events have passed, if not past all */
void uct_cuda_rc_launch_check_events(uct_cuda_rc_stream_t *stream);

#endif
