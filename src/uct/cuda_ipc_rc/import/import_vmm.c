/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A VMM allocation, which is a run of chunks. The import lives only as long as
 * its keys, while the address reservation keeps the chunks mapped. */

#include "mapping.h"
#include "reservation.h"

typedef struct {
    uct_cuda_rc_import_t super;
    uct_cuda_rc_chunk_use_t *uses;
    size_t num_uses;
} uct_cuda_rc_vmm_import_t;

static ucs_status_t uct_cuda_rc_vmm_map(uct_cuda_rc_import_t *super,
                                        uct_cuda_rc_mapping_t *mapping,
                                        unsigned flags)
{
    uct_cuda_rc_vmm_import_t *import = ucs_derived_of(super,
                                                      uct_cuda_rc_vmm_import_t);
    const CUdevice device            = mapping->context->super.device;
    const CUmemAccessDesc access     = uct_cuda_rc_mapping_access(device);
    const uint64_t device_bit        = uct_cuda_rc_mapping_device_bit(device);
    ucs_status_t status;

    if (import->uses == NULL) {
        status = uct_cuda_rc_reservation_get(super, &import->uses,
                                             &import->num_uses);
        if (status != UCS_OK) {
            return status;
        }
    }

    for (size_t i = 0; i < import->num_uses; ++i) {
        uct_cuda_rc_chunk_t *chunk = import->uses[i].chunk;

        if (!(chunk->devices & device_bit)) {
            status = UCT_CUDA_RC_MAP_CALL(cuMemSetAccess, chunk->base,
                                          chunk->node.size, &access, 1);
            if (status != UCS_OK) {
                return status;
            }
            chunk->devices |= device_bit;
        }
    }

    mapping->base = import->uses[0].chunk->base;
    return UCS_OK;
}

static void uct_cuda_rc_vmm_close(uct_cuda_rc_import_t *super)
{
    uct_cuda_rc_vmm_import_t *import = ucs_derived_of(super,
                                                      uct_cuda_rc_vmm_import_t);

    uct_cuda_rc_reservation_put(import->uses, import->num_uses);
}

const uct_cuda_rc_import_ops_t uct_cuda_rc_vmm_ops = {
        .import_size = sizeof(uct_cuda_rc_vmm_import_t),
        .map         = uct_cuda_rc_vmm_map,
        .close       = uct_cuda_rc_vmm_close,
};
