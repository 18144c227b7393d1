/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_REAPER_H_
#define UCT_CUDA_RC_REAPER_H_

/* Closing a mapping waits for all the GPU work that the process has queued. The
 * reaper is a thread that does this waiting instead of a transfer, or of UCS's
 * async thread, which other transports need. */

#include <ucs/datastruct/list.h>

typedef struct uct_cuda_rc_garbage {
    void (*release)(struct uct_cuda_rc_garbage *garbage);
    ucs_list_link_t link;
} uct_cuda_rc_garbage_t;

/* While the reaper is disabled or stopped, garbage waits for a drain */
void uct_cuda_rc_reaper_init(int is_enabled);
void uct_cuda_rc_reaper_stop(void);

void uct_cuda_rc_reaper_add(uct_cuda_rc_garbage_t *garbage,
                            void (*release)(uct_cuda_rc_garbage_t *garbage));

/* Returns once all the garbage added so far has been released */
void uct_cuda_rc_reaper_drain(void);

#endif
