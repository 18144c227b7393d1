/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_MIRROR_H_
#define UCT_CUDA_RC_MIRROR_H_

/* A reservation of ours in which the chunks of one of a peer's reservations are
 * mapped at the same offsets, as they come into use. So a transfer can cross
 * any seam, and a chunk is mapped once however many keys touch it. The peer
 * must be locked for every call. */

#include "import.h"

typedef struct uct_cuda_rc_mirror uct_cuda_rc_mirror_t;

/* The mirror revokes it when one of its chunks is freed */
typedef struct {
    uct_cuda_rc_import_t super;
    uct_cuda_rc_mirror_t *mirror;
} uct_cuda_rc_vmm_import_t;

/* Maps what is missing of the allocation's chunks, and takes a reference to
 * each. Statuses are as those of UCT_CUDA_RC_MAP_CALL. */
ucs_status_t uct_cuda_rc_mirror_get(uct_cuda_rc_peer_t *peer,
                                    const uct_cuda_rc_allocation_t *allocation,
                                    uct_cuda_rc_mirror_t **mirror_p);

void uct_cuda_rc_mirror_put(uct_cuda_rc_mirror_t *mirror,
                            const uct_cuda_rc_allocation_t *allocation);

/* Lets the device use those chunks, and tells where they begin */
ucs_status_t
uct_cuda_rc_mirror_grant(uct_cuda_rc_mirror_t *mirror,
                         const uct_cuda_rc_allocation_t *allocation,
                         CUdevice device, CUdeviceptr *base_p);

#endif
