/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_STAGER_H_
#define UCT_CUDA_RC_STAGER_H_

/* UCP moves memory that cannot be shared through buffers of its own, and copies
 * to and from those by an endpoint from a worker to itself. The stager is the
 * interface that takes this job from cuda_copy, for memory typed as managed. It
 * batches them, and keeps them off the compute engine. */

#include "stager_memo.h"

typedef struct {
    uct_cuda_rc_iface_t super;
    int is_taken; /* By UCP's staging endpoint, so no other can reach it */
    ucs_list_link_t failed_jobs;
    uct_cuda_rc_memo_t memo;
} uct_cuda_rc_stager_t;

static inline uct_cuda_rc_stager_t *uct_cuda_rc_stager_of(uct_iface_h iface)
{
    return ucs_container_of(uct_cuda_rc_iface_of(iface), uct_cuda_rc_stager_t,
                            super);
}

ucs_status_t uct_cuda_rc_stager_open(uct_md_h md, uct_worker_h worker,
                                     const uct_iface_params_t *params,
                                     const uct_iface_config_t *config,
                                     uct_iface_h *iface_p);

#endif
