/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_AM_EP_H_
#define UCT_CUDA_RC_AM_EP_H_

/* An endpoint's connection, from its creation to its failure */

#include "types.h"

ucs_status_t uct_cuda_rc_am_ep_create(const uct_ep_params_t *params,
                                      uct_ep_h *ep_p);

void uct_cuda_rc_am_ep_destroy(uct_ep_h ep);

int uct_cuda_rc_am_ep_is_connected(uct_ep_h ep,
                                   const uct_ep_is_connected_params_t *params);

/* For an endpoint without a queue, whose timer has expired */
void uct_cuda_rc_am_ep_retry(uct_cuda_rc_am_ep_t *ep);

/* Lists the endpoint for uct_cuda_rc_am_eps_report() */
void uct_cuda_rc_am_ep_lose_peer(uct_cuda_rc_am_ep_t *ep);

/* Fails the listed endpoints, and calls the error handler for each */
unsigned uct_cuda_rc_am_eps_report(uct_cuda_rc_am_iface_t *iface);

#endif
