/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_CAPS_H_
#define UCT_CUDA_RC_CAPS_H_

#include <uct/cuda_ipc_rc/abi/ucx.h>

ucs_status_t uct_cuda_rc_iface_query(uct_iface_h iface, uct_iface_attr_t *attr);

ucs_status_t uct_cuda_rc_iface_estimate_perf(uct_iface_h iface,
                                             uct_perf_attr_t *attr);

/* Fills in the stager's attributes, except for iface_addr_len */
void uct_cuda_rc_stager_caps(uct_iface_attr_t *attr);

ucs_status_t uct_cuda_rc_stager_estimate_perf(uct_iface_h iface,
                                              uct_perf_attr_t *attr);

#endif
