/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_INTERPOSE_H_
#define UCT_CUDA_RC_INTERPOSE_H_

/* A preloaded library intercepts the calls of every UCX that the process loads
 * later */

/* The function `name` that `caller` would have called without us. `witness` is
 * another function of the same library, which such callers use too, and
 * `library` is its name. */
void *uct_cuda_rc_interposed(const char *library, const char *name,
                             const char *witness, void *caller);

#endif
