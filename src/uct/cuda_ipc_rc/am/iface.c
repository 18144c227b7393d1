/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "iface.h"
#include "conn.h"
#include "ep.h"
#include "flush.h"
#include "pending.h"
#include "progress.h"
#include "receive.h"
#include "send.h"

#include <ucs/debug/log_def.h>
#include <uct/cuda_ipc_rc/iface/caps.h>
#include <uct/cuda_ipc_rc/md/md.h>

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

/* UCP gives the lane to the lowest latency plus twice the overhead. These lose
 * to sm's 80 and 10 ns wherever that may be used, and beat any network.
 *
 * The bandwidth is understated, to just above tcp's, so that eager messages of
 * several fragments are no longer than there (queue.h). */
static const uct_cuda_rc_cost_t uct_cuda_rc_am_cost = {.overhead  = 10e-9,
                                                       .latency   = 100e-9,
                                                       .bandwidth = 2400.0 *
                                                                    UCS_MBYTE,
                                                       .is_per_process = 1};

static ucs_status_t uct_cuda_rc_am_md_query(uct_md_h md, uct_md_attr_v2_t *attr)
{
    uct_cuda_rc_ucx_of(md->component)->uct_md_base_md_query(attr);
    attr->access_mem_types = UCS_BIT(UCS_MEMORY_TYPE_HOST);
    return UCS_OK;
}

static struct uct_md_ops uct_cuda_rc_am_md_ops = {
        .close     = uct_cuda_rc_md_close,
        .query     = uct_cuda_rc_am_md_query,
        .mem_reg   = (void *)UCT_OP_UNSUPPORTED,
        .mem_dereg = (void *)UCT_OP_UNSUPPORTED,
        .mkey_pack = (void *)UCT_OP_UNSUPPORTED,
        UCT_MD_UNUSED_OPS};

ucs_status_t uct_cuda_rc_am_md_open(uct_component_h component, const char *name,
                                    const uct_md_config_t *config,
                                    uct_md_h *md_p)
{
    return uct_cuda_rc_md_create(component, config, &uct_cuda_rc_am_md_ops,
                                 sizeof(uct_cuda_rc_md_t), md_p);
}

static ucs_status_t uct_cuda_rc_am_query(uct_iface_h iface,
                                         uct_iface_attr_t *attr)
{
    *attr = (uct_iface_attr_t){
            .cap.flags = UCT_IFACE_FLAG_CONNECT_TO_IFACE |
                         UCT_IFACE_FLAG_AM_SHORT | UCT_IFACE_FLAG_AM_BCOPY |
                         UCT_IFACE_FLAG_PENDING | UCT_IFACE_FLAG_CB_SYNC |
                         UCT_IFACE_FLAG_EP_CHECK |
                         UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE,
            .cap.event_flags = UCT_IFACE_FLAG_EVENT_SEND_COMP |
                               UCT_IFACE_FLAG_EVENT_RECV |
                               UCT_IFACE_FLAG_EVENT_FD,
            .cap.am              = {.max_short       = UCT_CUDA_RC_AM_MAX_LENGTH,
                                    .max_bcopy       = UCT_CUDA_RC_AM_MAX_LENGTH,
                                    .opt_zcopy_align = 1,
                                    .align_mtu       = 1,
                                    .max_iov         = SIZE_MAX},
            .device_addr_len     = sizeof(uct_cuda_rc_device_addr_t),
            .iface_addr_len      = sizeof(uct_cuda_rc_am_addr_t),
            .overhead            = uct_cuda_rc_am_cost.overhead,
            .bandwidth.dedicated = uct_cuda_rc_am_cost.bandwidth,
            .latency.c           = uct_cuda_rc_am_cost.latency,
            .max_num_eps         = SIZE_MAX,
            .dev_num_paths       = 1};
    uct_iface_attr_clear_ctl_device(attr);
    return UCS_OK;
}

static ucs_status_t uct_cuda_rc_am_estimate_perf(uct_iface_h iface,
                                                 uct_perf_attr_t *attr)
{
    uct_cuda_rc_cost_report(&uct_cuda_rc_am_cost, attr);
    return UCS_OK;
}

static ucs_status_t uct_cuda_rc_am_get_address(uct_iface_h iface,
                                               uct_iface_addr_t *addr)
{
    memcpy(addr, &uct_cuda_rc_am_iface_of(iface)->address,
           sizeof(uct_cuda_rc_am_addr_t));
    return UCS_OK;
}

static int
uct_cuda_rc_am_is_reachable(uct_iface_h iface,
                            const uct_iface_is_reachable_params_t *params)
{
    const char *obstacle = uct_cuda_rc_am_addr_check(params);

    return (obstacle == NULL) || uct_cuda_rc_unreachable(params, obstacle);
}

/* The socket shows a failure without being asked */
static ucs_status_t uct_cuda_rc_am_ep_check(uct_ep_h ep, unsigned flags,
                                            uct_completion_t *comp)
{
    return uct_cuda_rc_am_ep_of(ep)->status;
}

static void uct_cuda_rc_am_iface_close(uct_iface_h uct_iface)
{
    uct_cuda_rc_am_iface_t *iface = uct_cuda_rc_am_iface_of(uct_iface);

    uct_cuda_rc_base_iface_cleanup(&iface->super);
    uct_cuda_rc_socket_close(&iface->listener);
    uct_cuda_rc_am_senders_cleanup(iface);
    uct_cuda_rc_socket_close(&iface->epoll_fd);
    free(iface);
}

static const uct_iface_ops_t uct_cuda_rc_am_ops = {
        .ep_am_short              = uct_cuda_rc_am_short,
        .ep_am_short_iov          = uct_cuda_rc_am_short_iov,
        .ep_am_bcopy              = uct_cuda_rc_am_bcopy,
        .ep_pending_add           = uct_cuda_rc_am_pending_add,
        .ep_pending_purge         = uct_cuda_rc_am_pending_purge,
        .ep_flush                 = uct_cuda_rc_am_ep_flush,
        .ep_fence                 = (uct_ep_fence_func_t)UCT_OP_SUCCEEDS,
        .ep_check                 = uct_cuda_rc_am_ep_check,
        .ep_create                = uct_cuda_rc_am_ep_create,
        .ep_destroy               = uct_cuda_rc_am_ep_destroy,
        .iface_flush              = uct_cuda_rc_am_iface_flush,
        .iface_fence              = (uct_iface_fence_func_t)UCT_OP_SUCCEEDS,
        .iface_progress           = uct_cuda_rc_am_progress,
        .iface_event_fd_get       = uct_cuda_rc_am_event_fd_get,
        .iface_event_arm          = uct_cuda_rc_am_event_arm,
        .iface_close              = uct_cuda_rc_am_iface_close,
        .iface_query              = uct_cuda_rc_am_query,
        .iface_get_device_address = uct_cuda_rc_get_device_address,
        .iface_get_address        = uct_cuda_rc_am_get_address,
};

static const uct_cuda_rc_internal_ops_t uct_cuda_rc_am_internal_ops = {
        .iface_estimate_perf   = uct_cuda_rc_am_estimate_perf,
        .iface_is_reachable_v2 = uct_cuda_rc_am_is_reachable,
        .ep_is_connected       = uct_cuda_rc_am_ep_is_connected};

static ucs_status_t uct_cuda_rc_am_listen(uct_cuda_rc_am_iface_t *iface)
{
    const ucs_status_t status = uct_cuda_rc_am_addr_init(&iface->address);

    if (status != UCS_OK) {
        return status;
    }

    /* A forked child closes it too, and so cannot change the parent's set */
    iface->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (iface->epoll_fd >= 0) {
        uct_cuda_rc_socket_adopt(&iface->epoll_fd);
    }

    if ((iface->epoll_fd < 0) ||
        (uct_cuda_rc_socket_listen(iface->address.socket_id,
                                   &iface->listener) != UCS_OK)) {
        ucs_error("cuda_rc cannot listen for active messages: %m");
        return UCS_ERR_IO_ERROR;
    }

    return uct_cuda_rc_am_watch(iface, &iface->listener, NULL);
}

ucs_status_t uct_cuda_rc_am_iface_open(uct_md_h md, uct_worker_h worker,
                                       const uct_iface_params_t *params,
                                       const uct_iface_config_t *config,
                                       uct_iface_h *iface_p)
{
    uct_cuda_rc_am_iface_t *iface = calloc(1, sizeof(*iface));
    ucs_status_t status;

    if (iface == NULL) {
        ucs_error("no memory for a cuda_rc interface");
        return UCS_ERR_NO_MEMORY;
    }

    uct_cuda_rc_base_iface_init(
            &iface->super, md, worker, params, &uct_cuda_rc_am_ops,
            uct_cuda_rc_am_internal_ops, &iface->internal_ops);
    iface->listener = UCT_CUDA_RC_NO_FD;
    iface->epoll_fd = UCT_CUDA_RC_NO_FD;
    ucs_list_head_init(&iface->new_senders);
    ucs_list_head_init(&iface->active_senders);
    ucs_list_head_init(&iface->idle_senders);
    ucs_list_head_init(&iface->waiting_eps);
    ucs_list_head_init(&iface->flushes);
    ucs_list_head_init(&iface->failed_eps);

    status = uct_cuda_rc_am_listen(iface);
    if (status != UCS_OK) {
        uct_cuda_rc_am_iface_close(&iface->super.super);
        return status;
    }

    *iface_p = &iface->super.super;
    return UCS_OK;
}
