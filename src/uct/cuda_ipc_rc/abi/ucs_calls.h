/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_UCS_CALLS_H_
#define UCT_CUDA_RC_UCS_CALLS_H_

/* Some UCS functions behave the same in every copy of UCX. The module defines
 * them under their UCS names, and forwards them to the first copy that it
 * serves. */

#include "ucx.h"

/* Returns 0 if this copy of UCX lacks one of the functions */
int uct_cuda_rc_ucs_calls_bind(const uct_cuda_rc_ucx_t *ucx);

#endif
