/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Memory from cuMemAlloc, which each context maps by the handle in the key */

#include "counters.h"
#include "mapping.h"

static ucs_status_t uct_cuda_rc_legacy_map(uct_cuda_rc_import_t *import,
                                           uct_cuda_rc_context_t *context,
                                           CUdeviceptr *base_p)
{
    const uint64_t gpu_id = import->allocation.gpu_id;
    ucs_status_t status;

    if (uct_cuda_rc_context_lacks_peer(context, gpu_id)) {
        return UCS_ERR_UNSUPPORTED;
    }

    status = UCT_CUDA_RC_MAP_CALL(cuIpcOpenMemHandle, base_p,
                                  import->allocation.legacy,
                                  CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    if ((status == UCS_ERR_UNSUPPORTED) && (gpu_id != context->gpu_id)) {
        uct_cuda_rc_context_give_peer_up(context, gpu_id);
    }

    uct_cuda_rc_count_mapping(status == UCS_OK);
    return status;
}

static void uct_cuda_rc_legacy_unmap(uct_cuda_rc_import_t *import,
                                     CUdeviceptr base)
{
    UCX_CUDA_CLEANUP(cuIpcCloseMemHandle, base);
}

/* A context that is gone has taken its mapping with it */
static void uct_cuda_rc_legacy_close(uct_cuda_rc_import_t *import)
{
    for (const uct_cuda_rc_mapping_t *mapping = import->mappings;
         mapping != NULL; mapping             = mapping->next) {
        uct_cuda_rc_count(UCT_CUDA_RC_MAPPINGS_OPEN, -(mapping->base != 0));
    }
}

const uct_cuda_rc_import_ops_t uct_cuda_rc_legacy_ops = {
        .import_size = sizeof(uct_cuda_rc_import_t),
        .is_cached   = 1,
        .map         = uct_cuda_rc_legacy_map,
        .unmap       = uct_cuda_rc_legacy_unmap,
        .close       = uct_cuda_rc_legacy_close,
};
