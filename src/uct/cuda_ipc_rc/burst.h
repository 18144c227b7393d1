/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_BURST_H_
#define UCT_CUDA_RC_BURST_H_

/* Tells whether another thread is in the middle of posting many operations. A
 * thread that only progresses then does best to launch nothing, which would cut
 * the batches short, and to keep off the worker's lock. */

#include <pthread.h>
#include <stdint.h>

/* `posted` is always the stream's count of operations so far */
typedef struct {
    uint32_t first; /* The operation from which the rate is being measured */
    uint64_t since;
    uint64_t until; /* The rate is trusted up to this time */
    pthread_t poster;
    uint32_t posted_seen; /* By other threads, which spares posts the clock */
    uint64_t seen_at;
} uct_cuda_rc_burst_t;

/* For the thread that posts the first copy of a batch */
void uct_cuda_rc_burst_measure(uct_cuda_rc_burst_t *burst, uint32_t posted,
                               uint64_t now);

/* Always false for the thread that posts the burst */
int uct_cuda_rc_burst_goes_on(uct_cuda_rc_burst_t *burst, uint32_t posted,
                              uint64_t now);

/* Its poster has begun to wait */
static inline void uct_cuda_rc_burst_end(uct_cuda_rc_burst_t *burst)
{
    burst->until = 0;
}

#endif
