/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "slice.h"

ucs_status_t uct_cuda_rc_slice_take(uct_cuda_rc_copy_t *rest,
                                    uct_cuda_rc_copy_t *slice)
{
    const uint64_t host = (rest->pageable_side == UCT_CUDA_RC_SIDE_SRC) ?
                                  rest->src :
                                  rest->dst;
    ucx_cuda_pointer_t pointer;
    ucs_status_t status;

    *slice = *rest;
    if (rest->pageable_side != UCT_CUDA_RC_SIDE_NONE) {
        status = ucx_cuda_pointer_query_owner(host, &pointer);
        if (status != UCS_OK) {
            return status;
        }

        /* A memcpy that starts in pinned memory must end there too */
        slice->length = ucs_min(rest->length,
                                pointer.is_pinned ?
                                        pointer.base + pointer.size - host :
                                        UCT_CUDA_RC_SLICE_SIZE);
    }

    rest->src += slice->length;
    rest->dst += slice->length;
    rest->length -= slice->length;
    return UCS_OK;
}
