/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "capture.h"
#include "pool.h"
#include "stream.h"

#include <stdlib.h>

#define EMU_EVENT_FLAGS \
    (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS)

struct CUevent_st {
    emu_handle_t handle;
    unsigned refs; /* The handle, and each record that is still queued */
    unsigned flags;
    emu_point_t point;
    emu_point_t *ends; /* Instead of the point, after cuCtxRecordEvent */
    uint64_t num_records;
    uint64_t time_ns;
    bool is_captured;
};

typedef struct {
    emu_op_t op;
    CUevent event;
    uint64_t number;
} record_op_t;

static void release_event(CUevent event)
{
    if (--event->refs == 0) {
        emu_point_release(event->point);
        emu_points_release(event->ends);
        free(event);
    }
}

static void destroy_event(emu_handle_t *handle)
{
    --emu_num_objects[EMU_OBJECT_EVENT];
    release_event((CUevent)handle);
}

CUresult cuEventCreate(CUevent *event_p, unsigned flags)
{
    EMU_CALL(cuEventCreate, EMU_NEEDS_HEALTH);
    CUevent event;

    EMU_REQUIRE_ARG((event_p != NULL) && !(flags & ~EMU_EVENT_FLAGS));
    EMU_REQUIRE_ARG(!(flags & CU_EVENT_INTERPROCESS) ||
                    (flags & CU_EVENT_DISABLE_TIMING));

    event        = emu_new(sizeof(*event));
    event->refs  = 1;
    event->flags = flags;
    emu_handle_add(&event->handle, EMU_HANDLE_EVENT, emu_context_current(),
                   destroy_event);
    ++emu_num_objects[EMU_OBJECT_EVENT];
    *event_p = event;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
    EMU_CALL(cuEventDestroy, EMU_NEEDS_INIT);
    CUcontext context;

    EMU_TRY(emu_handle_check(event, EMU_HANDLE_EVENT));
    context = event->handle.context;
    emu_handle_destroy(&event->handle);
    return context->error;
}

static void run_record(emu_op_t *op, CUcontext context)
{
    const record_op_t *record = (record_op_t *)op;

    if (record->number == record->event->num_records) {
        record->event->time_ns = emu_time_ns();
    }
    release_event(record->event);
}

static void place_event(CUevent event, emu_point_t point, emu_point_t *ends)
{
    emu_point_release(event->point);
    emu_points_release(event->ends);
    event->point = point;
    event->ends  = ends;
}

static CUresult record_event(CUevent event, CUstream stream)
{
    record_op_t *record;

    EMU_TRY(emu_stream_admit(&stream));
    EMU_TRY(emu_handle_check(event, EMU_HANDLE_EVENT));
    EMU_REQUIRE(event->handle.context == stream->handle.context,
                CUDA_ERROR_INVALID_HANDLE);

    ++event->num_records;
    event->time_ns     = emu_time_ns();
    event->is_captured = stream->capture != NULL;
    if (!event->is_captured && !emu_queue_is_idle(stream)) {
        record         = emu_op_new(sizeof(*record), run_record);
        record->event  = event;
        record->number = event->num_records;
        ++event->refs;
        emu_queue_push(stream, &record->op);
    }

    place_event(event, emu_point_at_end(stream), NULL);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    EMU_CALL(cuEventRecord, EMU_NEEDS_INIT);

    return record_event(event, stream);
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags)
{
    EMU_CALL(cuEventRecordWithFlags, EMU_NEEDS_INIT);

    EMU_REQUIRE(flags == CU_EVENT_RECORD_DEFAULT, CUDA_ERROR_NOT_SUPPORTED);
    return record_event(event, stream);
}

#if CUDA_VERSION < 12050
CUresult cuCtxRecordEvent(CUcontext context, CUevent event);
#endif

/* Such an event can only be queried here */
CUresult cuCtxRecordEvent(CUcontext context, CUevent event)
{
    EMU_CALL(cuCtxRecordEvent, EMU_NEEDS_INIT);

    EMU_TRY(emu_context_check(context));
    EMU_TRY(emu_handle_check(event, EMU_HANDLE_EVENT));
    EMU_REQUIRE(event->handle.context == context, CUDA_ERROR_INVALID_HANDLE);
    EMU_TRY(context->error);
    EMU_TRY(emu_capture_check_context_wait(context));

    event->is_captured = false;
    place_event(event, (emu_point_t){NULL}, emu_points_at_ends(context, 0));
    return CUDA_SUCCESS;
}

static CUresult check_observable(CUevent event)
{
    EMU_TRY(emu_handle_check(event, EMU_HANDLE_EVENT));
    EMU_TRY(event->handle.context->error);
    if (event->is_captured) {
        emu_capture_refuse(event->point.stream);
        return CUDA_ERROR_CAPTURED_EVENT;
    }
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    EMU_CALL(cuEventQuery, EMU_NEEDS_INIT | EMU_UNSAFE);

    EMU_TRY(check_observable(event));
    for (const emu_point_t *end = event->ends;
         (end != NULL) && (end->stream != NULL); ++end) {
        EMU_REQUIRE(emu_point_is_passed(*end), emu_queue_not_ready());
    }
    return emu_point_is_passed(event->point) ? CUDA_SUCCESS :
                                               emu_queue_not_ready();
}

CUresult cuEventSynchronize(CUevent event)
{
    EMU_CALL(cuEventSynchronize, EMU_NEEDS_INIT | EMU_UNSAFE);
    emu_point_t point;
    CUresult result;

    EMU_TRY(check_observable(event));
    EMU_REQUIRE(event->ends == NULL, CUDA_ERROR_NOT_SUPPORTED);
    point  = emu_point_copy(event->point);
    result = emu_point_wait(point, event->handle.context);
    emu_point_release(point);
    emu_pool_trim_all();
    return result;
}

static CUresult check_timed(CUevent event)
{
    EMU_TRY(check_observable(event));
    EMU_REQUIRE(!(event->flags & CU_EVENT_DISABLE_TIMING) &&
                        (event->num_records > 0),
                CUDA_ERROR_INVALID_HANDLE);
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds_p, CUevent start, CUevent end)
{
    EMU_CALL(cuEventElapsedTime, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG(milliseconds_p != NULL);
    EMU_TRY(check_timed(start));
    EMU_TRY(check_timed(end));
    EMU_REQUIRE(start->handle.context == end->handle.context,
                CUDA_ERROR_INVALID_HANDLE);
    EMU_REQUIRE(emu_point_is_passed(start->point) &&
                        emu_point_is_passed(end->point),
                CUDA_ERROR_NOT_READY);
    *milliseconds_p = (float)(int64_t)(end->time_ns - start->time_ns) / 1e6F;
    return CUDA_SUCCESS;
}

EMU_PATCHABLE(cuStreamWaitEvent)(CUstream stream, CUevent event, unsigned flags)
{
    EMU_CALL(cuStreamWaitEvent, EMU_NEEDS_INIT);

    EMU_REQUIRE(flags == CU_EVENT_WAIT_DEFAULT, CUDA_ERROR_NOT_SUPPORTED);
    EMU_TRY(emu_stream_admit(&stream));
    EMU_TRY(emu_handle_check(event, EMU_HANDLE_EVENT));

    EMU_REQUIRE(event->ends == NULL, CUDA_ERROR_NOT_SUPPORTED);

    /* A capture cannot spread to a second stream here */
    if (event->is_captured) {
        return (event->point.stream == stream) ? CUDA_SUCCESS :
                                                 CUDA_ERROR_NOT_SUPPORTED;
    }
    if ((event->num_records > 0) &&
        (emu_capture_refuse(stream) != CUDA_SUCCESS)) {
        return CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
    }

    emu_queue_push_wait(stream, event->point);
    return CUDA_SUCCESS;
}
