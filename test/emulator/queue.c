/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "queue.h"
#include "capture.h"
#include "device.h"

#include <sched.h>
#include <stdlib.h>

/* An enqueue blocks behind this many operations */
#define EMU_QUEUE_DEPTH 1024

typedef struct {
    emu_op_t op;
    emu_point_t point;
} wait_op_t;

static unsigned num_stalls;
static uint64_t num_ops;
static LIST_HEAD(, emu_parking) parked[EMU_MAX_GPUS];

static void release_stream(CUstream stream)
{
    if (--stream->refs == 0) {
        LIST_REMOVE(stream, in_context);
        pthread_cond_destroy(&stream->has_work);
        free(stream);
    }
}

CUstream emu_queue_open(CUcontext context)
{
    CUstream stream = emu_new(sizeof(*stream));

    stream->refs = 1;
    stream->id   = emu_new_id();
    STAILQ_INIT(&stream->ops);
    pthread_cond_init(&stream->has_work, NULL);
    LIST_INSERT_HEAD(&context->streams, stream, in_context);
    return stream;
}

void emu_queue_close(CUstream stream)
{
    stream->is_closed = true;
    pthread_cond_signal(&stream->has_work);
    release_stream(stream);
}

/* A connection works in order, so only earlier waits can be in the way */
static bool has_connection(CUdevice device, const emu_op_t *op)
{
    const emu_parking_t *parking;
    unsigned taken = 0;

    LIST_FOREACH(parking, &parked[device], link)
    {
        taken += parking->op->number < op->number;
    }
    return taken < emu_machine.max_connections;
}

static void run_first_op(CUstream stream)
{
    CUcontext context = stream->handle.context;
    emu_op_t *op      = STAILQ_FIRST(&stream->ops);

    while (!has_connection(context->device, op) &&
           (context->error == CUDA_SUCCESS)) {
        emu_wait();
    }

    /* Still queued, or a forked child's leak checker could not find it */
    op->run(op, context);
    STAILQ_REMOVE_HEAD(&stream->ops, link);
    free(op);
    ++stream->num_done;
    emu_notify();
}

static void *stream_main(void *arg)
{
    CUstream stream = arg;

    pthread_mutex_lock(&emu_lock);
    while (!stream->is_closed || !emu_queue_is_idle(stream)) {
        if (emu_queue_is_idle(stream)) {
            pthread_cond_wait(&stream->has_work, &emu_lock);
        } else {
            run_first_op(stream);
        }
    }
    release_stream(stream);
    pthread_mutex_unlock(&emu_lock);
    return NULL;
}

void *emu_op_new(size_t size, void (*run)(emu_op_t *, CUcontext))
{
    emu_op_t *op = emu_new(size);

    op->run = run;
    return op;
}

void emu_queue_push(CUstream stream, emu_op_t *op)
{
    if (stream->capture != NULL) {
        STAILQ_INSERT_TAIL(&stream->capture->ops, op, link);
        return;
    }

    op->number = ++num_ops;
    STAILQ_INSERT_TAIL(&stream->ops, op, link);
    ++stream->num_pushed;
    if (!stream->has_thread) {
        stream->has_thread = true;
        ++stream->refs;
        emu_thread_start(stream_main, stream);
    }
    pthread_cond_signal(&stream->has_work);
}

void emu_ops_free(emu_ops_t *ops)
{
    emu_op_t *op;

    while ((op = STAILQ_FIRST(ops)) != NULL) {
        STAILQ_REMOVE_HEAD(ops, link);
        free(op);
    }
}

static void run_wait(emu_op_t *op, CUcontext context)
{
    const wait_op_t *wait = (wait_op_t *)op;

    emu_point_wait(wait->point, context);
    emu_point_release(wait->point);
}

void emu_queue_push_wait(CUstream stream, emu_point_t point)
{
    wait_op_t *wait;

    if (!emu_point_is_passed(point) && (point.stream != stream)) {
        wait        = emu_op_new(sizeof(*wait), run_wait);
        wait->point = emu_point_copy(point);
        emu_queue_push(stream, &wait->op);
    }
}

void emu_queue_wait_for_room(CUstream stream)
{
    while ((num_stalls > 0) ||
           (stream->num_pushed - stream->num_done >= EMU_QUEUE_DEPTH)) {
        emu_wait();
    }
}

CUresult emu_queue_wait_stream(CUstream stream)
{
    const emu_point_t end = emu_point_at_end(stream);
    const CUresult result = emu_point_wait(end, stream->handle.context);

    emu_point_release(end);
    return result;
}

emu_point_t *emu_points_at_ends(CUcontext context, unsigned excluded_flags)
{
    size_t count = 0;
    emu_point_t *ends;
    CUstream stream;

    LIST_FOREACH(stream, &context->streams, in_context)
    {
        ++count;
    }

    ends  = emu_new((count + 1) * sizeof(*ends));
    count = 0;
    LIST_FOREACH(stream, &context->streams, in_context)
    {
        if (!(stream->flags & excluded_flags)) {
            ends[count++] = emu_point_at_end(stream);
        }
    }
    return ends;
}

void emu_points_release(emu_point_t *points)
{
    for (emu_point_t *point = points;
         (point != NULL) && (point->stream != NULL); ++point) {
        emu_point_release(*point);
    }
    free(points);
}

/* The list may change while we wait, and later work is not ours to await */
static CUresult wait_streams(CUcontext context, unsigned excluded_flags)
{
    emu_point_t *ends = emu_points_at_ends(context, excluded_flags);

    for (const emu_point_t *end = ends; end->stream != NULL; ++end) {
        emu_point_wait(*end, context);
    }
    emu_points_release(ends);
    return context->error;
}

CUresult emu_queue_wait_context(CUcontext context)
{
    return wait_streams(context, 0);
}

CUresult emu_queue_wait_blocking(CUcontext context)
{
    return wait_streams(context, CU_STREAM_NON_BLOCKING);
}

static bool is_context_idle(CUcontext context)
{
    CUstream stream;

    LIST_FOREACH(stream, &context->streams, in_context)
    {
        if (!emu_queue_is_idle(stream)) {
            return false;
        }
    }
    return true;
}

void emu_queue_stall(CUcontext context)
{
    ++num_stalls;
    while (!is_context_idle(context)) {
        emu_wait();
    }
    --num_stalls;
    emu_notify();
}

void emu_queue_park(CUdevice device, emu_parking_t *parking)
{
    LIST_INSERT_HEAD(&parked[device], parking, link);
}

void emu_queue_unpark(emu_parking_t *parking)
{
    LIST_REMOVE(parking, link);
    emu_notify();
}

emu_point_t emu_point_at_end(CUstream stream)
{
    return emu_point_copy((emu_point_t){stream, stream->num_pushed});
}

emu_point_t emu_point_copy(emu_point_t point)
{
    if (point.stream != NULL) {
        ++point.stream->refs;
    }
    return point;
}

void emu_point_release(emu_point_t point)
{
    if (point.stream != NULL) {
        release_stream(point.stream);
    }
}

bool emu_point_is_passed(emu_point_t point)
{
    return (point.stream == NULL) || (point.stream->num_done >= point.num_ops);
}

CUresult emu_point_wait(emu_point_t point, CUcontext context)
{
    while (!emu_point_is_passed(point) && (context->error == CUDA_SUCCESS)) {
        emu_wait();
    }
    return context->error;
}

CUresult emu_queue_not_ready(void)
{
    pthread_mutex_unlock(&emu_lock);
    sched_yield();
    pthread_mutex_lock(&emu_lock);
    return CUDA_ERROR_NOT_READY;
}
