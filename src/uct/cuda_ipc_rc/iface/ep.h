/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_EP_H_
#define UCT_CUDA_RC_EP_H_

#include "iface.h"

/* An allocation of this process */
typedef struct {
    uint64_t base;
    uint64_t size;
    uct_cuda_rc_context_t *context;
    int suits_kernel;
    int is_pinned;       /* Pinned host memory, for which `context` is NULL */
    CUcontext mapped_in; /* If pinned: a context whose kernels reach it */
} uct_cuda_rc_local_t;

/* Used only by the thread that is inside the interface */
struct uct_cuda_rc_ep {
    uct_ep_t super;
    ucs_status_t status; /* Once it is an error, nothing more is posted */
    unsigned stream_index;
    uct_cuda_rc_stream_t *stream; /* Of the last post, even a refused one */
    uct_cuda_rc_tracker_t tracker;

    /* The local allocation that an outstanding operation uses. The program
     * cannot free it meanwhile, so this cache saves a burst one driver call per
     * copy. */
    uct_cuda_rc_local_t local;
    uint64_t local_sn; /* The last operation on `local` */

    ucs_list_link_t pending;
    ucs_list_link_t waiting_link; /* In the interface's waiting_eps */
    ucs_list_link_t failed_link;  /* In failed_eps, or linked to itself */
    uct_cuda_rc_iface_addr_t peer;
};

static inline uct_cuda_rc_ep_t *uct_cuda_rc_ep_of(uct_ep_h ep)
{
    return ucs_derived_of(ep, uct_cuda_rc_ep_t);
}

/* Allocates an endpoint that has no peer address */
ucs_status_t uct_cuda_rc_ep_alloc(uct_cuda_rc_iface_t *iface, uct_ep_h *ep_p);

ucs_status_t uct_cuda_rc_ep_create(const uct_ep_params_t *params,
                                   uct_ep_h *ep_p);

/* The endpoint must have no operation and no pending request */
void uct_cuda_rc_ep_free(uct_cuda_rc_ep_t *ep);

/* Nothing more is posted, and the next progress calls the error handler */
void uct_cuda_rc_ep_fail(uct_cuda_rc_ep_t *ep, ucs_status_t status);

int uct_cuda_rc_ep_is_connected(uct_ep_h ep,
                                const uct_ep_is_connected_params_t *params);

#endif
