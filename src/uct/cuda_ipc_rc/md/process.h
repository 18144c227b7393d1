/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_PROCESS_H_
#define UCT_CUDA_RC_PROCESS_H_

/* Keys are unpacked without a memory domain, so all domains share mappings,
 * contexts and threads. Those live from the first open to the last close. */

#include <uct/cuda_ipc_rc/abi/ucx.h>
#include <uct/cuda_ipc_rc/base/settings.h>

ucs_status_t uct_cuda_rc_process_get(uct_cuda_rc_ucx_t *ucx,
                                     const uct_cuda_rc_md_config_t *config);

void uct_cuda_rc_process_put(void);

#endif
