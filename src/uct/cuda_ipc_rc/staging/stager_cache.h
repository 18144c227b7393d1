/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_STAGER_CACHE_H_
#define UCT_CUDA_RC_STAGER_CACHE_H_

/* The stager's cache of pointer queries. Between memcpys a query takes 0.3 us,
 * and two per copy would make a message slower than with cuda_copy. */

#include <uct/cuda_ipc_rc/iface/post.h>

#define UCT_CUDA_RC_STAGER_CACHE_BITS 7

/* Starts zeroed. Used only by the thread that is inside the interface. */
typedef struct {
    /* Addresses of staging buffers that are known to be pinned */
    uint64_t pinned[UCS_BIT(UCT_CUDA_RC_STAGER_CACHE_BITS)];
    uint64_t md_changes; /* The domain's count for which `pinned` is valid */

    /* The context for all pool memory on pool_device */
    uct_cuda_rc_context_t *pool_context;
    ucs_sys_device_t pool_device;
} uct_cuda_rc_stager_cache_t;

/* As ucx_cuda_pointer_memory_type(), for a buffer that UCP stages through */
ucs_status_t
uct_cuda_rc_stager_cache_staging_type(uct_cuda_rc_stager_cache_t *cache,
                                      uct_md_h md, uint64_t address,
                                      unsigned *type_p);

/* Looks up the program's buffer, just enough for a memcpy. The range is not
 * checked, as the memcpy does that. */
ucs_status_t uct_cuda_rc_stager_cache_locate(uct_cuda_rc_stager_cache_t *cache,
                                             const uct_cuda_rc_ucx_t *ucx,
                                             uct_cuda_rc_piece_t *piece);

#endif
