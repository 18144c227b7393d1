/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "detour.h"

#include <common/clock.h>

/* A kernel that takes longer than this, plus its bytes' time, has waited */
#define UCT_CUDA_RC_KERNEL_DUE_TIME     (60 * UCX_CUDA_USEC)
#define UCT_CUDA_RC_KERNEL_BYTES_PER_NS 200

/* From a switch between two processes to another's whole time slice */
#define UCT_CUDA_RC_MIN_SAVING (150 * UCX_CUDA_USEC)
#define UCT_CUDA_RC_MAX_SAVING (3 * UCX_CUDA_MSEC)

/* What a detour takes, and the launch that it spares */
#define UCT_CUDA_RC_DETOUR_COPY_TIME    (7 * UCX_CUDA_USEC)
#define UCT_CUDA_RC_DETOUR_BYTES_PER_NS 23
#define UCT_CUDA_RC_LAUNCH_TIME         (4 * UCX_CUDA_USEC)

/* The budget doubles with each slow kernel, until the kernels that test the GPU
 * cost a 32nd of what the detours do */
#define UCT_CUDA_RC_MAX_STREAK 5

/* A burst shares one turn at the compute engine, whereas detours take turns at
 * the copy engines with every other process's */
#define UCT_CUDA_RC_MAX_DETOUR_BURST 8

/* The driver makes shorter uploads by the compute engine, unless they have two
 * rows. That is not documented, so only speed depends on it. */
#define UCT_CUDA_RC_PLAIN_UPLOAD_MIN 32768

void uct_cuda_rc_detour_start_probe(uct_cuda_rc_detour_t *detour,
                                    uint32_t mark_value, uint64_t bytes,
                                    uint64_t now)
{
    detour->probe.is_active   = 1;
    detour->probe.mark_value  = mark_value;
    detour->probe.launched_at = now;
    detour->probe.busy_at     = now;
    detour->probe.due_at      = now + UCT_CUDA_RC_KERNEL_DUE_TIME +
                           (bytes / UCT_CUDA_RC_KERNEL_BYTES_PER_NS);
}

static void uct_cuda_rc_detour_end_probe(uct_cuda_rc_detour_t *detour)
{
    const uint64_t waited = detour->probe.busy_at - detour->probe.launched_at;

    detour->probe.is_active = 0;
    if (detour->probe.busy_at <= detour->probe.due_at) {
        detour->streak = 0;
        detour->budget = 0;
        return;
    }

    /* A sleeper stops looking early, hence the lower bound */
    detour->saving = ucs_min(ucs_max(waited, (uint64_t)UCT_CUDA_RC_MIN_SAVING),
                             (uint64_t)UCT_CUDA_RC_MAX_SAVING);
    detour->streak += (detour->streak < UCT_CUDA_RC_MAX_STREAK);
    detour->budget = detour->saving << detour->streak;
}

static int uct_cuda_rc_detour_pays(uct_cuda_rc_detour_t *detour,
                                   const ucx_cuda_copy_batch_t *batch)
{
    uint64_t cost = (batch->num_segs * UCT_CUDA_RC_DETOUR_COPY_TIME) -
                    UCT_CUDA_RC_LAUNCH_TIME;

    if (*detour->outstanding > UCT_CUDA_RC_MAX_DETOUR_BURST) {
        return 0;
    }

    for (uint32_t i = 0; (i < batch->num_segs) && (cost < detour->saving);
         ++i) {
        /* One byte has no two rows */
        if (batch->segs[i].length == 1) {
            return 0;
        }
        cost += batch->segs[i].length / UCT_CUDA_RC_DETOUR_BYTES_PER_NS;
    }

    if ((cost >= detour->saving) || (cost > detour->budget)) {
        return 0;
    }

    detour->budget -= cost;
    return 1;
}

unsigned uct_cuda_rc_detour_choose(uct_cuda_rc_detour_t *detour,
                                   uct_cuda_rc_context_t *context,
                                   const ucx_cuda_copy_batch_t *batch,
                                   uint32_t ended, unsigned max_commands)
{
    unsigned commands = 1;

    if (detour->probe.is_active &&
        UCS_CIRCULAR_COMPARE32(ended, >=, detour->probe.mark_value)) {
        uct_cuda_rc_detour_end_probe(detour);
    }

    if ((detour->mode == UCS_CONFIG_OFF) ||
        ((detour->mode == UCS_CONFIG_AUTO) &&
         ((detour->budget == 0) || !uct_cuda_rc_detour_pays(detour, batch)))) {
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
            detour->budget = 0;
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
