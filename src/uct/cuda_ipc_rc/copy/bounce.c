/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "bounce.h"

static ucs_status_t uct_cuda_rc_bounce_leg(uct_cuda_rc_stream_t *stream,
                                           int by_kernel, CUdeviceptr dst,
                                           CUdeviceptr src, size_t length)
{
    /* An event reports completion, so the kernel's counter is a scratch word */
    ucx_cuda_copy_batch_t batch = {
            .blocks_done  = stream->comp_counter->blocks_done,
            .comp_counter = stream->comp_counter->blocks_done +
                            sizeof(uint32_t)};

    if (!by_kernel) {
        return UCX_CUDA_CALL(cuMemcpyAsync, dst, src, length, stream->handle);
    }

    ucx_cuda_copy_batch_add(&batch, dst, src, length);
    return ucx_cuda_copy_batch_launch(&batch, &stream->context->kernel,
                                      stream->handle);
}

ucs_status_t uct_cuda_rc_bounce(uct_cuda_rc_stream_t *stream,
                                const uct_cuda_rc_copy_t *copy)
{
    const int kernel_reads = (copy->kernel_side == UCT_CUDA_RC_SIDE_SRC);
    ucs_status_t status    = UCS_OK;

    if (stream->detour.staging == NULL) {
        status = uct_cuda_rc_staging_get(&stream->context->pinned,
                                         &stream->detour.staging);
    }

    /* Stream order lets every slice reuse the same staging buffer */
    for (size_t offset = 0; (offset < copy->length) && (status == UCS_OK);
         offset += UCT_CUDA_RC_STAGING_SIZE) {
        const CUdeviceptr pinned = (uintptr_t)stream->detour.staging->host;
        const size_t length      = ucs_min(copy->length - offset,
                                           (size_t)UCT_CUDA_RC_STAGING_SIZE);

        status = uct_cuda_rc_bounce_leg(stream, kernel_reads, pinned,
                                        copy->src + offset, length);
        if (status == UCS_OK) {
            status = uct_cuda_rc_bounce_leg(stream, !kernel_reads,
                                            copy->dst + offset, pinned, length);
        }
    }

    return status;
}
