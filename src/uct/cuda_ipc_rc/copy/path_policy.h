/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_CHOICE_H_
#define UCT_CUDA_RC_CHOICE_H_

/* When a stream takes the detour. A kernel that finds the stream idle is a
 * probe, and one that is seen to wait starts a spell of detours. But if the
 * processes would have switched anyway, for work of their own, a detour only
 * adds its time. So each spell's pace is compared with that of the kernels
 * before it, and a slower one is followed by a rest. */

#include <common/copy_kernel.h>
#include <ucs/sys/math.h>

/* A point in a stream's traffic */
typedef struct {
    uint64_t time;
    uint32_t launched; /* Operations before it */
} uct_cuda_rc_moment_t;

/* Times are in nanoseconds */
typedef struct {
    uint64_t saving; /* How long the last slow kernel waited */
    uint64_t budget; /* What the spell may still spend on detours */
    unsigned streak; /* Kernels in a row that were slow */
    unsigned losses; /* Spells in a row that were slower than kernels */
    uint64_t rest_until;

    uct_cuda_rc_moment_t kernels_since;
    struct {
        uct_cuda_rc_moment_t since;
        uint64_t spent; /* Zero between spells */
    } spell;

    struct {
        int is_active;
        uint32_t mark_value; /* That it will write */
        uint64_t launched_at;
        uint64_t due_at;
        uint64_t busy_at; /* When it was last seen not to have ended */
    } probe;
} uct_cuda_rc_choice_t;

/* For a kernel that has just been launched on an idle stream */
void uct_cuda_rc_choice_start_probe(uct_cuda_rc_choice_t *choice,
                                    uct_cuda_rc_moment_t now,
                                    uint32_t mark_value, uint64_t bytes);

/* `ended` must have been read after `now`. Then a caller who is slow to look
 * is not mistaken for a kernel that is slow to run. */
static inline void uct_cuda_rc_choice_observe(uct_cuda_rc_choice_t *choice,
                                              uint64_t now, uint32_t ended)
{
    if (UCS_CIRCULAR_COMPARE32(ended, <, choice->probe.mark_value)) {
        choice->probe.busy_at = now;
    }
}

/* If so, the batch is charged to the spell. `outstanding` counts the operations
 * of the whole worker. */
int uct_cuda_rc_choice_takes_detour(uct_cuda_rc_choice_t *choice,
                                    const ucx_cuda_copy_batch_t *batch,
                                    uct_cuda_rc_moment_t now, uint32_t ended,
                                    size_t outstanding);

#endif
