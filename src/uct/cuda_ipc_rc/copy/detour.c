/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "detour.h"

#include <uct/cuda_ipc_rc/cuda/engine.h>

unsigned uct_cuda_rc_detour_choose(uct_cuda_rc_detour_t *detour,
                                   uct_cuda_rc_context_t *context,
                                   const ucx_cuda_copy_batch_t *batch,
                                   uct_cuda_rc_traffic_point_t now,
                                   uint32_t gpu_completed,
                                   unsigned max_commands)
{
    unsigned commands = 1;

    if ((detour->mode == UCS_CONFIG_OFF) ||
        ((detour->mode == UCS_CONFIG_AUTO) &&
         !uct_cuda_rc_path_policy_takes_detour(&detour->policy, batch, now,
                                               gpu_completed,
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
            detour->policy.budget = 0;
            return 0;
        }
        --*detour->stagings_left;
    }

    return commands;
}

/* Stream order lets every piece reuse the same staging buffer */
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
            status = uct_cuda_rc_engine_upload(seg->dst + offset, staging,
                                               length, stream);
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
    return (status == UCS_OK) ?
                   uct_cuda_rc_engine_write_counter(batch, stream) :
                   status;
}

void uct_cuda_rc_detour_cleanup(uct_cuda_rc_detour_t *detour,
                                uct_cuda_rc_context_t *context)
{
    if (detour->staging != NULL) {
        uct_cuda_rc_staging_put(&context->pinned, detour->staging);
    }
}
