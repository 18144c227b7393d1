/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What the groups of one CUDA context share, and launches of their kernel. The
 * context must be current. */

#ifndef UCP_EXT_COLL_GPU_H_
#define UCP_EXT_COLL_GPU_H_

#include "coll_kernel.h"

#include <common/context_cache.h>

/* Never freed, and constant but for the event */
typedef struct {
    ucx_cuda_context_t super;
    CUuuid uuid;
    CUfunction kernel;
    CUstream stream; /* It gets only work that is ready, and so never waits */
    _Atomic(CUevent) spare_event; /* Or NULL */
} ucp_ext_coll_gpu_t;

/* Tasks on their way to the stream. Start it with only its GPU set. */
typedef struct {
    const ucp_ext_coll_gpu_t *gpu;
    ucs_status_t status; /* The first failure */
    unsigned num_pointers;
    uint32_t num_blocks;
    ucp_ext_coll_batch_t batch;
} ucp_ext_coll_launch_t;

/* The first call for a context loads the kernel, which waits for its work */
ucs_status_t ucp_ext_coll_gpu_get(ucp_ext_coll_gpu_t **gpu_p);

ucs_status_t ucp_ext_coll_event_get(ucp_ext_coll_gpu_t *gpu, CUevent *event_p);

/* It needs no context, and takes NULL */
void ucp_ext_coll_event_put(ucp_ext_coll_gpu_t *gpu, CUevent event);

/* Takes all of the task but its place, and the pointers that it counts */
void ucp_ext_coll_launch_add(ucp_ext_coll_launch_t *launch,
                             ucp_ext_coll_task_t task,
                             const uint64_t *pointers);

/* Even after a failure, the event follows whatever has been launched */
ucs_status_t ucp_ext_coll_launch_end(ucp_ext_coll_launch_t *launch,
                                     CUevent event);

#endif
