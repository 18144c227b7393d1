/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_BOUNCE_H_
#define UCT_CUDA_RC_BOUNCE_H_

/* A copy in which only a kernel can reach one side, and only a memcpy the
 * other. The data passes through the stream's pinned staging buffer. */

#include "ring.h"

/* The stream's context must be current */
ucs_status_t uct_cuda_rc_bounce(uct_cuda_rc_stream_t *stream,
                                const uct_cuda_rc_copy_t *copy);

#endif
