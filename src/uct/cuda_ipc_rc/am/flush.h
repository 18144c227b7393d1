/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_AM_FLUSH_H_
#define UCT_CUDA_RC_AM_FLUSH_H_

/* Both flushes are as tcp's. An endpoint's waits until the peer has handled the
 * messages, since UCP drops what arrives after a connection manager's
 * disconnect. An interface's does not, since that peer may be in a barrier. */

#include "types.h"

ucs_status_t uct_cuda_rc_am_ep_flush(uct_ep_h ep, unsigned flags,
                                     uct_completion_t *comp);

ucs_status_t uct_cuda_rc_am_iface_flush(uct_iface_h iface, unsigned flags,
                                        uct_completion_t *comp);

void uct_cuda_rc_am_flushes_cancel(uct_cuda_rc_am_ep_t *ep);

unsigned uct_cuda_rc_am_flushes_progress(uct_cuda_rc_am_iface_t *iface);

/* Whether all of them have to wait. A wake-up then follows any delivery. */
int uct_cuda_rc_am_flushes_await(uct_cuda_rc_am_iface_t *iface);

#endif
