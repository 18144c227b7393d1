/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_DETOUR_H_
#define UCT_CUDA_RC_DETOUR_H_

/* A kernel, like the driver's own memcpy within a GPU, waits for its process's
 * time slice on the compute engine. The *detour* copies down to pinned memory
 * and up again, which needs only the copy engines. It is slower on an idle GPU,
 * so path_policy.h decides when to take it. */

#include "path_policy.h"

#include <ucs/config/types.h>
#include <uct/cuda_ipc_rc/cuda/context.h>

typedef struct {
    ucs_on_off_auto_value_t mode;
    unsigned *stagings_left;   /* Buffers that the interface may still take */
    const size_t *outstanding; /* The interface's outstanding operations */
    uct_cuda_rc_staging_t *staging;
    uct_cuda_rc_path_policy_t policy;
} uct_cuda_rc_detour_t;

/* Returns how many commands the batch's detour would enqueue, or zero if the
 * batch should use the kernel. The context must be current. */
unsigned uct_cuda_rc_detour_choose(uct_cuda_rc_detour_t *detour,
                                   uct_cuda_rc_context_t *context,
                                   const ucx_cuda_copy_batch_t *batch,
                                   uct_cuda_rc_traffic_point_t now,
                                   uint32_t gpu_completed,
                                   unsigned max_commands);

/* Empties the batch, whether or not this succeeds */
ucs_status_t uct_cuda_rc_detour_launch(const uct_cuda_rc_detour_t *detour,
                                       ucx_cuda_copy_batch_t *batch,
                                       CUstream stream);

/* The stream must be idle */
void uct_cuda_rc_detour_cleanup(uct_cuda_rc_detour_t *detour,
                                uct_cuda_rc_context_t *context);

#endif
