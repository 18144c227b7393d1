/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_REAPER_H_
#define UCT_CUDA_RC_REAPER_H_

/* Closing a mapping waits for all the GPU work that the process has queued. The
 * reaper is a thread that does this waiting instead of a transfer, or of UCS's
 * async thread, which other transports need. It works in rounds, so that the
 * closes of one round share one wait. */

#include <ucs/datastruct/list.h>

typedef struct uct_cuda_rc_garbage {
    void (*release)(struct uct_cuda_rc_garbage *garbage);
    size_t size; /* Of the GPU memory that it holds */
    int stalls;  /* Its release holds up the program */
    ucs_list_link_t link;
} uct_cuda_rc_garbage_t;

/* Each round begins with `collect`, which returns whether it needs another.
 * Unless the reaper may stall, garbage that does waits for a forced drain. */
void uct_cuda_rc_reaper_init(int may_stall, int (*collect)(void));
void uct_cuda_rc_reaper_stop(void);

/* Stops it, but waits only briefly for a close that the GPU holds up */
void uct_cuda_rc_reaper_abandon(void);

/* Asks for a round */
void uct_cuda_rc_reaper_wake(void);

void uct_cuda_rc_reaper_add(uct_cuda_rc_garbage_t *garbage);

/* Which of the garbage that stalls a drain releases, unless closes are paused
 */
typedef enum {
    UCT_CUDA_RC_STALL_NEVER,
    UCT_CUDA_RC_STALL_IF_ALLOWED,
    UCT_CUDA_RC_STALL_FORCED
} uct_cuda_rc_stall_t;

/* Returns once the garbage that was added so far has been released. No peer may
 * be locked. */
void uct_cuda_rc_reaper_drain(uct_cuda_rc_stall_t stall);

#endif
