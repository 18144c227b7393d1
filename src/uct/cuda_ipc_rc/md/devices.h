/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_DEVICES_H_
#define UCT_CUDA_RC_DEVICES_H_

/* Which devices the module offers. Where it could do harm or could not work, it
 * offers none, and UCX goes on without it. */

#include <uct/cuda_ipc_rc/abi/ucx.h>

ucs_status_t
uct_cuda_rc_query_devices(uct_md_h md,
                          struct uct_tl_device_resource **devices_p,
                          unsigned *count_p);

ucs_status_t
uct_cuda_rc_stager_query_devices(uct_md_h md,
                                 struct uct_tl_device_resource **devices_p,
                                 unsigned *count_p);

ucs_status_t
uct_cuda_rc_am_query_devices(uct_md_h md,
                             struct uct_tl_device_resource **devices_p,
                             unsigned *count_p);

int uct_cuda_rc_has_rdma_or_gdr_copy(void);

/* If not, its device is offered all the same, but nothing can reach it */
int uct_cuda_rc_stager_is_wanted(uct_md_h md);

#endif
