/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_UCS_CALLS_H_
#define UCT_CUDA_RC_UCS_CALLS_H_

/* Some calls of UCS give the same in every copy. The module defines those under
 * their own names, and forwards them to the first copy that it serves. */

#include "ucx.h"

/* Returns 0 if this copy lacks one of them */
int uct_cuda_rc_ucs_calls_bind(const uct_cuda_rc_ucx_t *ucx);

#endif
