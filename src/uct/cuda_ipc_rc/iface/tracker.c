/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "tracker.h"

#include <common/invariant.h>
#include <ucs/debug/log_def.h>

#include <stdlib.h>

typedef struct {
    uct_completion_t *comp;
    uint64_t next_sn;
    size_t remaining; /* Outstanding, and posted after the previous flush */
    ucs_status_t status;
    ucs_list_link_t link;
} uct_cuda_rc_flush_t;

void uct_cuda_rc_tracker_init(uct_cuda_rc_tracker_t *tracker)
{
    tracker->outstanding = 0;
    tracker->completed   = 0;
    tracker->unflushed   = 0;
    ucs_list_head_init(&tracker->flushes);
}

ucs_status_t uct_cuda_rc_tracker_flush(uct_cuda_rc_tracker_t *tracker,
                                       uint64_t next_sn, uct_completion_t *comp)
{
    uct_cuda_rc_flush_t *flush;

    if (tracker->outstanding == 0) {
        return UCS_OK;
    }

    if (comp == NULL) {
        return UCS_INPROGRESS;
    }

    flush = malloc(sizeof(*flush));
    if (flush == NULL) {
        ucs_error("no memory for a flush");
        return UCS_ERR_NO_MEMORY;
    }

    *flush             = (uct_cuda_rc_flush_t){.comp      = comp,
                                               .next_sn   = next_sn,
                                               .remaining = tracker->unflushed,
                                               .status    = UCS_OK};
    tracker->unflushed = 0;
    ucs_list_add_tail(&tracker->flushes, &flush->link);
    return UCS_INPROGRESS;
}

static size_t *uct_cuda_rc_tracker_find_count(uct_cuda_rc_tracker_t *tracker,
                                              uint64_t sn)
{
    uct_cuda_rc_flush_t *flush;

    ucs_list_for_each (flush, &tracker->flushes, link) {
        if (sn < flush->next_sn) {
            return &flush->remaining;
        }
    }

    return &tracker->unflushed;
}

void uct_cuda_rc_tracker_complete(uct_cuda_rc_tracker_t *tracker, uint64_t sn,
                                  ucs_status_t status, ucs_list_link_t *ready)
{
    uct_cuda_rc_flush_t *flush, *next;

    UCX_CUDA_ASSERT((tracker->outstanding > 0) &&
                    (tracker->unflushed <= tracker->outstanding));
    --tracker->outstanding;
    ++tracker->completed;
    --*uct_cuda_rc_tracker_find_count(tracker, sn);

    if (ucs_unlikely(status != UCS_OK)) {
        ucs_list_for_each (flush, &tracker->flushes, link) {
            if (sn < flush->next_sn) {
                flush->status = status;
            }
        }
    }

    ucs_list_for_each_safe (flush, next, &tracker->flushes, link) {
        if (flush->remaining != 0) {
            break;
        }

        ucs_list_del(&flush->link);
        ucs_list_add_tail(ready, &flush->link);
    }
}

void uct_cuda_rc_flushes_complete(ucs_list_link_t *ready)
{
    uct_cuda_rc_flush_t *flush, *next;

    ucs_list_for_each_safe (flush, next, ready, link) {
        uct_cuda_rc_complete(flush->comp, flush->status);
        free(flush);
    }
}
