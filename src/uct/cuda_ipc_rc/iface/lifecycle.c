/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "lifecycle.h"
#include "flush.h"
#include "caps.h"
#include "ep.h"
#include "pending.h"
#include "progress.h"
#include "rma.h"
#include "sgl.h"
#include "wakeup.h"

#include <uct/cuda_ipc_rc/base/counters.h>
#include <uct/cuda_ipc_rc/cuda/gpu.h>

#include <stdlib.h>
#include <string.h>

/* A launched copy cannot be stopped, and the caller may free its buffers on
 * completion. So this waits for each copy before it reports the
 * cancellation. */
static void uct_cuda_rc_ep_cancel_ops(uct_cuda_rc_ep_t *ep,
                                      uct_cuda_rc_stream_t *stream)
{
    uct_cuda_rc_iface_t *iface = uct_cuda_rc_iface_of(ep->super.iface);
    const uint32_t first       = stream->completed;
    const uint32_t end         = stream->posted;

    for (uint32_t number = first; number != end; ++number) {
        uct_cuda_rc_op_t *slot    = uct_cuda_rc_stream_op(stream, number);
        const uct_cuda_rc_op_t op = *slot;

        /* A callback may have progressed the stream past this operation */
        if ((op.ep != ep) || (number - stream->completed >=
                              uct_cuda_rc_stream_outstanding(stream))) {
            continue;
        }

        uct_cuda_rc_stream_wait(stream, number + 1);

        slot->ep = NULL;
        uct_cuda_rc_progress_complete(iface, &op, UCS_ERR_CANCELED);
    }
}

void uct_cuda_rc_ep_destroy(uct_ep_h uct_ep)
{
    uct_cuda_rc_iface_t *iface = uct_cuda_rc_iface_of(uct_ep->iface);
    uct_cuda_rc_ep_t *ep       = uct_cuda_rc_ep_of(uct_ep);
    uct_cuda_rc_stream_t *stream;

    ep->status = UCS_ERR_CANCELED;
    ucs_list_del(&ep->failed_link);
    uct_cuda_rc_pending_cleanup(ep);

    ucs_list_for_each (stream, &iface->streams, link) {
        if (ep->tracker.outstanding > 0) {
            uct_cuda_rc_ep_cancel_ops(ep, stream);
        }
    }

    uct_cuda_rc_ep_free(ep);
}

static ucs_status_t uct_cuda_rc_iface_get_address(uct_iface_h uct_iface,
                                                  uct_iface_addr_t *addr)
{
    memcpy(addr, &uct_cuda_rc_iface_of(uct_iface)->address,
           sizeof(uct_cuda_rc_iface_addr_t));
    return UCS_OK;
}

static int
uct_cuda_rc_iface_is_reachable(uct_iface_h uct_iface,
                               const uct_iface_is_reachable_params_t *params)
{
    const uct_cuda_rc_iface_t *iface = uct_cuda_rc_iface_of(uct_iface);

    if (!uct_cuda_rc_is_reachable(&iface->address, params)) {
        return 0;
    }

    /* Under UCP, refuse our own address: UCP would stripe over cuda_copy too,
     * which is slower than either alone. Before 1.21 it would even hand us its
     * own copies to and from host memory, with no key. */
    if (iface->is_under_ucp &&
        !memcmp(params->iface_addr, &iface->address, sizeof(iface->address))) {
        return uct_cuda_rc_unreachable(params, "it is this very interface");
    }

    return 1;
}

static ucs_status_t uct_cuda_rc_iface_query_v2(uct_iface_h iface, void *attr)
{
    return uct_cuda_rc_ucx_query_iface_v2(uct_cuda_rc_iface_of(iface)->ucx,
                                          iface, UCT_CUDA_RC_MAX_SGL, attr);
}

static void uct_cuda_rc_iface_close(uct_iface_h uct_iface)
{
    uct_cuda_rc_iface_t *iface = uct_cuda_rc_iface_of(uct_iface);
    uct_cuda_rc_stream_t *stream, *next;

    uct_cuda_rc_base_iface_cleanup(&iface->super);

    ucs_list_for_each (stream, &iface->streams, link) {
        uct_cuda_rc_stream_wait(stream, stream->posted);
        uct_cuda_rc_progress_stream(iface, stream);
    }

    ucx_cuda_poll_thread_stop(&iface->poller.thread);
    ucs_list_for_each_safe (stream, next, &iface->streams, link) {
        uct_cuda_rc_wakeup_cleanup(stream);
        uct_cuda_rc_stream_destroy(stream);
    }

    ucx_cuda_eventfd_close(&iface->eventfd);
    free(iface);
}

static const uct_iface_ops_t uct_cuda_rc_iface_ops = {
        .ep_put_zcopy             = uct_cuda_rc_ep_put_zcopy,
        .ep_get_zcopy             = uct_cuda_rc_ep_get_zcopy,
        .ep_pending_add           = uct_cuda_rc_ep_pending_add,
        .ep_pending_purge         = uct_cuda_rc_ep_pending_purge,
        .ep_flush                 = uct_cuda_rc_ep_flush,
        .ep_fence                 = uct_cuda_rc_ep_fence,
        .ep_check                 = (uct_ep_check_func_t)UCT_OP_UNSUPPORTED,
        .ep_create                = uct_cuda_rc_ep_create,
        .ep_destroy               = uct_cuda_rc_ep_destroy,
        .iface_flush              = uct_cuda_rc_iface_flush,
        .iface_fence              = uct_cuda_rc_iface_fence,
        .iface_progress_enable    = uct_cuda_rc_iface_progress_enable,
        .iface_progress           = uct_cuda_rc_iface_progress,
        .iface_event_fd_get       = uct_cuda_rc_iface_event_fd_get,
        .iface_event_arm          = uct_cuda_rc_iface_event_arm,
        .iface_close              = uct_cuda_rc_iface_close,
        .iface_query              = uct_cuda_rc_iface_query,
        .iface_get_device_address = uct_cuda_rc_get_device_address,
        .iface_get_address        = uct_cuda_rc_iface_get_address,
};

static const uct_cuda_rc_internal_ops_t uct_cuda_rc_iface_internal_ops = {
        .iface_query_v2        = uct_cuda_rc_iface_query_v2,
        .ep_put_sgl_zcopy      = uct_cuda_rc_ep_put_sgl_zcopy,
        .ep_get_sgl_zcopy      = uct_cuda_rc_ep_get_sgl_zcopy,
        .iface_estimate_perf   = uct_cuda_rc_iface_estimate_perf,
        .iface_is_reachable_v2 = uct_cuda_rc_iface_is_reachable,
        .ep_is_connected       = uct_cuda_rc_ep_is_connected};

ucs_status_t uct_cuda_rc_iface_create(uct_md_h md, uct_worker_h worker,
                                      const uct_iface_params_t *params,
                                      const uct_iface_config_t *uct_config,
                                      uct_cuda_rc_internal_ops_t internal_ops,
                                      size_t size, uct_iface_h *iface_p)
{
    const uct_cuda_rc_iface_config_t *config = (const void *)uct_config;
    uct_cuda_rc_context_t *context;
    uct_cuda_rc_iface_t *iface;
    ucs_status_t status;

    status = uct_cuda_rc_iface_config_check(config);
    if (status != UCS_OK) {
        return status;
    }

    /* Loading the kernel waits for the GPU, which is better now than during a
     * transfer. A failure must not cost the program its worker, so it is only
     * logged, and the first transfer tries again. */
    (void)uct_cuda_rc_context_get_current(&context);

    iface = calloc(1, size);
    if (iface == NULL) {
        ucs_error("no memory for a cuda_rc interface");
        return UCS_ERR_NO_MEMORY;
    }

    status = ucx_cuda_eventfd_open(&iface->eventfd);
    if (status != UCS_OK) {
        free(iface);
        return status;
    }

    uct_cuda_rc_base_iface_init(&iface->super, md, worker, params,
                                &uct_cuda_rc_iface_ops, internal_ops,
                                &iface->internal_ops);
    iface->ucx           = uct_cuda_rc_ucx_of(md->component);
    iface->config        = *config;
    iface->stagings_left = UCT_CUDA_RC_MAX_STAGINGS;
    if (UCS_CONFIG_DBL_IS_AUTO(config->bandwidth)) {
        iface->config.bandwidth = uct_cuda_rc_gpu_bandwidth();
    }

    uct_cuda_rc_iface_addr_init(&iface->address, config->same_gpu_only);
    uct_cuda_rc_tracker_init(&iface->tracker);
    uct_cuda_rc_poller_init(&iface->poller, &iface->eventfd);
    ucs_list_head_init(&iface->streams);
    ucs_list_head_init(&iface->waiting_eps);
    ucs_list_head_init(&iface->failed_eps);
    *iface_p = &iface->super.super;
    return UCS_OK;
}

ucs_status_t uct_cuda_rc_iface_open(uct_md_h md, uct_worker_h worker,
                                    const uct_iface_params_t *params,
                                    const uct_iface_config_t *config,
                                    uct_iface_h *iface_p)
{
    uct_cuda_rc_iface_t *iface;
    ucs_status_t status;

    status = uct_cuda_rc_iface_create(md, worker, params, config,
                                      uct_cuda_rc_iface_internal_ops,
                                      sizeof(*iface), iface_p);
    if (status != UCS_OK) {
        return status;
    }

    uct_cuda_rc_count(UCT_CUDA_RC_IFACES_OPENED, 1);
    iface               = uct_cuda_rc_iface_of(*iface_p);
    iface->is_under_ucp = !!(params->field_mask &
                             UCT_IFACE_PARAM_FIELD_FEATURES);
    return UCS_OK;
}
