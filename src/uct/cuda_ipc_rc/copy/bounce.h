/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_BOUNCE_H_
#define UCT_CUDA_RC_BOUNCE_H_

/* A copy of which only a kernel reaches one side, and only a memcpy the other.
 * The two meet in the stream's pinned buffer. */

#include "ring.h"

/* The stream's context must be current */
ucs_status_t uct_cuda_rc_bounce(uct_cuda_rc_stream_t *stream,
                                const uct_cuda_rc_copy_t *copy);

#endif
