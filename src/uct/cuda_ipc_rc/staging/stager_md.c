/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "stager_md.h"

#include <common/range.h>
#include <uct/cuda_ipc_rc/export/registrations.h>
#include <uct/cuda_ipc_rc/md/memh.h>

#include <stdlib.h>

typedef struct {
    uct_cuda_rc_md_t super;
    pthread_mutex_t lock;     /* Guards `unpinned`, and a region's pinned_in */
    ucs_list_link_t unpinned; /* Regions, the newest first */
    atomic_uint_fast64_t changes;
} uct_cuda_rc_stager_md_t;

/* A registration. Most are never staged through, and cuda_copy pins UCP's own
 * buffers, so a region is pinned only at its first copy. The copy finds it by
 * address, since UCP may pass cuda_copy's memory handle. */
typedef struct {
    void *address;
    size_t length;
    uct_cuda_rc_context_t *pinned_in;
    ucs_list_link_t link; /* Linked to itself once pinning has been tried */
    uct_cuda_rc_node_t registration;
} uct_cuda_rc_region_t;

static uct_cuda_rc_stager_md_t *uct_cuda_rc_stager_md_of(uct_md_h md)
{
    return ucs_container_of(md, uct_cuda_rc_stager_md_t, super.super);
}

static ucs_status_t uct_cuda_rc_stager_md_query(uct_md_h md,
                                                uct_md_attr_v2_t *attr)
{
    uct_cuda_rc_ucx_of(md->component)->uct_md_base_md_query(attr);

    /* No access to CUDA memory: gdr_copy and cuda_copy may fill both lanes that
     * UCP allows for staging it, and a third would abort the program */
    attr->flags            = UCT_MD_FLAG_REG;
    attr->access_mem_types = UCS_BIT(UCS_MEMORY_TYPE_HOST) |
                             UCS_BIT(UCS_MEMORY_TYPE_CUDA_MANAGED);
    attr->reg_mem_types = attr->access_mem_types |
                          UCS_BIT(UCS_MEMORY_TYPE_CUDA);
    return UCS_OK;
}

static ucs_status_t
uct_cuda_rc_region_register(uct_md_h uct_md, void *address, size_t length,
                            const uct_md_mem_reg_params_t *params,
                            uct_mem_h *memh_p)
{
    uct_cuda_rc_stager_md_t *md  = uct_cuda_rc_stager_md_of(uct_md);
    uct_cuda_rc_region_t *region = malloc(sizeof(*region));

    if (region == NULL) {
        ucs_error("no memory to register %p", address);
        return UCS_ERR_NO_MEMORY;
    }

    *region = (uct_cuda_rc_region_t){.address = address, .length = length};
    uct_cuda_rc_registration_add(&region->registration, (uintptr_t)address,
                                 length);
    pthread_mutex_lock(&md->lock);
    ucs_list_add_head(&md->unpinned, &region->link);
    ++md->changes;
    pthread_mutex_unlock(&md->lock);
    *memh_p = region;
    return UCS_OK;
}

static void uct_cuda_rc_region_pin(uct_cuda_rc_region_t *region,
                                   uct_cuda_rc_context_t *context)
{
    ucx_cuda_scope_t scope;

    if (uct_cuda_rc_context_enter(context, &scope) != UCS_OK) {
        return;
    }

    if (UCX_CUDA_TRY(cuMemHostRegister, region->address, region->length,
                     CU_MEMHOSTREGISTER_PORTABLE) == UCS_OK) {
        region->pinned_in = context;
    }
    ucx_cuda_leave(&scope);
}

void uct_cuda_rc_stager_md_pin(uct_md_h uct_md, uct_cuda_rc_context_t *context,
                               uint64_t address, size_t length)
{
    uct_cuda_rc_stager_md_t *md = uct_cuda_rc_stager_md_of(uct_md);
    uct_cuda_rc_region_t *region;

    pthread_mutex_lock(&md->lock);
    ucs_list_for_each (region, &md->unpinned, link) {
        if (ucx_cuda_range_contains((uintptr_t)region->address, region->length,
                                    address, length)) {
            ucs_list_del(&region->link);
            ucs_list_head_init(&region->link);
            uct_cuda_rc_region_pin(region, context);
            break;
        }
    }
    pthread_mutex_unlock(&md->lock);
}

uint64_t uct_cuda_rc_stager_md_changes(uct_md_h md)
{
    return uct_cuda_rc_stager_md_of(md)->changes;
}

static ucs_status_t
uct_cuda_rc_region_deregister(uct_md_h uct_md,
                              const uct_md_mem_dereg_params_t *params)
{
    uct_cuda_rc_stager_md_t *md = uct_cuda_rc_stager_md_of(uct_md);
    uct_cuda_rc_region_t *region;
    ucx_cuda_scope_t scope;

    if (!uct_cuda_rc_dereg_names_memh(params)) {
        return UCS_ERR_INVALID_PARAM;
    }

    region = params->memh;
    uct_cuda_rc_registration_remove(&region->registration);
    pthread_mutex_lock(&md->lock);
    ucs_list_del(&region->link);
    ++md->changes;
    pthread_mutex_unlock(&md->lock);

    if ((region->pinned_in != NULL) &&
        (uct_cuda_rc_context_enter(region->pinned_in, &scope) == UCS_OK)) {
        UCX_CUDA_CLEANUP(cuMemHostUnregister, region->address);
        ucx_cuda_leave(&scope);
    }

    free(region);
    return UCS_OK;
}

static ucs_status_t uct_cuda_rc_region_pack(uct_md_h md, uct_mem_h memh,
                                            void *address, size_t length,
                                            const void *params, void *buffer)
{
    /* The key is empty */
    return UCS_OK;
}

static struct uct_md_ops uct_cuda_rc_stager_md_ops = {
        .close     = uct_cuda_rc_md_close,
        .query     = uct_cuda_rc_stager_md_query,
        .mem_reg   = uct_cuda_rc_region_register,
        .mem_dereg = uct_cuda_rc_region_deregister,
        .mkey_pack = uct_cuda_rc_region_pack,
        UCT_MD_UNUSED_OPS};

ucs_status_t uct_cuda_rc_stager_md_open(uct_component_h component,
                                        const char *name,
                                        const uct_md_config_t *config,
                                        uct_md_h *md_p)
{
    uct_cuda_rc_stager_md_t *md;
    ucs_status_t status;

    status = uct_cuda_rc_md_create(
            component, config, &uct_cuda_rc_stager_md_ops, sizeof(*md), md_p);
    if (status != UCS_OK) {
        return status;
    }

    md       = uct_cuda_rc_stager_md_of(*md_p);
    md->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    ucs_list_head_init(&md->unpinned);
    atomic_init(&md->changes, 0);
    return UCS_OK;
}
