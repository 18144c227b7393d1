/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda_copy.h"
#include "devices.h"

#include <string.h>

void uct_cuda_rc_cuda_copy_spare_dmabufs(const uct_cuda_rc_ucx_t *ucx)
{
    struct uct_component *component;

    ucs_list_for_each (component, ucx->uct_components_list, list) {
        if (strcmp(component->name, "cuda_cpy") != 0) {
            continue;
        }

        for (ucs_config_field_t *field = component->md_config.table;
             field->name != NULL; ++field) {
            if ((strcmp(field->name, "DMABUF") == 0) &&
                !uct_cuda_rc_has_rdma_or_gdr_copy()) {
                __atomic_store_n(&field->dfl_value, "no", __ATOMIC_RELAXED);
            }
        }
    }
}
