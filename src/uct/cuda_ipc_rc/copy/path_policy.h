/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_PATH_POLICY_H_
#define UCT_CUDA_RC_PATH_POLICY_H_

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
} uct_cuda_rc_traffic_point_t;

/* Times are in nanoseconds */
typedef struct {
    uint64_t saving;       /* How long the last slow kernel waited */
    uint64_t budget;       /* What the spell may still spend on detours */
    unsigned slow_kernels; /* Kernels in a row that were slow */
    unsigned losses;       /* Spells in a row that were slower than kernels */
    uint64_t backoff_until;

    uct_cuda_rc_traffic_point_t kernels_since;
    struct {
        uct_cuda_rc_traffic_point_t since;
        uint64_t spent; /* Zero between spells */
    } period;

    struct {
        int is_active;
        uint32_t comp_value; /* That it will write */
        uint64_t launched_at;
        uint64_t due_at;
        uint64_t busy_at; /* When it was last seen not to have ended */
    } probe;
} uct_cuda_rc_path_policy_t;

/* For a kernel that has just been launched on an idle stream */
void uct_cuda_rc_path_policy_start_probe(uct_cuda_rc_path_policy_t *policy,
                                         uct_cuda_rc_traffic_point_t now,
                                         uint32_t comp_value, uint64_t bytes);

/* `ended` must have been read after `now`. Then a caller who is slow to look
 * is not mistaken for a kernel that is slow to run. */
static inline void
uct_cuda_rc_path_policy_observe(uct_cuda_rc_path_policy_t *policy, uint64_t now,
                                uint32_t gpu_completed)
{
    if (UCS_CIRCULAR_COMPARE32(gpu_completed, <, policy->probe.comp_value)) {
        policy->probe.busy_at = now;
    }
}

/* If so, the batch is charged to the spell. `outstanding` counts the operations
 * of the whole worker. */
int uct_cuda_rc_path_policy_takes_detour(uct_cuda_rc_path_policy_t *policy,
                                         const ucx_cuda_copy_batch_t *batch,
                                         uct_cuda_rc_traffic_point_t now,
                                         uint32_t gpu_completed,
                                         size_t outstanding);

#endif
