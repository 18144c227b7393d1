/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_LIFECYCLE_H_
#define UCT_CUDA_RC_LIFECYCLE_H_

/* The tables of operations, and the set-up and clean-up that use all of
 * iface/ */

#include "iface.h"

/* Allocates `size` zeroed bytes, which begin with a uct_cuda_rc_iface_t. Sets
 * no error handler. */
ucs_status_t uct_cuda_rc_iface_create(uct_md_h md, uct_worker_h worker,
                                      const uct_iface_params_t *params,
                                      const uct_iface_config_t *config,
                                      uct_cuda_rc_internal_ops_t internal_ops,
                                      size_t size, uct_iface_h *iface_p);

ucs_status_t uct_cuda_rc_iface_open(uct_md_h md, uct_worker_h worker,
                                    const uct_iface_params_t *params,
                                    const uct_iface_config_t *config,
                                    uct_iface_h *iface_p);

void uct_cuda_rc_ep_destroy(uct_ep_h ep);

#endif
