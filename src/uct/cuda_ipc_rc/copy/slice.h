/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_SLICE_H_
#define UCT_CUDA_RC_SLICE_H_

/* The driver's memcpy blocks its caller while it copies pageable memory. So a
 * long copy advances by one slice per progress call, and its stream counts as
 * full meanwhile. */

#include "ring.h"

#define UCT_CUDA_RC_SLICE_SIZE (8 * UCS_MBYTE)

/* Cuts the next memcpy off the front of `rest`. The slice is the whole copy,
 * unless a side is pageable. */
ucs_status_t uct_cuda_rc_slice_take(uct_cuda_rc_copy_t *rest,
                                    uct_cuda_rc_copy_t *slice);

#endif
