/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_STREAM_H_
#define UCT_CUDA_RC_STREAM_H_

#include "ring.h"

ucs_status_t uct_cuda_rc_stream_create(uct_cuda_rc_context_t *context,
                                       const uct_cuda_rc_iface_config_t *config,
                                       uct_cuda_rc_stream_t **stream_p);

/* A CUDA stream of top priority, in the current context */
ucs_status_t uct_cuda_rc_stream_create_handle(CUstream *handle_p);

/* The stream must have no outstanding operation, and no callback */
void uct_cuda_rc_stream_destroy(uct_cuda_rc_stream_t *stream);

/* Always accepts the operation. If it cannot be launched, the stream fails. */
void uct_cuda_rc_stream_post(uct_cuda_rc_stream_t *stream,
                             const uct_cuda_rc_op_t *op,
                             const uct_cuda_rc_copy_t *copies,
                             size_t num_copies);

/* Adds a copy to the newest operation, which must be listed and still in the
 * batch, and whose import and local allocation the copy must share. Returns
 * false if the batch is full. */
int uct_cuda_rc_stream_append(uct_cuda_rc_stream_t *stream, CUdeviceptr dst,
                              CUdeviceptr src, size_t length);

/* Launches the operations that are posted but not launched */
void uct_cuda_rc_stream_launch(uct_cuda_rc_stream_t *stream);

/* Launches, and ends the burst: the poster has no more to add */
static inline void uct_cuda_rc_stream_flush(uct_cuda_rc_stream_t *stream)
{
    uct_cuda_rc_burst_end(&stream->burst);
    uct_cuda_rc_stream_launch(stream);
}

/* For a flush with a completion, which only progress can complete. UCP's
 * rendezvous flushes after every put, so while the GPU is busy, only the first
 * flush launches, and later ones leave that to the next progress call. */
void uct_cuda_rc_stream_flush_soon(uct_cuda_rc_stream_t *stream);

/* Checks events and probes. Returns whether an operation is ready to pop. */
int uct_cuda_rc_stream_observe(uct_cuda_rc_stream_t *stream, uint64_t now);

/* Launches a batch that has stopped growing, and looks for a fault if the
 * completion counter is overdue. Returns whether operations remain
 * unlaunched. */
int uct_cuda_rc_stream_poll(uct_cuda_rc_stream_t *stream);

/* Removes the oldest operation if it has completed or failed on the GPU */
int uct_cuda_rc_stream_pop(uct_cuda_rc_stream_t *stream, uct_cuda_rc_op_t *op,
                           ucs_status_t *status_p);

/* Blocks until the GPU is done with the operations numbered below `end` */
void uct_cuda_rc_stream_wait(uct_cuda_rc_stream_t *stream, uint32_t end);

#endif
