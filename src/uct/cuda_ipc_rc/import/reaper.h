/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_REAPER_H_
#define UCT_CUDA_RC_REAPER_H_

/* The reaper thread hears of owners' frees and closes their mappings, so that
 * neither depends on the program's calls. It works in rounds. Unless a free is
 * waiting, a round comes late, which lets a new buffer take a mapping over. */

#include <ucs/datastruct/list.h>
#include <ucs/type/status.h>

typedef struct uct_cuda_rc_garbage {
    /* Returns false to be tried again, as the process or the peer is busy */
    int (*release)(struct uct_cuda_rc_garbage *garbage, int is_forced);
    size_t size; /* Bytes of GPU memory that the release frees */
    int stalls;  /* The release would wait for the program's GPU work */
    ucs_list_link_t link;
} uct_cuda_rc_garbage_t;

typedef struct {
    /* Reads the sockets that are listened to. Returns whether it needs another
     * round even if they stay silent. */
    int (*poll)(void);
    void (*acknowledge)(void); /* Ends a round */
    int may_stall; /* Else garbage that stalls waits for a drain that insists */
} uct_cuda_rc_reaper_params_t;

void uct_cuda_rc_reaper_init(const uct_cuda_rc_reaper_params_t *params);
void uct_cuda_rc_reaper_stop(void);

/* Stops the reaper, but waits only briefly for a close that the GPU holds up */
void uct_cuda_rc_reaper_abandon(void);

/* Has the reaper poll whenever the socket is readable */
ucs_status_t uct_cuda_rc_reaper_listen(int fd);
void uct_cuda_rc_reaper_unlisten(int fd);

/* Ask for a round, in due course or at once */
void uct_cuda_rc_reaper_wake(void);
void uct_cuda_rc_reaper_hurry(void);

void uct_cuda_rc_reaper_add(uct_cuda_rc_garbage_t *garbage);

/* Whether a drain also releases garbage that stalls. While closes are paused,
 * it never does. */
typedef enum {
    UCT_CUDA_RC_STALL_NEVER,
    UCT_CUDA_RC_STALL_IF_ALLOWED, /* And if the process is idle */
    UCT_CUDA_RC_STALL_IF_IDLE,
    UCT_CUDA_RC_STALL_FORCED
} uct_cuda_rc_stall_t;

/* Releases the garbage that was added so far. Returns whether it has left some
 * because the process is busy. No peer may be locked. */
int uct_cuda_rc_reaper_drain(uct_cuda_rc_stall_t stall);

#endif
