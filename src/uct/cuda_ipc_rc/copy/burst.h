/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_BURST_H_
#define UCT_CUDA_RC_BURST_H_

/* Tells whether another thread is in the middle of posting many operations. A
 * thread that only progresses then leaves the stream alone. A launch would cut
 * the batches short, and even a look would take the stream's cache lines from
 * the poster. */

#include <common/clock.h>

#include <pthread.h>

/* A thread that waited for each copy could not post so many this quickly */
#define UCT_CUDA_RC_BURST_LENGTH 32
#define UCT_CUDA_RC_BURST_TIME   (100 * UCX_CUDA_USEC)

typedef struct {
    uint64_t until; /* Or zero */
    pthread_t poster;
    uint32_t first; /* The operation from which the rate is being measured */
    uint64_t since;
} uct_cuda_rc_burst_t;

/* For the thread that posts the first copy of a batch, as operation number
 * `posted` */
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

/* For a poster that has begun to wait */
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
