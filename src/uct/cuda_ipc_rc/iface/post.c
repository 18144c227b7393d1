/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "post.h"

#include <uct/cuda_ipc_rc/cuda/memtype.h>

#include <inttypes.h>

/* Pinned memory may be read-only to kernels, or have another address there */
static uct_cuda_rc_local_t
uct_cuda_rc_local_pinned(const ucx_cuda_pointer_t *pointer)
{
    uct_cuda_rc_local_t local = {
            .base = pointer->base, .size = pointer->size, .is_pinned = 1};
    ucx_cuda_scope_t scope;

    if ((pointer->context != NULL) &&
        (ucx_cuda_enter(pointer->context, &scope) == UCS_OK)) {
        local.mapped_in = ucx_cuda_pointer_is_accessible(pointer->base) ?
                                  pointer->context :
                                  NULL;
        ucx_cuda_leave(&scope);
    }

    return local;
}

ucs_status_t uct_cuda_rc_piece_query(uct_cuda_rc_piece_t *piece)
{
    ucx_cuda_pointer_t pointer;
    ucs_status_t status;

    piece->allocation = (uct_cuda_rc_local_t){0};
    status = ucx_cuda_pointer_query(piece->address, piece->length, &pointer);
    if ((status != UCS_OK) || (pointer.kind == UCX_CUDA_MEMORY_HOST)) {
        if (pointer.is_pinned &&
            ucx_cuda_range_contains(pointer.base, pointer.size, piece->address,
                                    piece->length)) {
            piece->allocation = uct_cuda_rc_local_pinned(&pointer);
        }
        return status;
    }

    /* The kernel would fault, which is fatal to the program's CUDA context */
    if (!ucx_cuda_pointer_covers(&pointer, piece->address, piece->length)) {
        ucs_error("local buffer 0x%" PRIx64
                  " of %zu bytes runs past its allocation 0x%llx of %zu bytes",
                  piece->address, piece->length, pointer.base, pointer.size);
        return UCS_ERR_INVALID_ADDR;
    }

    uct_cuda_rc_memtype_extend(&pointer);
    piece->allocation.base         = pointer.base;
    piece->allocation.size         = pointer.size;
    piece->allocation.suits_kernel = pointer.suits_kernel;
    return uct_cuda_rc_context_get_for(&pointer, &piece->allocation.context);
}
