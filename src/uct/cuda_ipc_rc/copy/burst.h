/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_BURST_H_
#define UCT_CUDA_RC_BURST_H_

/* Detects that another thread is posting a burst of operations. A thread that
 * only progresses then leaves the stream alone: a launch would cut the batches
 * short, and even reading the stream would take its cache lines from the
 * poster. */

#include <common/clock.h>

#include <pthread.h>

/* A burst is this many posts within this time, which a thread that waits for
 * each copy cannot reach */
#define UCT_CUDA_RC_BURST_LENGTH 32
#define UCT_CUDA_RC_BURST_TIME   (100 * UCX_CUDA_USEC)

typedef struct {
    uint64_t until; /* When the burst expires, or zero if there is none */
    pthread_t poster;
    uint32_t first; /* The operation from which the rate is being measured */
    uint64_t since;
} uct_cuda_rc_burst_t;

/* Called on the first copy of each batch, with the stream's `posted` count */
static inline void uct_cuda_rc_burst_measure(uct_cuda_rc_burst_t *burst,
                                             uint32_t posted, uint64_t now)
{
    const int is_quick = (now - burst->since <= UCT_CUDA_RC_BURST_TIME);

    if (is_quick && (posted - burst->first < UCT_CUDA_RC_BURST_LENGTH)) {
        return;
    }

    *burst = (uct_cuda_rc_burst_t){is_quick ? now + UCT_CUDA_RC_BURST_TIME : 0,
                                   pthread_self(), posted, now};
}

/* Called when the poster begins to wait for its operations */
static inline void uct_cuda_rc_burst_end(uct_cuda_rc_burst_t *burst)
{
    burst->until = 0;
}

/* Always false for the thread that posts the burst */
static inline int uct_cuda_rc_burst_goes_on(uct_cuda_rc_burst_t *burst)
{
    if ((burst->until == 0) || pthread_equal(burst->poster, pthread_self())) {
        return 0;
    }

    if (ucx_cuda_now() >= burst->until) {
        uct_cuda_rc_burst_end(burst);
    }
    return burst->until != 0;
}

#endif
