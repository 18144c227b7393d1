/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_CAPS_H_
#define UCT_CUDA_RC_CAPS_H_

#include <uct/cuda_ipc_rc/abi/ucx.h>

/* What an operation costs, for UCP's choice of a protocol */
typedef struct {
    double overhead;
    double latency;
    double bandwidth;
    int is_per_process; /* Whether each process has that bandwidth to itself */
} uct_cuda_rc_cost_t;

void uct_cuda_rc_cost_report(const uct_cuda_rc_cost_t *cost,
                             uct_perf_attr_t *attr);

ucs_status_t uct_cuda_rc_iface_query(uct_iface_h iface, uct_iface_attr_t *attr);

ucs_status_t uct_cuda_rc_iface_estimate_perf(uct_iface_h iface,
                                             uct_perf_attr_t *attr);

/* Fills in the stager's attributes, except for iface_addr_len */
void uct_cuda_rc_stager_caps(uct_iface_attr_t *attr);

ucs_status_t uct_cuda_rc_stager_estimate_perf(uct_iface_h iface,
                                              uct_perf_attr_t *attr);

#endif
