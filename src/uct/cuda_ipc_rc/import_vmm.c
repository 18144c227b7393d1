/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A run of chunks in a virtual memory range. It lasts only as long as its keys,
 * and the mirror keeps the chunks mapped. */


#include "mirror.h"


static ucs_status_t uct_cuda_rc_vmm_map(uct_cuda_rc_import_t *super,
                                        uct_cuda_rc_context_t *context,
                                        CUdeviceptr *base_p)
{
    uct_cuda_rc_vmm_import_t *import = ucs_derived_of(super,
                                                      uct_cuda_rc_vmm_import_t);

    if (import->mirror == NULL) {
        const ucs_status_t status = uct_cuda_rc_mirror_get(
                super->peer, &super->allocation, &import->mirror);

        if (status != UCS_OK) {
            return status;
        }
    }

    return uct_cuda_rc_mirror_grant(import->mirror, &super->allocation,
                                    context->device, base_p);
}

static void uct_cuda_rc_vmm_close(uct_cuda_rc_import_t *super)
{
    uct_cuda_rc_vmm_import_t *import = ucs_derived_of(super,
                                                      uct_cuda_rc_vmm_import_t);

    if (import->mirror != NULL) {
        uct_cuda_rc_mirror_put(import->mirror, &super->allocation);
    }
}

const uct_cuda_rc_import_ops_t uct_cuda_rc_vmm_ops = {
        .import_size = sizeof(uct_cuda_rc_vmm_import_t),
        .map         = uct_cuda_rc_vmm_map,
        .close       = uct_cuda_rc_vmm_close,
};
