/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_CUDA_LOOKOUT_H_
#define UCX_CUDA_LOOKOUT_H_

/* The GPU gets to a helper stream's callback only at a gap in the awaited
 * stream's work, and a queue of kernels or copies leaves none. So a thread also
 * looks out for the sleeper, less and less often. */

#include "clock.h"

#define UCX_CUDA_LOOKOUT_MIN_INTERVAL (20 * UCX_CUDA_USEC)
#define UCX_CUDA_LOOKOUT_MAX_INTERVAL (20 * UCX_CUDA_MSEC)

/* When to look next: no later than adds an eighth to the wait so far */
static inline uint64_t ucx_cuda_lookout_next(uint64_t since,
                                             uint64_t max_interval)
{
    const uint64_t now      = ucx_cuda_now();
    const uint64_t interval = UCX_CUDA_LOOKOUT_MIN_INTERVAL +
                              ((now - since) / 8);

    return now + ((interval < max_interval) ? interval : max_interval);
}

#endif
