/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_MEMTYPE_H_
#define UCT_CUDA_RC_MEMTYPE_H_

#include <common/pointer.h>
#include <uct/cuda_ipc_rc/abi/ucx.h>

/* True if UCX's cache of memory types has this type, and a device, for all the
 * bytes */
int uct_cuda_rc_memtype_lookup(const uct_cuda_rc_ucx_t *ucx, uint64_t address,
                               size_t length, ucs_memory_type_t type,
                               uct_cuda_rc_memory_info_t *info);

/* For a VMM buffer that spans chunks, cuda_copy puts only the first chunk in
 * UCX's cache of memory types. Every message from the buffer then repeats a 200
 * us type detection. This extends the entry over the whole run of chunks. */
void uct_cuda_rc_memtype_extend(const ucx_cuda_pointer_t *pointer);

#endif
