/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_STAGER_H_
#define UCT_CUDA_RC_STAGER_H_

/* UCP stages memory that cannot be shared through buffers of its own, and
 * copies to and from those by an endpoint from a worker to itself. The *stager*
 * is the interface that takes these copies over from cuda_copy, for memory
 * typed as managed. It batches them, and keeps them off the compute engine. */

#include "stager_types.h"

ucs_status_t uct_cuda_rc_stager_open(uct_md_h md, uct_worker_h worker,
                                     const uct_iface_params_t *params,
                                     const uct_iface_config_t *config,
                                     uct_iface_h *iface_p);

#endif
