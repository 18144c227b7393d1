/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_MD_TYPES_H_
#define UCT_CUDA_RC_MD_TYPES_H_

#include <uct/cuda_ipc_rc/abi/ucx.h>
#include <uct/cuda_ipc_rc/base/settings.h>

typedef struct {
    struct uct_md super;
    uct_cuda_rc_md_config_t config;
} uct_cuda_rc_md_t;

#endif
