/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_ENGINE_H_
#define UCT_CUDA_RC_ENGINE_H_

/* Copies between the GPU and pinned host memory that use only the copy engines,
 * and so never wait for the process's time slice on the compute engine */

#include <common/copy_batch.h>

/* The driver makes shorter uploads on the compute engine, unless they are 2D
 * copies of two rows. That is not documented, so only speed depends on it. */
#define UCT_CUDA_RC_PLAIN_UPLOAD_MIN 32768

/* Enqueues at most two commands */
ucs_status_t uct_cuda_rc_engine_upload(CUdeviceptr dst, const char *src,
                                       size_t length, CUstream stream);

/* Enqueues a write of the batch's comp_value to its completion counter */
ucs_status_t
uct_cuda_rc_engine_write_counter(const ucx_cuda_copy_batch_t *batch,
                                 CUstream stream);

/* Enqueues a batch of uploads or of downloads, at most two commands per copy.
 * Empties the batch, whether or not this succeeds. */
ucs_status_t uct_cuda_rc_engine_launch(ucx_cuda_copy_batch_t *batch,
                                       int is_upload, CUstream stream);

#endif
