/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_MEMH_H_
#define UCT_CUDA_RC_MEMH_H_

#include <uct/cuda_ipc_rc/abi/ucx.h>

ucs_status_t uct_cuda_rc_mem_reg(uct_md_h md, void *address, size_t length,
                                 const uct_md_mem_reg_params_t *params,
                                 uct_mem_h *memh_p);

/* Whether the parameters include a memory handle. Logs an error if not. */
int uct_cuda_rc_dereg_names_memh(const uct_md_mem_dereg_params_t *params);

ucs_status_t uct_cuda_rc_mem_dereg(uct_md_h md,
                                   const uct_md_mem_dereg_params_t *params);

ucs_status_t uct_cuda_rc_mkey_pack(uct_md_h md, uct_mem_h memh, void *address,
                                   size_t length, const void *params,
                                   void *buffer);

#endif
