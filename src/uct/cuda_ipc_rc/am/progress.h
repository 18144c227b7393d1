/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_AM_PROGRESS_H_
#define UCT_CUDA_RC_AM_PROGRESS_H_

#include "types.h"

unsigned uct_cuda_rc_am_progress(uct_iface_h iface);

ucs_status_t uct_cuda_rc_am_event_fd_get(uct_iface_h iface, int *fd_p);

ucs_status_t uct_cuda_rc_am_event_arm(uct_iface_h iface, unsigned events);

#endif
