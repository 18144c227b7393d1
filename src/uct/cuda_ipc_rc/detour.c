/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "detour.h"

/* The driver makes shorter uploads by the compute engine, unless they have two
 * rows. That is not documented, so only speed depends on it. */
#define UCT_CUDA_RC_PLAIN_UPLOAD_MIN 32768

unsigned uct_cuda_rc_detour_choose(uct_cuda_rc_detour_t *detour,
                                   uct_cuda_rc_context_t *context,
                                   const ucx_cuda_copy_batch_t *batch,
                                   uct_cuda_rc_moment_t now, uint32_t ended,
                                   unsigned max_commands)
{
    unsigned commands = 1;

    if ((detour->mode == UCS_CONFIG_OFF) ||
        ((detour->mode == UCS_CONFIG_AUTO) &&
         !uct_cuda_rc_choice_takes_detour(&detour->choice, batch, now, ended,
                                          *detour->outstanding))) {
        return 0;
    }

    for (uint32_t i = 0; i < batch->num_segs; ++i) {
        commands += 1 + (2 * ucs_div_round_up(batch->segs[i].length,
                                              UCT_CUDA_RC_STAGING_SIZE));
    }
    if (commands > max_commands) {
        return 0;
    }

    if (detour->staging == NULL) {
        if ((*detour->stagings_left == 0) ||
            (uct_cuda_rc_staging_get(&context->pinned, &detour->staging) !=
             UCS_OK)) {
            detour->choice.budget = 0;
            return 0;
        }
        --*detour->stagings_left;
    }

    return commands;
}

static ucs_status_t uct_cuda_rc_upload_two_rows(CUdeviceptr dst,
                                                const char *src,
                                                size_t row_length,
                                                CUstream stream)
{
    const CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                                .srcHost       = src,
                                .srcPitch      = row_length,
                                .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                .dstDevice     = dst,
                                .dstPitch      = row_length,
                                .WidthInBytes  = row_length,
                                .Height        = 2};

    return UCX_CUDA_CALL(cuMemcpy2DAsync, &copy, stream);
}

static ucs_status_t uct_cuda_rc_upload(CUdeviceptr dst, const char *src,
                                       size_t length, CUstream stream)
{
    ucs_status_t status;

    if ((length == 1) || (length >= UCT_CUDA_RC_PLAIN_UPLOAD_MIN)) {
        return UCX_CUDA_CALL(cuMemcpyHtoDAsync, dst, src, length, stream);
    }

    status = uct_cuda_rc_upload_two_rows(dst, src, length / 2, stream);
    if ((status != UCS_OK) || (length % 2 == 0)) {
        return status;
    }

    /* The odd byte goes with the one before it */
    return uct_cuda_rc_upload_two_rows(dst + length - 2, src + length - 2, 1,
                                       stream);
}

/* The stream's order lets each piece reuse the one buffer */
static ucs_status_t uct_cuda_rc_detour_copy(char *staging,
                                            const ucx_cuda_copy_seg_t *seg,
                                            CUstream stream)
{
    ucs_status_t status = UCS_OK;

    for (size_t offset = 0; (offset < seg->length) && (status == UCS_OK);
         offset += UCT_CUDA_RC_STAGING_SIZE) {
        const size_t length = ucs_min(seg->length - offset,
                                      (size_t)UCT_CUDA_RC_STAGING_SIZE);

        status = UCX_CUDA_CALL(cuMemcpyDtoHAsync, staging, seg->src + offset,
                               length, stream);
        if (status == UCS_OK) {
            status = uct_cuda_rc_upload(seg->dst + offset, staging, length,
                                        stream);
        }
    }

    return status;
}

ucs_status_t uct_cuda_rc_detour_launch(const uct_cuda_rc_detour_t *detour,
                                       ucx_cuda_copy_batch_t *batch,
                                       CUstream stream)
{
    ucs_status_t status = UCS_OK;

    for (uint32_t i = 0; (i < batch->num_segs) && (status == UCS_OK); ++i) {
        status = uct_cuda_rc_detour_copy(detour->staging->host, &batch->segs[i],
                                         stream);
    }

    batch->num_segs = 0;
    if (status != UCS_OK) {
        return status;
    }

    return UCX_CUDA_CALL(cuStreamWriteValue32, stream, batch->mark,
                         batch->mark_value, CU_STREAM_WRITE_VALUE_DEFAULT);
}

void uct_cuda_rc_detour_cleanup(uct_cuda_rc_detour_t *detour,
                                uct_cuda_rc_context_t *context)
{
    if (detour->staging != NULL) {
        uct_cuda_rc_staging_put(&context->pinned, detour->staging);
    }
}
