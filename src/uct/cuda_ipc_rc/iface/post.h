/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_POST_H_
#define UCT_CUDA_RC_POST_H_

/* The steps that every put and get takes, with or without a key */

#include "ep.h"
#include "wakeup.h"

#include <common/range.h>

typedef enum {
    UCT_CUDA_RC_PUT,
    UCT_CUDA_RC_GET
} uct_cuda_rc_direction_t;

/* A buffer of this process that an operation uses */
typedef struct {
    uint64_t address;
    size_t length;
    uct_cuda_rc_local_t allocation; /* All zero for pageable memory */
} uct_cuda_rc_piece_t;

ucs_status_t uct_cuda_rc_piece_query(uct_cuda_rc_piece_t *piece);

/* Takes the allocation from the endpoint's cache if it covers the piece, which
 * spares a driver query */
static inline int uct_cuda_rc_piece_lookup(const uct_cuda_rc_ep_t *ep,
                                           uct_cuda_rc_piece_t *piece)
{
    if (ucs_unlikely(!ucx_cuda_range_contains(ep->local.base, ep->local.size,
                                              piece->address, piece->length))) {
        return 0;
    }

    piece->allocation = ep->local;
    return 1;
}

/* Adds the operation to ep->stream, which must have room */
static UCS_F_ALWAYS_INLINE void
uct_cuda_rc_post(uct_cuda_rc_op_t *op, const uct_cuda_rc_piece_t *first_piece,
                 const uct_cuda_rc_copy_t *copies, size_t num_copies)
{
    uct_cuda_rc_ep_t *ep       = op->ep;
    uct_cuda_rc_iface_t *iface = uct_cuda_rc_iface_of(ep->super.iface);

    op->sn       = iface->next_sn++;
    ep->local    = first_piece->allocation;
    ep->local_sn = op->sn;
    uct_cuda_rc_tracker_start(&ep->tracker);
    uct_cuda_rc_tracker_start(&iface->tracker);
    uct_cuda_rc_stream_post(ep->stream, op, copies, num_copies);
    uct_cuda_rc_wakeup_on_post(iface, ep->stream);
}

#endif
