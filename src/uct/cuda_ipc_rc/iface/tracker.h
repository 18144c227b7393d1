/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_TRACKER_H_
#define UCT_CUDA_RC_TRACKER_H_

#include <ucs/datastruct/list.h>
#include <uct/api/uct.h>

/* The outstanding operations of an endpoint or an interface, and the flushes
 * that wait for them. Operations complete out of order across streams. */
typedef struct {
    size_t outstanding;
    uint64_t completed;
    size_t unflushed; /* Outstanding operations posted after the last flush */
    ucs_list_link_t flushes;
} uct_cuda_rc_tracker_t;

static inline void uct_cuda_rc_complete(uct_completion_t *comp,
                                        ucs_status_t status)
{
    uct_completion_update_status(comp, status);
    if (--comp->count == 0) {
        comp->func(comp);
    }
}

void uct_cuda_rc_tracker_init(uct_cuda_rc_tracker_t *tracker);

static inline void uct_cuda_rc_tracker_start(uct_cuda_rc_tracker_t *tracker)
{
    ++tracker->outstanding;
    ++tracker->unflushed;
}

/* Answers as a UCT flush does, for the operations numbered below next_sn */
ucs_status_t uct_cuda_rc_tracker_flush(uct_cuda_rc_tracker_t *tracker,
                                       uint64_t next_sn,
                                       uct_completion_t *comp);

/* Counts an operation's completion, and moves the flushes that it finishes to
 * `ready`. Calls no callback, since a callback may destroy the tracker. */
void uct_cuda_rc_tracker_complete(uct_cuda_rc_tracker_t *tracker, uint64_t sn,
                                  ucs_status_t status, ucs_list_link_t *ready);

void uct_cuda_rc_flushes_complete(ucs_list_link_t *ready);

#endif
