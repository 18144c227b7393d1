/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_FLUSH_H_
#define UCT_CUDA_RC_FLUSH_H_

#include <uct/api/uct.h>

ucs_status_t uct_cuda_rc_iface_flush(uct_iface_h iface, unsigned flags,
                                     uct_completion_t *comp);

ucs_status_t uct_cuda_rc_iface_fence(uct_iface_h iface, unsigned flags);

ucs_status_t uct_cuda_rc_ep_flush(uct_ep_h ep, unsigned flags,
                                  uct_completion_t *comp);

ucs_status_t uct_cuda_rc_ep_fence(uct_ep_h ep, unsigned flags);

#endif
