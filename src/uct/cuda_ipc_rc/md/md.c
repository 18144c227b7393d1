/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "md.h"
#include "memh.h"
#include "process.h"

#include <common/cuda_call.h>
#include <common/driver_version.h>
#include <uct/cuda_ipc_rc/base/key.h>
#include <uct/cuda_ipc_rc/cuda/gpu.h>

#include <stdlib.h>

/* UCX types the memory of stream-ordered pools as managed */
#define UCT_CUDA_RC_MEM_TYPES \
    (UCS_BIT(UCS_MEMORY_TYPE_CUDA) | UCS_BIT(UCS_MEMORY_TYPE_CUDA_MANAGED))

void uct_cuda_rc_md_close(uct_md_h uct_md)
{
    uct_cuda_rc_process_put();
    free(ucs_derived_of(uct_md, uct_cuda_rc_md_t));
}

static ucs_status_t uct_cuda_rc_md_query(uct_md_h md, uct_md_attr_v2_t *attr)
{
    const uct_cuda_rc_ucx_t *ucx = uct_cuda_rc_ucx_of(md->component);

    ucx->uct_md_base_md_query(attr);

    /* Without RKEY_PTR, UCP would use us for its own copies to and from host
     * memory. Without INVALIDATE_RMA, it would not use us in peer error mode.
     */
    attr->flags = UCT_MD_FLAG_REG | UCT_MD_FLAG_NEED_RKEY |
                  UCT_MD_FLAG_RKEY_PTR | UCT_MD_FLAG_MEMTYPE_COPY |
                  UCT_MD_FLAG_INVALIDATE | UCT_MD_FLAG_INVALIDATE_RMA |
                  UCT_MD_FLAG_INVALIDATE_AMO;
    attr->reg_mem_types    = UCT_CUDA_RC_MEM_TYPES;
    attr->cache_mem_types  = UCT_CUDA_RC_MEM_TYPES;
    attr->access_mem_types = UCT_CUDA_RC_MEM_TYPES;
    attr->rkey_packed_size = sizeof(uct_cuda_rc_key_t);

    /* Host memory is accessible only as the local buffer, which needs no key.
     * UCX 1.19 asks for a copy's cost without naming its memory, so there
     * nothing could keep host messages, or a process without a context, off the
     * GPU. */
    if (ucx->names_local_memory) {
        attr->access_mem_types |= UCS_BIT(UCS_MEMORY_TYPE_HOST);
    }
    return UCS_OK;
}

static struct uct_md_ops uct_cuda_rc_md_ops = {
        .close     = uct_cuda_rc_md_close,
        .query     = uct_cuda_rc_md_query,
        .mem_reg   = uct_cuda_rc_mem_reg,
        .mem_dereg = uct_cuda_rc_mem_dereg,
        .mkey_pack = uct_cuda_rc_mkey_pack,
        UCT_MD_UNUSED_OPS};

/* Calling a function that an older driver lacks would abort the program */
static int uct_cuda_rc_driver_is_supported(void)
{
    static atomic_int has_warned;
    int version;

    if (UCX_CUDA_CALL(cuDriverGetVersion, &version) != UCS_OK) {
        return 0;
    }

    if ((version < UCX_CUDA_OLDEST_DRIVER) &&
        !atomic_exchange(&has_warned, 1)) {
        ucs_warn("cuda_rc stays out: it needs a driver for CUDA %d.%d, and "
                 "this is for %d.%d",
                 UCX_CUDA_VERSION_ARGS(UCX_CUDA_OLDEST_DRIVER),
                 UCX_CUDA_VERSION_ARGS(version));
    }

    return version >= UCX_CUDA_OLDEST_DRIVER;
}

ucs_status_t
uct_cuda_rc_md_query_resources(uct_component_h component,
                               uct_md_resource_desc_t **resources_p,
                               unsigned *count_p)
{
    const uct_cuda_rc_ucx_t *ucx = uct_cuda_rc_ucx_of(component);

    /* A forked child inherits the count, but CUDA fails there */
    if ((UCX_CUDA_CALL_LOG(UCS_LOG_LEVEL_DEBUG, cuInit, 0) != UCS_OK) ||
        (uct_cuda_rc_gpu_count() == 0) || !uct_cuda_rc_driver_is_supported()) {
        return ucx->uct_md_query_empty_md_resource(resources_p, count_p);
    }

    return ucx->uct_md_query_single_md_resource(component, resources_p,
                                                count_p);
}

ucs_status_t uct_cuda_rc_md_create(uct_component_h component,
                                   const uct_md_config_t *config,
                                   struct uct_md_ops *ops, size_t size,
                                   uct_md_h *md_p)
{
    ucs_status_t status;
    uct_cuda_rc_md_t *md;

    md = malloc(size);
    if (md == NULL) {
        ucs_error("no memory for a cuda_rc memory domain");
        return UCS_ERR_NO_MEMORY;
    }

    md->super.ops       = ops;
    md->super.component = component;
    md->config          = *(const uct_cuda_rc_md_config_t *)config;

    status = uct_cuda_rc_process_get(uct_cuda_rc_ucx_of(component),
                                     &md->config);
    if (status != UCS_OK) {
        free(md);
        return status;
    }

    *md_p = &md->super;
    return UCS_OK;
}

ucs_status_t uct_cuda_rc_md_open(uct_component_h component, const char *name,
                                 const uct_md_config_t *config, uct_md_h *md_p)
{
    return uct_cuda_rc_md_create(component, config, &uct_cuda_rc_md_ops,
                                 sizeof(uct_cuda_rc_md_t), md_p);
}
