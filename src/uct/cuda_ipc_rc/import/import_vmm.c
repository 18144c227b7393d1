/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A VMM allocation, which is a run of chunks. The import lives only as long as
 * its keys, while the address reservation keeps the chunks mapped. */

#include "descriptor.h"
#include "mapping.h"
#include "reservation.h"

typedef struct {
    uct_cuda_rc_import_t super;
    uct_cuda_rc_chunk_use_t *uses;
    size_t num_uses;
} uct_cuda_rc_vmm_import_t;

/* Makes one call for each run of chunks that the device cannot access yet */
static ucs_status_t
uct_cuda_rc_vmm_grant(const uct_cuda_rc_vmm_import_t *import, CUdevice device)
{
    const CUmemAccessDesc access = uct_cuda_rc_mapping_access(device);
    const uint64_t device_bit    = uct_cuda_rc_mapping_device_bit(device);
    const uct_cuda_rc_chunk_use_t *first     = import->uses, *use;
    const uct_cuda_rc_chunk_use_t *const end = first + import->num_uses;
    ucs_status_t status;

    for (; first < end; first = use + 1) {
        size_t size = 0;

        for (use = first; (use < end) && !(use->chunk->devices & device_bit);
             ++use) {
            size += use->chunk->node.size;
        }

        status = (size == 0) ? UCS_OK :
                               UCT_CUDA_RC_MAP_CALL(cuMemSetAccess,
                                                    first->chunk->base, size,
                                                    &access, 1);
        if (status != UCS_OK) {
            return status;
        }

        for (; first < use; ++first) {
            first->chunk->devices |= device_bit;
        }
    }

    return UCS_OK;
}

static ucs_status_t uct_cuda_rc_vmm_map(uct_cuda_rc_import_t *super,
                                        uct_cuda_rc_mapping_t *mapping,
                                        unsigned flags)
{
    uct_cuda_rc_vmm_import_t *import = ucs_derived_of(super,
                                                      uct_cuda_rc_vmm_import_t);
    ucs_status_t status;

    if (import->uses == NULL) {
        status = uct_cuda_rc_reservation_get(super, &import->uses,
                                             &import->num_uses);
        if (status != UCS_OK) {
            return status;
        }
    }

    mapping->base = import->uses[0].chunk->base;
    status = uct_cuda_rc_vmm_grant(import, mapping->context->super.device);
    uct_cuda_rc_descriptors_flush();
    return status;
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
