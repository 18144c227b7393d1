/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_AM_IFACE_H_
#define UCT_CUDA_RC_AM_IFACE_H_

/* Active messages between the processes of one machine, in shared memory and
 * with peer failure handling. UCP takes them where it cannot use sm. */

#include <uct/cuda_ipc_rc/abi/ucx.h>

ucs_status_t uct_cuda_rc_am_md_open(uct_component_h component, const char *name,
                                    const uct_md_config_t *config,
                                    uct_md_h *md_p);

ucs_status_t uct_cuda_rc_am_iface_open(uct_md_h md, uct_worker_h worker,
                                       const uct_iface_params_t *params,
                                       const uct_iface_config_t *config,
                                       uct_iface_h *iface_p);

#endif
