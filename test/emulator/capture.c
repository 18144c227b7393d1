/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "capture.h"
#include "graph.h"
#include "stream.h"

#include <stdlib.h>


typedef bool (*capture_filter_t)(const emu_capture_t *capture, CUcontext);

static LIST_HEAD(, emu_capture) captures;
static __thread CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static bool forbids_unsafe_call(const emu_capture_t *capture, CUcontext unused)
{
    if (capture->thread == emu_thread_id()) {
        return (thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED) &&
               (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED);
    }
    return (thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL) &&
           (capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
}

static bool is_in_context(const emu_capture_t *capture, CUcontext context)
{
    return capture->stream->handle.context == context;
}

static bool blocks_legacy(const emu_capture_t *capture, CUcontext context)
{
    return is_in_context(capture, context) &&
           !(capture->stream->flags & CU_STREAM_NON_BLOCKING);
}

static CUresult invalidate(capture_filter_t is_offended, CUcontext context,
                           CUresult error)
{
    CUresult result = CUDA_SUCCESS;
    emu_capture_t *capture;

    LIST_FOREACH(capture, &captures, link)
    {
        if (is_offended(capture, context)) {
            capture->is_invalid = true;
            result              = error;
        }
    }
    return result;
}

CUresult emu_capture_check_unsafe_call(void)
{
    return invalidate(forbids_unsafe_call, NULL,
                      CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

CUresult emu_capture_check_enqueue(CUstream stream)
{
    CUcontext context = stream->handle.context;

    if (stream == context->legacy_stream) {
        return invalidate(blocks_legacy, context,
                          CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    }

    EMU_REQUIRE((stream->capture == NULL) || !stream->capture->is_invalid,
                CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    return CUDA_SUCCESS;
}

CUresult emu_capture_refuse(CUstream stream)
{
    if (stream->capture == NULL) {
        return CUDA_SUCCESS;
    }

    stream->capture->is_invalid = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult emu_capture_check_stream_wait(CUstream stream)
{
    EMU_TRY(emu_capture_refuse(stream));
    return emu_capture_check_enqueue(stream);
}

CUresult emu_capture_check_context_wait(CUcontext context)
{
    return invalidate(is_in_context, context,
                      CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void emu_capture_drop(CUstream stream)
{
    if (stream->capture != NULL) {
        LIST_REMOVE(stream->capture, link);
        emu_ops_free(&stream->capture->ops);
        free(stream->capture);
        stream->capture = NULL;
    }
}

static bool is_mode(CUstreamCaptureMode mode)
{
    return (unsigned)mode <= CU_STREAM_CAPTURE_MODE_RELAXED;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode_p)
{
    EMU_CALL(cuThreadExchangeStreamCaptureMode, EMU_NEEDS_INIT);
    const CUstreamCaptureMode previous = thread_mode;

    EMU_REQUIRE_ARG((mode_p != NULL) && is_mode(*mode_p));
    thread_mode = *mode_p;
    *mode_p     = previous;
    return CUDA_SUCCESS;
}

EMU_PATCHABLE(cuStreamBeginCapture)(CUstream stream, CUstreamCaptureMode mode)
{
    EMU_CALL(cuStreamBeginCapture, EMU_NEEDS_INIT);
    emu_capture_t *capture;

    EMU_REQUIRE_ARG(is_mode(mode));
    EMU_TRY(emu_stream_resolve(&stream));
    EMU_TRY(stream->handle.context->error);
    EMU_REQUIRE(stream != stream->handle.context->legacy_stream,
                CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    EMU_REQUIRE(stream->capture == NULL, CUDA_ERROR_ILLEGAL_STATE);

    capture         = emu_new(sizeof(*capture));
    capture->stream = stream;
    capture->mode   = mode;
    capture->thread = emu_thread_id();
    stream->capture = capture;
    STAILQ_INIT(&capture->ops);
    LIST_INSERT_HEAD(&captures, capture, link);
    return CUDA_SUCCESS;
}


EMU_PATCHABLE(cuStreamEndCapture)(CUstream stream, CUgraph *graph_p)
{
    EMU_CALL(cuStreamEndCapture, EMU_NEEDS_INIT);
    CUresult result = CUDA_SUCCESS;
    emu_capture_t *capture;

    EMU_REQUIRE_ARG(graph_p != NULL);
    EMU_TRY(emu_stream_resolve(&stream));
    EMU_REQUIRE(stream->capture != NULL, CUDA_ERROR_ILLEGAL_STATE);
    capture  = stream->capture;
    *graph_p = NULL;

    if ((capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED) &&
        (capture->thread != emu_thread_id())) {
        result = CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    } else if (capture->is_invalid) {
        result = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    } else {
        *graph_p = emu_graph_new(&capture->ops);
    }

    emu_capture_drop(stream);
    return result;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status_p)
{
    EMU_CALL(cuStreamIsCapturing, EMU_NEEDS_INIT);
    const emu_capture_t *capture;
    CUcontext context;

    EMU_REQUIRE_ARG(status_p != NULL);
    EMU_TRY(emu_stream_resolve(&stream));
    context = stream->handle.context;

    /* The one use of the legacy stream that leaves such a capture valid */
    LIST_FOREACH(capture, &captures, link)
    {
        EMU_REQUIRE((stream != context->legacy_stream) ||
                            !blocks_legacy(capture, context),
                    CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    }

    if (stream->capture == NULL) {
        *status_p = CU_STREAM_CAPTURE_STATUS_NONE;
    } else if (stream->capture->is_invalid) {
        *status_p = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    } else {
        *status_p = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    }
    return CUDA_SUCCESS;
}
