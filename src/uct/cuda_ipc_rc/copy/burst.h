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
#include <ucs/sys/math.h>

#include <pthread.h>

/* A burst is this many posts within this time, which a thread that waits for
 * each copy cannot reach */
#define UCT_CUDA_RC_BURST_LENGTH 32
#define UCT_CUDA_RC_BURST_TIME   (100 * UCX_CUDA_USEC)

/* Posts before a trial. It starts anew after a burst, or after this long
 * without a post. */
#define UCT_CUDA_RC_BURST_FIRST_TRIAL        4u
#define UCT_CUDA_RC_BURST_MAX_TRIAL_INTERVAL 64u
#define UCT_CUDA_RC_BURST_IDLE_TIME          UCX_CUDA_MSEC

/* Pending requests prolong a burst for at most this long, as only progress can
 * make room for them */
#define UCT_CUDA_RC_BURST_PENDING_TIME (4 * UCX_CUDA_MSEC)

typedef struct {
    uint64_t until; /* When the burst expires, or zero if there is none */
    pthread_t poster;
    uint32_t first; /* The operation from which the rate is being measured */
    uint64_t since;
    uint32_t last_trial; /* The `posted` count then */
    uint32_t trial_interval;
    uint32_t num_pending; /* Counts the requests that bursts have queued */
} uct_cuda_rc_burst_t;

/* Called with the stream's `posted` count: on the first copy of each batch, and
 * once a burst's length has been posted since `first` */
static inline void uct_cuda_rc_burst_measure(uct_cuda_rc_burst_t *burst,
                                             uint32_t posted, uint64_t now)
{
    const int is_quick = (now - burst->since <= UCT_CUDA_RC_BURST_TIME);

    if (is_quick && (posted - burst->first < UCT_CUDA_RC_BURST_LENGTH)) {
        return;
    }

    if (is_quick || (now - burst->since > UCT_CUDA_RC_BURST_IDLE_TIME)) {
        burst->trial_interval = UCT_CUDA_RC_BURST_FIRST_TRIAL;
        burst->last_trial     = posted;
    }

    burst->until  = is_quick ? now + UCT_CUDA_RC_BURST_TIME : 0;
    burst->poster = pthread_self();
    burst->first  = posted;
    burst->since  = now;
}

static inline int uct_cuda_rc_burst_is_poster(const uct_cuda_rc_burst_t *burst)
{
    return pthread_equal(burst->poster, pthread_self());
}

/* Whether this thread should leave the worker to the poster for a moment. One
 * that has to fight for the lock launches each copy alone, no faster than one
 * that waits for each. Only a trial tells them apart, and as it delays the
 * second kind, each that leads to no burst doubles the interval. */
static inline int uct_cuda_rc_burst_take_trial(uct_cuda_rc_burst_t *burst,
                                               uint32_t posted)
{
    if ((posted == burst->last_trial) ||
        (posted - burst->last_trial < burst->trial_interval) ||
        uct_cuda_rc_burst_is_poster(burst)) {
        return 0;
    }

    burst->last_trial     = posted;
    burst->trial_interval = ucs_min(2 * burst->trial_interval,
                                    UCT_CUDA_RC_BURST_MAX_TRIAL_INTERVAL);
    return 1;
}

/* Called for each request that joins a pending queue. The poster usually goes
 * on to send these itself, which costs less than if two threads take turns. */
static inline void uct_cuda_rc_burst_prolong(uct_cuda_rc_burst_t *burst)
{
    if ((burst->until != 0) &&
        (++burst->num_pending % UCT_CUDA_RC_BURST_LENGTH == 0) &&
        uct_cuda_rc_burst_is_poster(burst)) {
        burst->until = ucs_min(ucx_cuda_now() + UCT_CUDA_RC_BURST_TIME,
                               burst->since + UCT_CUDA_RC_BURST_PENDING_TIME);
    }
}

/* Called when the poster begins to wait for its operations */
static inline void uct_cuda_rc_burst_end(uct_cuda_rc_burst_t *burst)
{
    burst->until = 0;
}

/* Always false for the thread that posts the burst */
static inline int uct_cuda_rc_burst_goes_on(uct_cuda_rc_burst_t *burst)
{
    if ((burst->until == 0) || uct_cuda_rc_burst_is_poster(burst)) {
        return 0;
    }

    if (ucx_cuda_now() >= burst->until) {
        uct_cuda_rc_burst_end(burst);
    }
    return burst->until != 0;
}

#endif
