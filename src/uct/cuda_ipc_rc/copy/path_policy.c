/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "path_policy.h"

#include <common/clock.h>

/* A kernel that takes longer than this, plus its bytes' time, has waited */
#define UCT_CUDA_RC_KERNEL_DUE_TIME     (60 * UCX_CUDA_USEC)
#define UCT_CUDA_RC_KERNEL_BYTES_PER_NS 200

/* From a switch between two processes to another's whole time slice */
#define UCT_CUDA_RC_MIN_SAVING (150 * UCX_CUDA_USEC)
#define UCT_CUDA_RC_MAX_SAVING (3 * UCX_CUDA_MSEC)

/* What a detour takes, and the launch that it spares */
#define UCT_CUDA_RC_DETOUR_COPY_TIME    (7 * UCX_CUDA_USEC)
#define UCT_CUDA_RC_DETOUR_BYTES_PER_NS 23
#define UCT_CUDA_RC_LAUNCH_TIME         (4 * UCX_CUDA_USEC)

/* The budget doubles with each slow kernel, until the kernels that test the GPU
 * cost a 32nd of what the detours do */
#define UCT_CUDA_RC_MAX_STREAK 5

/* Likewise, the rest doubles with each spell that loses */
#define UCT_CUDA_RC_FIRST_REST (2 * UCX_CUDA_MSEC)
#define UCT_CUDA_RC_MAX_LOSSES 5

/* A spell that is slower by less than this part is no loss */
#define UCT_CUDA_RC_PACE_TOLERANCE 32

/* A burst shares one turn at the compute engine, whereas detours take turns at
 * the copy engines with every other process's */
#define UCT_CUDA_RC_MAX_DETOUR_BURST 8

static int uct_cuda_rc_choice_spell_has_lost(const uct_cuda_rc_choice_t *choice,
                                             uct_cuda_rc_moment_t end)
{
    const uct_cuda_rc_moment_t start = choice->spell.since;
    const uint32_t num_before = start.launched - choice->kernels_since.launched;
    const uint64_t kernels_pace = (start.time - choice->kernels_since.time) /
                                  ucs_max(num_before, 1u);
    const uint64_t by_kernels = kernels_pace * (end.launched - start.launched);
    const uint64_t tolerance  = by_kernels / UCT_CUDA_RC_PACE_TOLERANCE;

    /* Detours too cheap to explain a delay are not blamed for it */
    return (end.time - start.time > by_kernels + tolerance) &&
           (choice->spell.spent > tolerance);
}

static void uct_cuda_rc_choice_end_spell(uct_cuda_rc_choice_t *choice,
                                         uct_cuda_rc_moment_t now)
{
    if (uct_cuda_rc_choice_spell_has_lost(choice, now)) {
        choice->rest_until = now.time +
                             (UCT_CUDA_RC_FIRST_REST << choice->losses);
        choice->losses += (choice->losses < UCT_CUDA_RC_MAX_LOSSES);
        choice->streak = 0;
    } else {
        choice->losses = 0;
    }

    choice->budget        = 0;
    choice->spell.spent   = 0;
    choice->kernels_since = now;
}

void uct_cuda_rc_choice_start_probe(uct_cuda_rc_choice_t *choice,
                                    uct_cuda_rc_moment_t now,
                                    uint32_t mark_value, uint64_t bytes)
{
    if (choice->spell.spent > 0) {
        uct_cuda_rc_choice_end_spell(choice, now);
    } else if (choice->losses == 0) {
        /* Older traffic may be of another kind. But a rest tells the kernels'
         * pace better than one probe does. */
        choice->kernels_since = now;
    }

    choice->probe.is_active   = (now.time >= choice->rest_until);
    choice->probe.mark_value  = mark_value;
    choice->probe.launched_at = now.time;
    choice->probe.busy_at     = now.time;
    choice->probe.due_at      = now.time + UCT_CUDA_RC_KERNEL_DUE_TIME +
                           (bytes / UCT_CUDA_RC_KERNEL_BYTES_PER_NS);
}

static void uct_cuda_rc_choice_end_probe(uct_cuda_rc_choice_t *choice)
{
    const uint64_t waited = choice->probe.busy_at - choice->probe.launched_at;

    choice->probe.is_active = 0;
    if (choice->probe.busy_at <= choice->probe.due_at) {
        choice->streak = 0;
        choice->budget = 0;
        return;
    }

    /* A sleeper stops looking early, hence the lower bound */
    choice->saving = ucs_min(ucs_max(waited, (uint64_t)UCT_CUDA_RC_MIN_SAVING),
                             (uint64_t)UCT_CUDA_RC_MAX_SAVING);
    choice->streak += (choice->streak < UCT_CUDA_RC_MAX_STREAK);
    choice->budget = choice->saving << choice->streak;
}

/* Beyond a launch. UINT64_MAX if the detour would not avoid the compute engine.
 */
static uint64_t uct_cuda_rc_choice_cost(const ucx_cuda_copy_batch_t *batch)
{
    uint64_t cost = (batch->num_segs * UCT_CUDA_RC_DETOUR_COPY_TIME) -
                    UCT_CUDA_RC_LAUNCH_TIME;

    for (uint32_t i = 0; i < batch->num_segs; ++i) {
        /* One byte has no two rows */
        if (batch->segs[i].length == 1) {
            return UINT64_MAX;
        }
        cost += batch->segs[i].length / UCT_CUDA_RC_DETOUR_BYTES_PER_NS;
    }

    return cost;
}

int uct_cuda_rc_choice_takes_detour(uct_cuda_rc_choice_t *choice,
                                    const ucx_cuda_copy_batch_t *batch,
                                    uct_cuda_rc_moment_t now, uint32_t ended,
                                    size_t outstanding)
{
    uint64_t cost;

    if (choice->probe.is_active &&
        UCS_CIRCULAR_COMPARE32(ended, >=, choice->probe.mark_value)) {
        uct_cuda_rc_choice_end_probe(choice);
    }

    if ((choice->budget == 0) || (outstanding > UCT_CUDA_RC_MAX_DETOUR_BURST)) {
        return 0;
    }

    cost = uct_cuda_rc_choice_cost(batch);
    if ((cost >= choice->saving) || (cost > choice->budget)) {
        return 0;
    }

    if (choice->spell.spent == 0) {
        choice->spell.since = now;
    }
    choice->spell.spent += cost;
    choice->budget -= cost;
    return 1;
}
