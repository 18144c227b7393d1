/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_LAUNCH_H_
#define UCT_CUDA_RC_LAUNCH_H_

#include "ring.h"

/* Enqueues every operation that is posted but not launched. `copies` belong to
 * the newest operation: those that are not batched go first, as memcpys, and
 * then the batch. On an error the stream fails. */
void uct_cuda_rc_launch(uct_cuda_rc_stream_t *stream,
                        const uct_cuda_rc_copy_t *copies, size_t num_copies);

/* Advances the completion counter past operations whose events have completed.
 * One call may not find them all. */
void uct_cuda_rc_launch_check_events(uct_cuda_rc_stream_t *stream);

#endif
