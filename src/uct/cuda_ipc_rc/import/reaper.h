/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_REAPER_H_
#define UCT_CUDA_RC_REAPER_H_

/* Closing a mapping waits for all the GPU work that the process has queued. The
 * reaper thread does that waiting, so that it blocks neither a transfer nor
 * UCS's async thread, which other transports need. The reaper works in rounds,
 * so that the closes of one round share one wait. */

#include <ucs/datastruct/list.h>

typedef struct uct_cuda_rc_garbage {
    void (*release)(struct uct_cuda_rc_garbage *garbage);
    size_t size; /* Bytes of GPU memory that the release frees */
    int stalls;  /* The release blocks the program's CUDA calls */
    ucs_list_link_t link;
} uct_cuda_rc_garbage_t;

/* Each round begins with `collect`, which returns whether it needs another
 * round. Without `may_stall`, garbage that stalls waits for a forced drain. */
void uct_cuda_rc_reaper_init(int may_stall, int (*collect)(void));
void uct_cuda_rc_reaper_stop(void);

/* Stops the reaper, but waits only briefly for a close that the GPU holds up */
void uct_cuda_rc_reaper_abandon(void);

/* Asks for a round */
void uct_cuda_rc_reaper_wake(void);

void uct_cuda_rc_reaper_add(uct_cuda_rc_garbage_t *garbage);

/* Whether a drain also releases garbage that stalls. While closes are paused,
 * it never does. */
typedef enum {
    UCT_CUDA_RC_STALL_NEVER,
    UCT_CUDA_RC_STALL_IF_ALLOWED,
    UCT_CUDA_RC_STALL_FORCED
} uct_cuda_rc_stall_t;

/* Returns once the garbage that was added so far has been released. No peer may
 * be locked. */
void uct_cuda_rc_reaper_drain(uct_cuda_rc_stall_t stall);

#endif
