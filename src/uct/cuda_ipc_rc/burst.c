/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "burst.h"

#include <common/clock.h>

/* A thread that waited for each copy could not post so many this quickly */
#define UCT_CUDA_RC_BURST_LENGTH   32
#define UCT_CUDA_RC_BURST_INTERVAL (16 * UCX_CUDA_USEC)
#define UCT_CUDA_RC_BURST_TIME \
    (UCT_CUDA_RC_BURST_LENGTH * UCT_CUDA_RC_BURST_INTERVAL)

void uct_cuda_rc_burst_measure(uct_cuda_rc_burst_t *burst, uint32_t posted,
                               uint64_t now)
{
    const uint32_t count   = posted - burst->first;
    const uint64_t elapsed = now - burst->since;

    if ((count < UCT_CUDA_RC_BURST_LENGTH) &&
        (elapsed <= UCT_CUDA_RC_BURST_TIME)) {
        return;
    }

    if (elapsed <= count * UCT_CUDA_RC_BURST_INTERVAL) {
        burst->until  = now + UCT_CUDA_RC_BURST_TIME;
        burst->poster = pthread_self();
    }

    burst->first = posted;
    burst->since = now;
}

int uct_cuda_rc_burst_goes_on(uct_cuda_rc_burst_t *burst, uint32_t posted,
                              uint64_t now)
{
    if ((now >= burst->until) || pthread_equal(burst->poster, pthread_self())) {
        return 0;
    }

    if (posted != burst->posted_seen) {
        burst->posted_seen = posted;
        burst->seen_at     = now;
    }

    /* A poster that has only been waiting for the lock is back within this */
    return now - burst->seen_at <= UCT_CUDA_RC_BURST_INTERVAL;
}
