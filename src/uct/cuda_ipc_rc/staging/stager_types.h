/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_STAGER_TYPES_H_
#define UCT_CUDA_RC_STAGER_TYPES_H_

#include "stager_cache.h"

typedef struct {
    uct_cuda_rc_iface_t super;
    int is_taken; /* UCP's staging endpoint exists, or there is to be none */
    ucs_list_link_t failed_jobs;
    uct_cuda_rc_stager_cache_t cache;
} uct_cuda_rc_stager_t;

static inline uct_cuda_rc_stager_t *uct_cuda_rc_stager_of(uct_iface_h iface)
{
    return ucs_container_of(uct_cuda_rc_iface_of(iface), uct_cuda_rc_stager_t,
                            super);
}

#endif
