/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_CUDA_COPY_H_
#define UCT_CUDA_RC_CUDA_COPY_H_

#include <uct/cuda_ipc_rc/abi/ucx.h>

/* From UCX 1.22 on, each lookup of a memory type exports a dmabuf, to learn
 * whether an RDMA device could register the memory. That takes about 100 us,
 * and UCXX has it done for every message. Where there is no such device, this
 * makes "no" the default of UCX_CUDA_COPY_DMABUF. Unlike a variable, a default
 * yields to ucx.conf, and reaches no other machine.
 *
 * Call it before UCP opens cuda_copy. */
void uct_cuda_rc_cuda_copy_spare_dmabufs(const uct_cuda_rc_ucx_t *ucx);

#endif
