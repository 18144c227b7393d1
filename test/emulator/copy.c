/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The memcpy calls. Each returns as early as CUDA's manual allows it to. */

#include "region.h"
#include "stream.h"

#include <string.h>

/* An upload from pageable memory up to this size is staged, and returns before
 * it has landed */
#define EMU_STAGING_SIZE (1UL << 20)

typedef enum {
    SIDE_PAGEABLE,
    SIDE_PINNED,
    SIDE_DEVICE
} side_kind_t;

typedef struct {
    CUdeviceptr address;
    CUmemorytype type; /* What the caller says it is */
    size_t pitch;
    side_kind_t kind;
    CUcontext context; /* Whose access counts, if not that of the stream */
} side_t;

typedef struct {
    emu_op_t op;
    side_t dst;
    side_t src;
    size_t width;
    size_t height;
    char staging[];
} copy_op_t;

#define HOST(_pointer) \
    ((side_t){.address = (uintptr_t)(_pointer), .type = CU_MEMORYTYPE_HOST})
#define DEVICE(_address) \
    ((side_t){.address = (_address), .type = CU_MEMORYTYPE_DEVICE})
#define PEER(_address, _context) \
    ((side_t){.address = (_address), \
              .type    = CU_MEMORYTYPE_DEVICE, \
              .context = (_context)})
#define ANY(_address) \
    ((side_t){.address = (_address), .type = CU_MEMORYTYPE_UNIFIED})

static size_t extent(const side_t *side, size_t width, size_t height)
{
    return (side->pitch * (height - 1)) + width;
}

static char *access_side(const copy_op_t *copy, const side_t *side,
                         CUcontext context, unsigned flags)
{
    if (side->kind == SIDE_PAGEABLE) {
        return (char *)(uintptr_t)side->address;
    }
    return emu_access((side->context != NULL) ? side->context : context,
                      side->address, extent(side, copy->width, copy->height),
                      flags | EMU_ACCESS_COPY);
}

static void run_copy(emu_op_t *op, CUcontext context)
{
    const copy_op_t *copy = (copy_op_t *)op;
    char *dst       = access_side(copy, &copy->dst, context, EMU_ACCESS_WRITE);
    const char *src = access_side(copy, &copy->src, context, 0);

    if ((dst == NULL) || (src == NULL) || (context->error != CUDA_SUCCESS)) {
        return;
    }

    emu_access_begin();
    for (size_t row = 0; row < copy->height; ++row) {
        memmove(dst + (row * copy->dst.pitch), src + (row * copy->src.pitch),
                copy->width);
    }
    emu_access_end();
}

static CUresult classify(side_t *side, size_t width, size_t height)
{
    const emu_region_t *region = emu_region_find(side->address);

    if (region == NULL) {
        EMU_REQUIRE_ARG((side->address != 0) &&
                        (side->type != CU_MEMORYTYPE_DEVICE) &&
                        !emu_address_is_device(side->address));
        side->kind = SIDE_PAGEABLE;
        return CUDA_SUCCESS;
    }

    EMU_REQUIRE_ARG(
            emu_region_holds(side->address, extent(side, width, height)));
    side->kind = emu_region_is_host(region) ? SIDE_PINNED : SIDE_DEVICE;
    return CUDA_SUCCESS;
}

static bool has_sync_memops(const side_t *side)
{
    const emu_region_t *region = emu_region_find(side->address);

    return (emu_context_current()->flags & CU_CTX_SYNC_MEMOPS) ||
           ((region != NULL) && region->sync_memops);
}

/* Whether the call returns only once the copy is done */
static bool must_wait(const side_t *dst, const side_t *src, size_t src_size,
                      bool is_async)
{
    if ((dst->kind == SIDE_PAGEABLE) ||
        ((dst->kind == SIDE_PINNED) && (src->kind != SIDE_DEVICE)) ||
        ((src->kind == SIDE_PAGEABLE) && (src_size > EMU_STAGING_SIZE))) {
        return true;
    }

    return !is_async &&
           ((dst->kind == SIDE_PINNED) || (src->kind == SIDE_PINNED) ||
            has_sync_memops(dst) || has_sync_memops(src));
}

static CUresult copy_rows(side_t dst, side_t src, size_t width, size_t height,
                          CUstream stream, bool is_async)
{
    bool waits, is_staged;
    copy_op_t *copy;
    size_t src_size;

    EMU_TRY(emu_stream_admit(&stream));
    if ((width == 0) || (height == 0)) {
        return CUDA_SUCCESS;
    }

    EMU_TRY(classify(&dst, width, height));
    EMU_TRY(classify(&src, width, height));
    src_size  = extent(&src, width, height);
    waits     = must_wait(&dst, &src, src_size, is_async);
    is_staged = !waits && (src.kind == SIDE_PAGEABLE);
    if (is_staged && !is_async) {
        EMU_TRY(emu_queue_wait_stream(stream));
    }

    copy = emu_op_new(sizeof(*copy) + (is_staged ? src_size : 0), run_copy);
    if (is_staged) {
        memcpy(copy->staging, (void *)(uintptr_t)src.address, src_size);
        src.address = (uintptr_t)copy->staging;
    }
    copy->dst    = dst;
    copy->src    = src;
    copy->width  = width;
    copy->height = height;
    emu_num_bytes_copied += width * height;
    emu_queue_push(stream, &copy->op);

    return (waits && (stream->capture == NULL)) ?
                   emu_queue_wait_stream(stream) :
                   CUDA_SUCCESS;
}

static CUresult copy_sync(side_t dst, side_t src, size_t size)
{
    return copy_rows(dst, src, size, 1, CU_STREAM_LEGACY, false);
}

static CUresult copy_async(side_t dst, side_t src, size_t size, CUstream stream)
{
    return copy_rows(dst, src, size, 1, stream, true);
}

CUresult cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t size)
{
    EMU_CALL(cuMemcpy, EMU_NEEDS_CONTEXT);

    return copy_sync(ANY(dst), ANY(src), size);
}

CUresult cuMemcpyHtoD(CUdeviceptr dst, const void *src, size_t size)
{
    EMU_CALL(cuMemcpyHtoD, EMU_NEEDS_CONTEXT);

    return copy_sync(DEVICE(dst), HOST(src), size);
}

CUresult cuMemcpyDtoH(void *dst, CUdeviceptr src, size_t size)
{
    EMU_CALL(cuMemcpyDtoH, EMU_NEEDS_CONTEXT);

    return copy_sync(HOST(dst), DEVICE(src), size);
}

CUresult cuMemcpyDtoD(CUdeviceptr dst, CUdeviceptr src, size_t size)
{
    EMU_CALL(cuMemcpyDtoD, EMU_NEEDS_CONTEXT);

    return copy_sync(DEVICE(dst), DEVICE(src), size);
}

CUresult cuMemcpyPeer(CUdeviceptr dst, CUcontext dst_context, CUdeviceptr src,
                      CUcontext src_context, size_t size)
{
    EMU_CALL(cuMemcpyPeer, EMU_NEEDS_CONTEXT);

    EMU_TRY(emu_context_check(dst_context));
    EMU_TRY(emu_context_check(src_context));
    return copy_sync(PEER(dst, dst_context), PEER(src, src_context), size);
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t size,
                       CUstream stream)
{
    EMU_CALL(cuMemcpyAsync, EMU_NEEDS_CONTEXT);

    return copy_async(ANY(dst), ANY(src), size, stream);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dst, const void *src, size_t size,
                           CUstream stream)
{
    EMU_CALL(cuMemcpyHtoDAsync, EMU_NEEDS_CONTEXT);

    return copy_async(DEVICE(dst), HOST(src), size, stream);
}

CUresult cuMemcpyDtoHAsync(void *dst, CUdeviceptr src, size_t size,
                           CUstream stream)
{
    EMU_CALL(cuMemcpyDtoHAsync, EMU_NEEDS_CONTEXT);

    return copy_async(HOST(dst), DEVICE(src), size, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dst, CUdeviceptr src, size_t size,
                           CUstream stream)
{
    EMU_CALL(cuMemcpyDtoDAsync, EMU_NEEDS_CONTEXT);

    return copy_async(DEVICE(dst), DEVICE(src), size, stream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr dst, CUcontext dst_context,
                           CUdeviceptr src, CUcontext src_context, size_t size,
                           CUstream stream)
{
    EMU_CALL(cuMemcpyPeerAsync, EMU_NEEDS_CONTEXT);

    EMU_TRY(emu_context_check(dst_context));
    EMU_TRY(emu_context_check(src_context));
    return copy_async(PEER(dst, dst_context), PEER(src, src_context), size,
                      stream);
}

#if CUDA_VERSION >= 13000
CUresult cuMemcpyBatchAsync(CUdeviceptr *dsts, CUdeviceptr *srcs, size_t *sizes,
                            size_t count, CUmemcpyAttributes *attrs,
                            size_t *attrsIdxs, size_t numAttrs, CUstream stream)
{
    EMU_CALL(cuMemcpyBatchAsync, EMU_NEEDS_CONTEXT);

    EMU_REQUIRE_ARG((stream != NULL) && (stream != CU_STREAM_LEGACY));
    EMU_REQUIRE_ARG((numAttrs > 0) && (numAttrs <= count) &&
                    (attrsIdxs[0] == 0));
    for (size_t i = 0; i < numAttrs; ++i) {
        EMU_REQUIRE_ARG(attrs[i].srcAccessOrder !=
                        CU_MEMCPY_SRC_ACCESS_ORDER_INVALID);
        EMU_REQUIRE(attrs[i].srcAccessOrder ==
                            CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
                    CUDA_ERROR_NOT_SUPPORTED);
    }

    /* Backwards, since no order is promised */
    for (size_t i = count; i-- > 0;) {
        EMU_TRY(copy_async(ANY(dsts[i]), ANY(srcs[i]), sizes[i], stream));
    }
    return CUDA_SUCCESS;
}
#endif

static CUresult locate_rows(side_t *side, const void *host, size_t x, size_t y,
                            const CUDA_MEMCPY2D *params)
{
    EMU_REQUIRE(side->type != CU_MEMORYTYPE_ARRAY, CUDA_ERROR_NOT_SUPPORTED);
    EMU_REQUIRE_ARG((side->type >= CU_MEMORYTYPE_HOST) &&
                    (side->type <= CU_MEMORYTYPE_UNIFIED));
    EMU_REQUIRE_ARG((params->Height <= 1) ||
                    ((side->pitch >= x + params->WidthInBytes) &&
                     (side->pitch <= INT_MAX)));

    if (side->type == CU_MEMORYTYPE_HOST) {
        side->address = (uintptr_t)host;
    }
    side->address += (y * side->pitch) + x;
    return CUDA_SUCCESS;
}

static CUresult copy_2d(const CUDA_MEMCPY2D *params, CUstream stream,
                        bool is_async)
{
    side_t dst, src;

    EMU_REQUIRE_ARG(params != NULL);
    dst = (side_t){.address = params->dstDevice,
                   .type    = params->dstMemoryType,
                   .pitch   = params->dstPitch};
    src = (side_t){.address = params->srcDevice,
                   .type    = params->srcMemoryType,
                   .pitch   = params->srcPitch};
    EMU_TRY(locate_rows(&dst, params->dstHost, params->dstXInBytes,
                        params->dstY, params));
    EMU_TRY(locate_rows(&src, params->srcHost, params->srcXInBytes,
                        params->srcY, params));
    return copy_rows(dst, src, params->WidthInBytes, params->Height, stream,
                     is_async);
}

CUresult cuMemcpy2D(const CUDA_MEMCPY2D *params)
{
    EMU_CALL(cuMemcpy2D, EMU_NEEDS_CONTEXT);

    return copy_2d(params, CU_STREAM_LEGACY, false);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *params, CUstream stream)
{
    EMU_CALL(cuMemcpy2DAsync, EMU_NEEDS_CONTEXT);

    return copy_2d(params, stream, true);
}
