/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "path_policy.h"

#include <common/clock.h>

/* A kernel is slow if it takes longer than this plus the time for its bytes */
#define UCT_CUDA_RC_KERNEL_DUE_TIME     (60 * UCX_CUDA_USEC)
#define UCT_CUDA_RC_KERNEL_BYTES_PER_NS 200

/* Bounds on what a detour saves: from one process switch to a whole time
 * slice */
#define UCT_CUDA_RC_MIN_SAVING (150 * UCX_CUDA_USEC)
#define UCT_CUDA_RC_MAX_SAVING (3 * UCX_CUDA_MSEC)

/* Estimated cost of a detour, and of the kernel launch that it replaces */
#define UCT_CUDA_RC_DETOUR_COPY_TIME    (7 * UCX_CUDA_USEC)
#define UCT_CUDA_RC_DETOUR_BYTES_PER_NS 23
#define UCT_CUDA_RC_LAUNCH_TIME         (4 * UCX_CUDA_USEC)

/* The budget doubles with each slow probe in a row, until probes cost a 32nd of
 * what the detours do */
#define UCT_CUDA_RC_MAX_SLOW_KERNELS 5

/* Likewise, the back-off doubles with each loss in a row */
#define UCT_CUDA_RC_FIRST_BACKOFF (2 * UCX_CUDA_MSEC)
#define UCT_CUDA_RC_MAX_LOSSES    5

/* A period that is slower by less than 1/32 does not count as a loss */
#define UCT_CUDA_RC_PACE_TOLERANCE 32

/* With more operations outstanding, or copies in the batch, use the kernel. A
 * burst shares one time slice, whereas each detour competes with other
 * processes for the copy engines. */
#define UCT_CUDA_RC_MAX_DETOUR_BURST 8

static int
uct_cuda_rc_path_policy_period_has_lost(const uct_cuda_rc_path_policy_t *policy,
                                        uct_cuda_rc_traffic_point_t end)
{
    const uct_cuda_rc_traffic_point_t start = policy->period.since;
    const uint32_t num_before = start.launched - policy->kernels_since.launched;
    const uint64_t kernels_pace = (start.time - policy->kernels_since.time) /
                                  ucs_max(num_before, 1u);
    const uint64_t by_kernels = kernels_pace * (end.launched - start.launched);
    const uint64_t tolerance  = by_kernels / UCT_CUDA_RC_PACE_TOLERANCE;

    /* Detours that cost too little to explain the delay are not blamed for
     * it */
    return (end.time - start.time > by_kernels + tolerance) &&
           (policy->period.spent > tolerance);
}

static void
uct_cuda_rc_path_policy_end_period(uct_cuda_rc_path_policy_t *policy,
                                   uct_cuda_rc_traffic_point_t now)
{
    if (uct_cuda_rc_path_policy_period_has_lost(policy, now)) {
        policy->backoff_until = now.time +
                                (UCT_CUDA_RC_FIRST_BACKOFF << policy->losses);
        policy->losses += (policy->losses < UCT_CUDA_RC_MAX_LOSSES);
        policy->slow_kernels = 0;
    } else {
        policy->losses = 0;
    }

    policy->budget        = 0;
    policy->period.spent  = 0;
    policy->kernels_since = now;
}

void uct_cuda_rc_path_policy_start_probe(uct_cuda_rc_path_policy_t *policy,
                                         uct_cuda_rc_traffic_point_t now,
                                         uint32_t comp_value, uint64_t bytes)
{
    if (policy->period.spent > 0) {
        uct_cuda_rc_path_policy_end_period(policy, now);
    } else if (policy->losses == 0) {
        /* Restart the measurement, as older traffic may be of another kind.
         * After a loss, keep it: a back-off measures kernels better than one
         * probe. */
        policy->kernels_since = now;
    }

    policy->probe.is_active   = (now.time >= policy->backoff_until);
    policy->probe.comp_value  = comp_value;
    policy->probe.launched_at = now.time;
    policy->probe.busy_at     = now.time;
    policy->probe.due_at      = now.time + UCT_CUDA_RC_KERNEL_DUE_TIME +
                           (bytes / UCT_CUDA_RC_KERNEL_BYTES_PER_NS);
}

static void uct_cuda_rc_path_policy_end_probe(uct_cuda_rc_path_policy_t *policy)
{
    const uint64_t waited = policy->probe.busy_at - policy->probe.launched_at;

    policy->probe.is_active = 0;
    if (policy->probe.busy_at <= policy->probe.due_at) {
        policy->slow_kernels = 0;
        policy->budget       = 0;
        return;
    }

    /* A sleeping caller stops observing early, hence the lower bound */
    policy->saving = ucs_min(ucs_max(waited, (uint64_t)UCT_CUDA_RC_MIN_SAVING),
                             (uint64_t)UCT_CUDA_RC_MAX_SAVING);
    policy->slow_kernels += (policy->slow_kernels <
                             UCT_CUDA_RC_MAX_SLOW_KERNELS);
    policy->budget = policy->saving << policy->slow_kernels;

    /* Two processes with equal budgets would go on probing in turn, and each
     * would always find the GPU with the other. The clock's low bits vary it.
     */
    policy->budget -= (policy->budget * (policy->probe.busy_at % 251)) / 512;
}

/* The detour's time beyond that of a kernel launch, or UINT64_MAX if the detour
 * would not avoid the compute engine */
static uint64_t uct_cuda_rc_path_policy_cost(const ucx_cuda_copy_batch_t *batch)
{
    uint64_t cost = (batch->num_segs * UCT_CUDA_RC_DETOUR_COPY_TIME) -
                    UCT_CUDA_RC_LAUNCH_TIME;

    for (uint32_t i = 0; i < batch->num_segs; ++i) {
        /* A single byte cannot be uploaded as two rows (see engine.h) */
        if (batch->segs[i].length == 1) {
            return UINT64_MAX;
        }
        cost += batch->segs[i].length / UCT_CUDA_RC_DETOUR_BYTES_PER_NS;
    }

    return cost;
}

int uct_cuda_rc_path_policy_takes_detour(uct_cuda_rc_path_policy_t *policy,
                                         const ucx_cuda_copy_batch_t *batch,
                                         uct_cuda_rc_traffic_point_t now,
                                         uint32_t gpu_completed,
                                         size_t outstanding)
{
    uint64_t cost;

    if (policy->probe.is_active &&
        UCS_CIRCULAR_COMPARE32(gpu_completed, >=, policy->probe.comp_value)) {
        uct_cuda_rc_path_policy_end_probe(policy);
    }

    if ((policy->budget == 0) ||
        (ucs_max(outstanding, (size_t)batch->num_segs) >
         UCT_CUDA_RC_MAX_DETOUR_BURST)) {
        return 0;
    }

    cost = uct_cuda_rc_path_policy_cost(batch);
    if ((cost >= policy->saving) || (cost > policy->budget)) {
        return 0;
    }

    if (policy->period.spent == 0) {
        policy->period.since = now;
    }
    policy->period.spent += cost;
    policy->budget -= cost;
    return 1;
}
