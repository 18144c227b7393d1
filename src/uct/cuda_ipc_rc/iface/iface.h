/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_IFACE_H_
#define UCT_CUDA_RC_IFACE_H_

#include "address.h"
#include "tracker.h"

#include <uct/cuda_ipc_rc/copy/stream.h>

#define UCT_CUDA_RC_MAX_IOV 16

/* Detour buffers per interface. With the stager's one and the completion
 * counters, a worker stays within 16 MiB of pinned memory. */
#define UCT_CUDA_RC_MAX_STAGINGS 14

/* UCT's caller lets one thread at a time into an interface, so it has no lock.
 * The poll thread and stream callbacks use only `eventfd` and `poller`. */
typedef struct {
    uct_base_iface_t super;
    uct_iface_internal_ops_t internal_ops;
    const uct_cuda_rc_ucx_t *ucx;
    uct_cuda_rc_iface_config_t config;
    uct_cuda_rc_iface_addr_t address;
    int is_under_ucp; /* Opened with a list of features, as UCP does */

    /* Each post writes these two, so they lie apart from what progress reads */
    uct_cuda_rc_tracker_t tracker;
    uint64_t next_sn;

    unsigned eps_per_stream[UCT_CUDA_RC_MAX_STREAMS];
    unsigned stagings_left;
    ucs_list_link_t streams; /* Only grows, so callbacks cannot upset a walk */

    uint32_t epoch;         /* Counts the fences */
    uint32_t settled_epoch; /* All earlier epochs' operations have completed */

    ucs_list_link_t waiting_eps; /* Endpoints with pending requests */
    struct {
        uct_cuda_rc_ep_t *ep; /* Whose pending request is being called */
        uint32_t epoch;       /* That request's epoch */
        int may_post; /* The request may post once, ahead of the queue */
    } dispatch;

    ucx_cuda_eventfd_t eventfd;
    int is_armed;
    uct_cuda_rc_poller_t poller;

    ucs_list_link_t failed_eps; /* Endpoints that await the error handler */

    int has_pcie_peer; /* Some peer may be on another GPU, without NVLink */
} uct_cuda_rc_iface_t;

static inline uct_cuda_rc_iface_t *uct_cuda_rc_iface_of(uct_iface_h iface)
{
    return ucs_container_of(iface, uct_cuda_rc_iface_t, super.super);
}

/* No stream callback covers work that was posted after arming. So wake the
 * sleeper, which will arm again. */
static inline void uct_cuda_rc_wakeup_interrupt(uct_cuda_rc_iface_t *iface)
{
    if (ucs_unlikely(iface->is_armed)) {
        iface->is_armed = 0;
        uct_cuda_rc_event_signal(&iface->eventfd);
    }
}

/* Creates the stream at its first use */
ucs_status_t uct_cuda_rc_iface_get_stream(uct_cuda_rc_iface_t *iface,
                                          uct_cuda_rc_context_t *context,
                                          unsigned index,
                                          uct_cuda_rc_stream_t **stream_p);

#endif
