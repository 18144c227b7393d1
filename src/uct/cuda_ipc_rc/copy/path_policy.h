/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_PATH_POLICY_H_
#define UCT_CUDA_RC_PATH_POLICY_H_

/* Decides when a stream takes the detour. A kernel launched on an idle stream
 * is a *probe*. If a probe is seen to wait for the GPU, a *detour period*
 * starts. But if the GPU would have switched processes anyway, a detour only
 * adds time. So each period's time per operation is compared with that of the
 * kernels before it, and a slower period (a *loss*) is followed by a
 * back-off. */

#include <common/copy_kernel.h>
#include <ucs/sys/math.h>

/* A point in a stream's traffic */
typedef struct {
    uint64_t time;
    uint32_t launched; /* Operations launched before that time */
} uct_cuda_rc_traffic_point_t;

/* Times are in nanoseconds */
typedef struct {
    uint64_t saving;       /* How long the last slow kernel waited */
    uint64_t budget;       /* Time that the period may still spend on detours */
    unsigned slow_kernels; /* Kernels in a row that were slow */
    unsigned losses;       /* Periods in a row that were slower than kernels */
    uint64_t backoff_until;

    uct_cuda_rc_traffic_point_t kernels_since;
    struct {
        uct_cuda_rc_traffic_point_t since;
        uint64_t spent; /* Zero between periods */
    } period;

    struct {
        int is_active;
        uint32_t comp_value; /* What the probe writes to the counter */
        uint64_t launched_at;
        uint64_t due_at;
        uint64_t busy_at; /* When the probe was last seen still running */
    } probe;
} uct_cuda_rc_path_policy_t;

/* For a kernel that has just been launched on an idle stream */
void uct_cuda_rc_path_policy_start_probe(uct_cuda_rc_path_policy_t *policy,
                                         uct_cuda_rc_traffic_point_t now,
                                         uint32_t comp_value, uint64_t bytes);

/* `gpu_completed` must have been read after `now`, so that a caller who polls
 * late is not mistaken for a slow kernel */
static inline void
uct_cuda_rc_path_policy_observe(uct_cuda_rc_path_policy_t *policy, uint64_t now,
                                uint32_t gpu_completed)
{
    if (UCS_CIRCULAR_COMPARE32(gpu_completed, <, policy->probe.comp_value)) {
        policy->probe.busy_at = now;
    }
}

/* If true, the batch's cost is charged to the period's budget. `outstanding`
 * counts the operations of the whole interface. */
int uct_cuda_rc_path_policy_takes_detour(uct_cuda_rc_path_policy_t *policy,
                                         const ucx_cuda_copy_batch_t *batch,
                                         uct_cuda_rc_traffic_point_t now,
                                         uint32_t gpu_completed,
                                         size_t outstanding);

#endif
