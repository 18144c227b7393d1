/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "stager.h"
#include "stager_copy.h"

#include <uct/cuda_ipc_rc/iface/caps.h>
#include <uct/cuda_ipc_rc/iface/ep.h>
#include <uct/cuda_ipc_rc/iface/lifecycle.h>
#include <uct/cuda_ipc_rc/md/devices.h>

typedef struct {
    uint8_t version; /* Zero, unlike in a transport interface's address */
    uint32_t iface_id;
    uint64_t process_id;
} UCS_S_PACKED uct_cuda_rc_stager_addr_t;

static uct_cuda_rc_stager_addr_t uct_cuda_rc_stager_addr(uct_iface_h iface)
{
    const uct_cuda_rc_iface_addr_t *addr =
            &uct_cuda_rc_iface_of(iface)->address;

    return (uct_cuda_rc_stager_addr_t){.iface_id   = addr->iface_id,
                                       .process_id = addr->process_id};
}

static ucs_status_t uct_cuda_rc_stager_get_address(uct_iface_h iface,
                                                   uct_iface_addr_t *addr)
{
    *(uct_cuda_rc_stager_addr_t *)addr = uct_cuda_rc_stager_addr(iface);
    return UCS_OK;
}

static int uct_cuda_rc_stager_is_at(uct_iface_h iface,
                                    const uct_iface_addr_t *addr)
{
    const uct_cuda_rc_stager_addr_t own = uct_cuda_rc_stager_addr(iface);

    return uct_cuda_rc_address_equals(addr, &own, sizeof(own));
}

static int
uct_cuda_rc_stager_is_reachable(uct_iface_h iface,
                                const uct_iface_is_reachable_params_t *params)
{
    if (uct_cuda_rc_stager_of(iface)->is_taken ||
        !(params->field_mask & UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR) ||
        !uct_cuda_rc_stager_is_at(iface, params->iface_addr)) {
        return uct_cuda_rc_unreachable(params,
                                       "it only stages for its own worker");
    }

    return 1;
}

static int
uct_cuda_rc_stager_is_connected(uct_ep_h ep,
                                const uct_ep_is_connected_params_t *params)
{
    return (params->field_mask & UCT_EP_IS_CONNECTED_FIELD_IFACE_ADDR) &&
           uct_cuda_rc_stager_is_at(ep->iface, params->iface_addr);
}

static ucs_status_t uct_cuda_rc_stager_query(uct_iface_h iface,
                                             uct_iface_attr_t *attr)
{
    uct_cuda_rc_stager_caps(attr);
    attr->iface_addr_len = sizeof(uct_cuda_rc_stager_addr_t);
    return UCS_OK;
}

static ucs_status_t uct_cuda_rc_stager_ep_create(const uct_ep_params_t *params,
                                                 uct_ep_h *ep_p)
{
    uct_cuda_rc_stager_t *stager = uct_cuda_rc_stager_of(params->iface);
    ucs_status_t status;

    if (stager->is_taken) {
        ucs_error("cuda_rc's staging interface has its one endpoint already");
        return UCS_ERR_UNREACHABLE;
    }

    status           = uct_cuda_rc_ep_alloc(&stager->super, ep_p);
    stager->is_taken = (status == UCS_OK);
    return status;
}

static const uct_cuda_rc_internal_ops_t uct_cuda_rc_stager_internal_ops = {
        .iface_estimate_perf   = uct_cuda_rc_stager_estimate_perf,
        .iface_is_reachable_v2 = uct_cuda_rc_stager_is_reachable,
        .ep_is_connected       = uct_cuda_rc_stager_is_connected};

ucs_status_t uct_cuda_rc_stager_open(uct_md_h md, uct_worker_h worker,
                                     const uct_iface_params_t *params,
                                     const uct_iface_config_t *config,
                                     uct_iface_h *iface_p)
{
    uct_cuda_rc_stager_t *stager;
    uct_iface_ops_t *ops;
    ucs_status_t status;

    status = uct_cuda_rc_iface_create(md, worker, params, config,
                                      uct_cuda_rc_stager_internal_ops,
                                      sizeof(*stager), iface_p);
    if (status != UCS_OK) {
        return status;
    }

    ops                           = &(*iface_p)->ops;
    ops->ep_put_zcopy             = uct_cuda_rc_stager_put_zcopy;
    ops->ep_get_zcopy             = uct_cuda_rc_stager_get_zcopy;
    ops->ep_put_short             = uct_cuda_rc_stager_put_short;
    ops->ep_get_short             = uct_cuda_rc_stager_get_short;
    ops->ep_create                = uct_cuda_rc_stager_ep_create;
    ops->ep_destroy               = uct_cuda_rc_stager_ep_destroy;
    ops->iface_query              = uct_cuda_rc_stager_query;
    ops->iface_get_address        = uct_cuda_rc_stager_get_address;
    ops->iface_get_device_address = (uct_iface_get_device_address_func_t)
            UCT_OP_SUCCEEDS;

    stager                          = uct_cuda_rc_stager_of(*iface_p);
    stager->super.super.err_handler = uct_cuda_rc_stager_handle_failures;
    stager->super.stagings_left     = 1;
    stager->is_taken                = !uct_cuda_rc_stager_is_wanted(md);
    ucs_list_head_init(&stager->failed_jobs);
    return UCS_OK;
}
