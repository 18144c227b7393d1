/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_STAGER_CACHE_H_
#define UCT_CUDA_RC_STAGER_CACHE_H_

/* What the stager remembers of its buffers. Between memcpys a pointer query
 * takes 0.3 us, and two a copy would make a message slower than cuda_copy. */

#include <uct/cuda_ipc_rc/iface/post.h>

#define UCT_CUDA_RC_STAGER_CACHE_BITS 7

/* It starts as all zero */
typedef struct {
    uint64_t pinned[UCS_BIT(
            UCT_CUDA_RC_STAGER_CACHE_BITS)]; /* Staging buffers */
    uint64_t md_changes; /* The domain's count, up to which they hold */

    /* Serves all pools of the device, by UCX's name for that */
    uct_cuda_rc_context_t *pool_context;
    ucs_sys_device_t pool_device;
} uct_cuda_rc_stager_cache_t;

/* As ucx_cuda_pointer_memory_type(), for a buffer that UCP stages through */
ucs_status_t
uct_cuda_rc_stager_cache_staging_type(uct_cuda_rc_stager_cache_t *cache,
                                      uct_md_h md, uint64_t address,
                                      unsigned *type_p);

/* Fills in enough of the program's buffer for a memcpy, which checks its own
 * range */
ucs_status_t uct_cuda_rc_stager_cache_locate(uct_cuda_rc_stager_cache_t *cache,
                                             const uct_cuda_rc_ucx_t *ucx,
                                             uct_cuda_rc_piece_t *piece);

#endif
