/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "caps.h"
#include "iface.h"

#include <limits.h>

#include <uct/cuda_ipc_rc/md/rkey.h>

/* UCP scores lanes by these figures, and both peers must pick the same lane. So
 * no setting changes them, and they beat stock cuda_ipc's 7 us. */
#define UCT_CUDA_RC_LANE_OVERHEAD  1e-6
#define UCT_CUDA_RC_LANE_LATENCY   1e-6
#define UCT_CUDA_RC_LANE_BANDWIDTH 400e9

/* Over PCIe a read is a round trip, and a write is not. This makes UCP's
 * rendezvous write large messages. Calling reads slower instead would make it
 * stripe them over the network. */
#define UCT_CUDA_RC_PCIE_WRITE_FACTOR 4

/* When a key is unreachable, UCP may have the sender put into a GPU buffer that
 * the receiver then copies. On a shared GPU that costs each process a time
 * slice, which staging through the host avoids. These penalties keep UCP from
 * that protocol wherever it would not choose it with cuda_ipc. */
#define UCT_CUDA_RC_PUT_PENALTY         4e-6
#define UCT_CUDA_RC_MANAGED_PUT_PENALTY 150e-6

/* UCP gives blocking copies to the lowest latency, and for non-blocking ones
 * drops a lane with under a quarter of the best bandwidth. So cuda_copy, with 8
 * us and 10 GB/s, keeps the blocking copies and loses the others to the
 * stager. */
#define UCT_CUDA_RC_STAGER_LANE_LATENCY 200e-6

/* cuda_copy's figures for managed memory, so that UCP picks the same
 * protocols */
static const uct_cuda_rc_cost_t uct_cuda_rc_staging_cost = {
        .overhead = 4e-6, .latency = 1.8e-6, .bandwidth = 10000.0 * UCS_MBYTE};

ucs_status_t uct_cuda_rc_iface_query(uct_iface_h iface, uct_iface_attr_t *attr)
{
    *attr = (uct_iface_attr_t){
            .cap.flags = UCT_IFACE_FLAG_CONNECT_TO_IFACE |
                         UCT_IFACE_FLAG_PUT_ZCOPY | UCT_IFACE_FLAG_GET_ZCOPY |
                         UCT_IFACE_FLAG_PENDING |
                         UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE,
            /* Nothing is ever received, but UCP_FEATURE_WAKEUP requires RECV */
            .cap.event_flags = UCT_IFACE_FLAG_EVENT_SEND_COMP |
                               UCT_IFACE_FLAG_EVENT_RECV |
                               UCT_IFACE_FLAG_EVENT_FD,
            .cap.put          = {.max_zcopy       = SIZE_MAX,
                                 .opt_zcopy_align = 1,
                                 .align_mtu       = 1,
                                 .max_iov         = UCT_CUDA_RC_MAX_IOV},
            .cap.get          = {.max_zcopy       = SIZE_MAX,
                                 .opt_zcopy_align = 1,
                                 .align_mtu       = 1,
                                 .max_iov         = UCT_CUDA_RC_MAX_IOV},
            .device_addr_len  = sizeof(uct_cuda_rc_device_addr_t),
            .iface_addr_len   = sizeof(uct_cuda_rc_iface_addr_t),
            .overhead         = UCT_CUDA_RC_LANE_OVERHEAD,
            .bandwidth.shared = UCT_CUDA_RC_LANE_BANDWIDTH,
            .latency       = ucs_linear_func_make(UCT_CUDA_RC_LANE_LATENCY, 0),
            .priority      = 1,
            .max_num_eps   = SIZE_MAX,
            .dev_num_paths = 1};
    uct_iface_attr_clear_ctl_device(attr);
    return UCS_OK;
}

void uct_cuda_rc_stager_caps(uct_iface_attr_t *attr)
{
    uct_cuda_rc_iface_query(NULL, attr);
    attr->cap.flags |= UCT_IFACE_FLAG_PUT_SHORT | UCT_IFACE_FLAG_GET_SHORT;
    attr->cap.flags &= ~UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE;
    attr->cap.put.max_short = UINT_MAX;
    attr->cap.get.max_short = UINT_MAX;
    attr->cap.put.max_iov   = 1;
    attr->cap.get.max_iov   = 1;
    attr->device_addr_len   = 0;

    attr->latency.c = UCT_CUDA_RC_STAGER_LANE_LATENCY;
}

/* Between a host buffer and a peer's GPU */
static const uct_cuda_rc_cost_t uct_cuda_rc_host_cost = {
        .overhead = 0.2e-6, .latency = 8e-6, .bandwidth = 20000.0 * UCS_MBYTE};

/* A put from a host buffer also lets UCP send between two host buffers by way
 * of the receiver's GPU, for which it allocates fragments there. So only a
 * process that does RMA is offered it, and at this penalty. */
#define UCT_CUDA_RC_HOST_PUT_PENALTY 500e-6

/* So slow that UCP prefers any other protocol. UCX 1.21 crashes on a lane of
 * about a byte per second, as it then selects none. */
static const uct_cuda_rc_cost_t uct_cuda_rc_impossible_cost = {
        .overhead = 1, .latency = 1, .bandwidth = UCS_MBYTE};

static int uct_cuda_rc_is_about_put(const uct_perf_attr_t *attr)
{
    return (attr->field_mask & UCT_PERF_ATTR_FIELD_OPERATION) &&
           (attr->operation == UCT_EP_OP_PUT_ZCOPY);
}

/* A process without a context cannot copy host memory, and must not be made to
 * create one */
static uct_cuda_rc_cost_t uct_cuda_rc_host_cost_for(const uct_perf_attr_t *attr)
{
    const int is_put        = uct_cuda_rc_is_about_put(attr);
    uct_cuda_rc_cost_t cost = uct_cuda_rc_host_cost;

    if (!uct_cuda_rc_context_exists() ||
        (is_put && !uct_cuda_rc_has_rma_keys)) {
        return uct_cuda_rc_impossible_cost;
    }

    cost.latency += is_put ? UCT_CUDA_RC_HOST_PUT_PENALTY : 0;
    return cost;
}

static double uct_cuda_rc_latency_penalty(const uct_perf_attr_t *attr)
{
    const uint64_t types = UCT_PERF_ATTR_FIELD_LOCAL_MEMORY_TYPE |
                           UCT_PERF_ATTR_FIELD_REMOTE_MEMORY_TYPE;

    if (!uct_cuda_rc_is_about_put(attr)) {
        return 0;
    }

    return (ucs_test_all_flags(attr->field_mask, types) &&
            (attr->local_memory_type == UCS_MEMORY_TYPE_CUDA_MANAGED) &&
            (attr->remote_memory_type == UCS_MEMORY_TYPE_CUDA)) ?
                   UCT_CUDA_RC_MANAGED_PUT_PENALTY :
                   UCT_CUDA_RC_PUT_PENALTY;
}

void uct_cuda_rc_cost_report(const uct_cuda_rc_cost_t *cost,
                             uct_perf_attr_t *attr)
{
    const uct_ppn_bandwidth_t bandwidth = {
            .dedicated = cost->is_per_process ? cost->bandwidth : 0,
            .shared    = cost->is_per_process ? 0 : cost->bandwidth};
    const uint64_t fields = attr->field_mask;

    if (fields & UCT_PERF_ATTR_FIELD_BANDWIDTH) {
        attr->bandwidth = bandwidth;
    }
    if (fields & UCT_PERF_ATTR_FIELD_PATH_BANDWIDTH) {
        attr->path_bandwidth = bandwidth;
    }
    if (fields & UCT_PERF_ATTR_FIELD_SEND_PRE_OVERHEAD) {
        attr->send_pre_overhead = cost->overhead;
    }
    if (fields & UCT_PERF_ATTR_FIELD_SEND_POST_OVERHEAD) {
        attr->send_post_overhead = 0;
    }
    if (fields & UCT_PERF_ATTR_FIELD_RECV_OVERHEAD) {
        attr->recv_overhead = 0;
    }
    if (fields & UCT_PERF_ATTR_FIELD_LATENCY) {
        attr->latency = ucs_linear_func_make(cost->latency, 0);
    }
    if (fields & UCT_PERF_ATTR_FIELD_MAX_INFLIGHT_EPS) {
        attr->max_inflight_eps = SIZE_MAX;
    }
    if (fields & UCT_PERF_ATTR_FIELD_FLAGS) {
        attr->flags = 0;
    }
}

ucs_status_t uct_cuda_rc_iface_estimate_perf(uct_iface_h uct_iface,
                                             uct_perf_attr_t *attr)
{
    const uct_cuda_rc_iface_t *iface = uct_cuda_rc_iface_of(uct_iface);
    uct_cuda_rc_cost_t cost          = {.overhead = iface->config.overhead,
                                        .latency  = iface->config.latency +
                                                   uct_cuda_rc_latency_penalty(attr),
                                        .bandwidth = iface->config.bandwidth};

    if ((attr->field_mask & UCT_PERF_ATTR_FIELD_LOCAL_MEMORY_TYPE) &&
        (attr->local_memory_type == UCS_MEMORY_TYPE_HOST)) {
        cost = uct_cuda_rc_host_cost_for(attr);
    } else if (iface->has_pcie_peer && uct_cuda_rc_is_about_put(attr)) {
        cost.bandwidth *= UCT_CUDA_RC_PCIE_WRITE_FACTOR;
    }

    uct_cuda_rc_cost_report(&cost, attr);
    return UCS_OK;
}

ucs_status_t uct_cuda_rc_stager_estimate_perf(uct_iface_h iface,
                                              uct_perf_attr_t *attr)
{
    uct_cuda_rc_cost_report(&uct_cuda_rc_staging_cost, attr);
    return UCS_OK;
}
