/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "engine.h"

static ucs_status_t uct_cuda_rc_upload_two_rows(CUdeviceptr dst,
                                                const char *src,
                                                size_t row_length,
                                                CUstream stream)
{
    const CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                                .srcHost       = src,
                                .srcPitch      = row_length,
                                .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                .dstDevice     = dst,
                                .dstPitch      = row_length,
                                .WidthInBytes  = row_length,
                                .Height        = 2};

    return UCX_CUDA_CALL(cuMemcpy2DAsync, &copy, stream);
}

ucs_status_t uct_cuda_rc_engine_upload(CUdeviceptr dst, const char *src,
                                       size_t length, CUstream stream)
{
    ucs_status_t status;

    if ((length == 1) || (length >= UCT_CUDA_RC_PLAIN_UPLOAD_MIN)) {
        return UCX_CUDA_CALL(cuMemcpyHtoDAsync, dst, src, length, stream);
    }

    status = uct_cuda_rc_upload_two_rows(dst, src, length / 2, stream);
    if ((status != UCS_OK) || (length % 2 == 0)) {
        return status;
    }

    /* Copy the odd last byte with the one before it, to have two rows again */
    return uct_cuda_rc_upload_two_rows(dst + length - 2, src + length - 2, 1,
                                       stream);
}

ucs_status_t
uct_cuda_rc_engine_write_counter(const ucx_cuda_copy_batch_t *batch,
                                 CUstream stream)
{
    return UCX_CUDA_CALL(cuStreamWriteValue32, stream, batch->comp_counter,
                         batch->comp_value, CU_STREAM_WRITE_VALUE_DEFAULT);
}

static ucs_status_t
uct_cuda_rc_engine_copy_each(const ucx_cuda_copy_batch_t *batch, int is_upload,
                             CUstream stream)
{
    ucs_status_t status = UCS_OK;

    for (uint32_t i = 0; (i < batch->num_segs) && (status == UCS_OK); ++i) {
        const ucx_cuda_copy_seg_t *seg = &batch->segs[i];

        status = is_upload ? uct_cuda_rc_engine_upload(seg->dst,
                                                       (const char *)seg->src,
                                                       seg->length, stream) :
                             UCX_CUDA_CALL(cuMemcpyDtoHAsync, (void *)seg->dst,
                                           seg->src, seg->length, stream);
    }

    return status;
}

#if CUDA_VERSION >= 12080
/* Weak, because only drivers for CUDA 13 export this function */
CUresult cuMemcpyBatchAsync_v2(CUdeviceptr *dsts, CUdeviceptr *srcs,
                               size_t *sizes, size_t count,
                               CUmemcpyAttributes *attrs, size_t *attrsIdxs,
                               size_t numAttrs, CUstream hStream)
        __attribute__((weak));

/* One batched call takes a third of the time of one call per copy */
static ucs_status_t
uct_cuda_rc_engine_copy_all(const ucx_cuda_copy_batch_t *batch, int is_upload,
                            CUstream stream)
{
    CUmemcpyAttributes attributes = {
            .srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
            .flags          = CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE};
    CUdeviceptr dsts[UCX_CUDA_COPY_MAX_SEGS], srcs[UCX_CUDA_COPY_MAX_SEGS];
    size_t lengths[UCX_CUDA_COPY_MAX_SEGS], first = 0;

    if (cuMemcpyBatchAsync_v2 == NULL) {
        return uct_cuda_rc_engine_copy_each(batch, is_upload, stream);
    }

    for (uint32_t i = 0; i < batch->num_segs; ++i) {
        dsts[i]    = batch->segs[i].dst;
        srcs[i]    = batch->segs[i].src;
        lengths[i] = batch->segs[i].length;
    }

    return UCX_CUDA_CALL(cuMemcpyBatchAsync_v2, dsts, srcs, lengths,
                         batch->num_segs, &attributes, &first, 1, stream);
}
#else
#define uct_cuda_rc_engine_copy_all uct_cuda_rc_engine_copy_each
#endif

ucs_status_t uct_cuda_rc_engine_launch(ucx_cuda_copy_batch_t *batch,
                                       int is_upload, CUstream stream)
{
    const ucs_status_t status =
            (batch->num_segs == 1) ?
                    uct_cuda_rc_engine_copy_each(batch, is_upload, stream) :
                    uct_cuda_rc_engine_copy_all(batch, is_upload, stream);

    batch->num_segs = 0;
    return status;
}
