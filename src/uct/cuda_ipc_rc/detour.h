/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_DETOUR_H_
#define UCT_CUDA_RC_DETOUR_H_

/* A kernel, like the driver's own memcpy within a GPU, waits for its process's
 * turn at the compute engine. A copy down to pinned memory and up again needs
 * only the copy engines. It is slower on a GPU that is free, so a stream takes
 * it only for a while after it has seen a kernel wait. */

#include "context.h"

#include <ucs/config/types.h>
#include <ucs/sys/math.h>

typedef struct {
    ucs_on_off_auto_value_t mode;
    unsigned *stagings_left;   /* Of the worker */
    const size_t *outstanding; /* Operations of the worker */
    uct_cuda_rc_staging_t *staging;
    uint64_t saving; /* Nanoseconds that the last slow kernel waited */
    uint64_t
            budget; /* Nanoseconds to spend on detours before the next kernel */
    unsigned streak; /* Kernels in a row that were slow */

    struct {
        int is_active;
        uint32_t mark_value; /* That it will write */
        uint64_t launched_at;
        uint64_t due_at;
        uint64_t busy_at; /* When it was last seen not to have ended */
    } probe;              /* The last kernel that found its stream idle */
} uct_cuda_rc_detour_t;

/* The commands that the batch's detour would enqueue, or zero if the kernel is
 * the better way. The context must be current. */
unsigned uct_cuda_rc_detour_choose(uct_cuda_rc_detour_t *detour,
                                   uct_cuda_rc_context_t *context,
                                   const ucx_cuda_copy_batch_t *batch,
                                   uint32_t ended, unsigned max_commands);

/* Empties the batch, whether or not this succeeds */
ucs_status_t uct_cuda_rc_detour_launch(const uct_cuda_rc_detour_t *detour,
                                       ucx_cuda_copy_batch_t *batch,
                                       CUstream stream);

/* For a kernel that has just been launched on an idle stream */
void uct_cuda_rc_detour_start_probe(uct_cuda_rc_detour_t *detour,
                                    uint32_t mark_value, uint64_t bytes,
                                    uint64_t now);

/* `ended` must have been read after `now`. Then a caller who is slow to look
 * is not mistaken for a kernel that is slow to run. */
static inline void uct_cuda_rc_detour_observe(uct_cuda_rc_detour_t *detour,
                                              uint64_t now, uint32_t ended)
{
    if (UCS_CIRCULAR_COMPARE32(ended, <, detour->probe.mark_value)) {
        detour->probe.busy_at = now;
    }
}

/* The stream must be idle */
void uct_cuda_rc_detour_cleanup(uct_cuda_rc_detour_t *detour,
                                uct_cuda_rc_context_t *context);

#endif
