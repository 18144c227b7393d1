/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_AM_WINDOW_H_
#define UCT_CUDA_RC_AM_WINDOW_H_

/* What an endpoint has written and its peer has not yet consumed. Sends wait
 * for that to shrink, and so do flushes. */

#include "conn.h"

/* Whether the peer has consumed all but at most so many bytes */
static inline int uct_cuda_rc_am_window_is_within(uct_cuda_rc_am_ep_t *ep,
                                                  uint64_t limit)
{
    if ((ep->head - ep->tail) > limit) {
        ep->tail = ep->conn.queue->tail;
        if (!uct_cuda_rc_queue_is_sound(ep->head, ep->tail)) {
            uct_cuda_rc_am_conn_break(&ep->conn);
            ep->tail = ep->head - UCT_CUDA_RC_QUEUE_SIZE;
        }
    }

    return (ep->head - ep->tail) <= limit;
}

/* Whether the caller has to wait for that. If so, it asks for a wake-up now,
 * since another thread may be asleep already. */
static inline int uct_cuda_rc_am_window_await(uct_cuda_rc_am_ep_t *ep,
                                              uint64_t limit)
{
    if (uct_cuda_rc_am_window_is_within(ep, limit) || (ep->status != UCS_OK)) {
        return 0;
    }

    if (ep->has_asked) {
        return 1;
    }

    ep->has_asked              = 1;
    ep->conn.queue->wants_room = 1;
    return !uct_cuda_rc_am_window_is_within(ep, limit);
}

#endif
