/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "ep.h"

#include <common/invariant.h>
#include <uct/cuda_ipc_rc/base/counters.h>
#include <uct/cuda_ipc_rc/cuda/gpu.h>
#include <uct/cuda_ipc_rc/cuda/nvlink.h>

#include <stdlib.h>
#include <string.h>

/* Picks the least used stream, so endpoints share only when streams run out */
static unsigned uct_cuda_rc_ep_pick_stream(const uct_cuda_rc_iface_t *iface)
{
    unsigned best = 0;

    for (unsigned i = 1; i < iface->config.num_streams; ++i) {
        if (iface->eps_per_stream[i] < iface->eps_per_stream[best]) {
            best = i;
        }
    }

    return best;
}

ucs_status_t uct_cuda_rc_ep_alloc(uct_cuda_rc_iface_t *iface, uct_ep_h *ep_p)
{
    uct_cuda_rc_ep_t *ep = calloc(1, sizeof(*ep));

    if (ep == NULL) {
        ucs_error("no memory for a cuda_rc endpoint");
        return UCS_ERR_NO_MEMORY;
    }

    ep->super.iface  = &iface->super.super;
    ep->stream_index = uct_cuda_rc_ep_pick_stream(iface);
    uct_cuda_rc_tracker_init(&ep->tracker);
    ucs_list_head_init(&ep->pending);
    ucs_list_head_init(&ep->failed_link);
    ++iface->eps_per_stream[ep->stream_index];
    *ep_p = &ep->super;
    return UCS_OK;
}

ucs_status_t uct_cuda_rc_ep_create(const uct_ep_params_t *params,
                                   uct_ep_h *ep_p)
{
    uct_cuda_rc_iface_t *iface = uct_cuda_rc_iface_of(params->iface);
    const uct_iface_is_reachable_params_t peer = uct_cuda_rc_address_of(params);
    const char *obstacle = uct_cuda_rc_address_check(&iface->address, &peer);
    ucs_status_t status;
    uct_cuda_rc_ep_t *ep;
    uint64_t gpu_id;

    if (obstacle != NULL) {
        ucs_error("cuda_rc cannot connect to a peer: %s", obstacle);
        return UCS_ERR_UNREACHABLE;
    }

    status = uct_cuda_rc_ep_alloc(iface, ep_p);
    if (status != UCS_OK) {
        return status;
    }

    ep = uct_cuda_rc_ep_of(*ep_p);
    memcpy(&ep->peer, params->iface_addr, sizeof(ep->peer));
    uct_cuda_rc_count(UCT_CUDA_RC_EPS_CREATED, 1);

    /* UCP asks for estimates per interface, not per peer, but only after
     * connecting. So note here whether any peer is across PCIe. */
    gpu_id = uct_cuda_rc_gpu_in_use();
    gpu_id = (gpu_id != UCT_CUDA_RC_GPU_UNKNOWN) ? gpu_id :
                                                   iface->address.gpu_id;
    iface->has_pcie_peer |= !uct_cuda_rc_gpu_is_same(gpu_id, ep->peer.gpu_id) &&
                            !uct_cuda_rc_nvlink_is_present();
    return UCS_OK;
}

void uct_cuda_rc_ep_free(uct_cuda_rc_ep_t *ep)
{
    uct_cuda_rc_iface_t *iface = uct_cuda_rc_iface_of(ep->super.iface);

    UCX_CUDA_ASSERT((ep->tracker.outstanding == 0) &&
                    ucs_list_is_empty(&ep->pending));
    --iface->eps_per_stream[ep->stream_index];
    free(ep);
}

void uct_cuda_rc_ep_fail(uct_cuda_rc_ep_t *ep, ucs_status_t status)
{
    if (ep->status == UCS_OK) {
        ep->status = status;
        ucs_list_add_tail(&uct_cuda_rc_iface_of(ep->super.iface)->failed_eps,
                          &ep->failed_link);
    }
}

int uct_cuda_rc_ep_is_connected(uct_ep_h ep,
                                const uct_ep_is_connected_params_t *params)
{
    return (params->field_mask & UCT_EP_IS_CONNECTED_FIELD_IFACE_ADDR) &&
           uct_cuda_rc_address_equals(params->iface_addr,
                                      &uct_cuda_rc_ep_of(ep)->peer,
                                      sizeof(uct_cuda_rc_iface_addr_t));
}
