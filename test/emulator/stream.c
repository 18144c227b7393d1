/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "stream.h"
#include "capture.h"
#include "pool.h"

static bool is_legacy(CUstream stream)
{
    return stream == stream->handle.context->legacy_stream;
}

static bool is_blocking(CUstream stream)
{
    return !(stream->flags & CU_STREAM_NON_BLOCKING);
}

static void destroy_stream(emu_handle_t *handle)
{
    CUstream stream = (CUstream)handle;

    if (!is_legacy(stream) && (stream->owner_thread == 0)) {
        --emu_num_objects[EMU_OBJECT_STREAM];
    }
    emu_capture_drop(stream);
    emu_queue_close(stream);
}

static CUstream new_stream(CUcontext context)
{
    CUstream stream = emu_queue_open(context);

    emu_handle_add(&stream->handle, EMU_HANDLE_STREAM, context, destroy_stream);
    return stream;
}

static CUstream find_thread_stream(CUcontext context)
{
    CUstream stream;

    LIST_FOREACH(stream, &context->streams, in_context)
    {
        if ((stream->owner_thread == emu_thread_id()) && !stream->is_closed) {
            return stream;
        }
    }
    return NULL;
}

static void destroy_thread_streams(void *unused)
{
    pthread_mutex_lock(&emu_lock);
    for (CUcontext context = emu_context_first(); context != NULL;
         context           = context->next) {
        CUstream stream = find_thread_stream(context);

        if (stream != NULL) {
            emu_handle_destroy(&stream->handle);
        }
    }
    pthread_mutex_unlock(&emu_lock);
}

static CUstream get_thread_stream(CUcontext context)
{
    static pthread_key_t exit_key;
    static bool has_exit_key;
    CUstream stream = find_thread_stream(context);

    if (stream != NULL) {
        return stream;
    }

    if (!has_exit_key &&
        (pthread_key_create(&exit_key, destroy_thread_streams) != 0)) {
        emu_fatal("cannot create a thread key");
    }
    has_exit_key = true;
    pthread_setspecific(exit_key, &exit_key);

    stream               = new_stream(context);
    stream->owner_thread = emu_thread_id();
    return stream;
}

CUresult emu_stream_resolve(CUstream *stream_p)
{
    CUcontext context = emu_context_current();

    if ((*stream_p != NULL) && (*stream_p != CU_STREAM_LEGACY) &&
        (*stream_p != CU_STREAM_PER_THREAD)) {
        return emu_handle_check(*stream_p, EMU_HANDLE_STREAM);
    }

    EMU_TRY(emu_context_check(context));
    if (*stream_p == CU_STREAM_PER_THREAD) {
        *stream_p = get_thread_stream(context);
        return CUDA_SUCCESS;
    }

    if (context->legacy_stream == NULL) {
        context->legacy_stream = new_stream(context);
    }
    *stream_p = context->legacy_stream;
    return CUDA_SUCCESS;
}

static void push_wait_for_end(CUstream stream, CUstream other)
{
    emu_queue_push_wait(stream, (emu_point_t){other, other->num_pushed});
}

/* The legacy stream and the blocking streams wait for each other */
static void push_implicit_waits(CUstream stream)
{
    CUcontext context = stream->handle.context;
    CUstream other;

    if (is_legacy(stream)) {
        LIST_FOREACH(other, &context->streams, in_context)
        {
            if (is_blocking(other)) {
                push_wait_for_end(stream, other);
            }
        }
    } else if (is_blocking(stream) && (context->legacy_stream != NULL)) {
        push_wait_for_end(stream, context->legacy_stream);
    }
}

CUresult emu_stream_admit(CUstream *stream_p)
{
    EMU_TRY(emu_stream_resolve(stream_p));
    EMU_TRY((*stream_p)->handle.context->error);
    EMU_TRY(emu_capture_check_enqueue(*stream_p));
    if ((*stream_p)->capture == NULL) {
        emu_queue_wait_for_room(*stream_p);
        push_implicit_waits(*stream_p);
    }
    return CUDA_SUCCESS;
}

static CUresult create_stream(CUstream *stream_p, unsigned flags, int priority)
{
    EMU_REQUIRE_ARG((stream_p != NULL) && !(flags & ~CU_STREAM_NON_BLOCKING));

    priority = (priority < EMU_LEAST_PRIORITY) ? priority : EMU_LEAST_PRIORITY;
    priority = (priority > EMU_GREATEST_PRIORITY) ? priority :
                                                    EMU_GREATEST_PRIORITY;

    *stream_p             = new_stream(emu_context_current());
    (*stream_p)->flags    = flags;
    (*stream_p)->priority = priority;
    ++emu_num_objects[EMU_OBJECT_STREAM];
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream_p, unsigned flags)
{
    EMU_CALL(cuStreamCreate, EMU_NEEDS_HEALTH);

    return create_stream(stream_p, flags, EMU_LEAST_PRIORITY);
}

CUresult cuStreamCreateWithPriority(CUstream *stream_p, unsigned flags,
                                    int priority)
{
    EMU_CALL(cuStreamCreateWithPriority, EMU_NEEDS_HEALTH);

    return create_stream(stream_p, flags, priority);
}

EMU_PATCHABLE(cuStreamDestroy)(CUstream stream)
{
    EMU_CALL(cuStreamDestroy, EMU_NEEDS_INIT);
    CUcontext context;

    EMU_TRY(emu_handle_check(stream, EMU_HANDLE_STREAM));
    context = stream->handle.context;
    emu_handle_destroy(&stream->handle);
    return context->error;
}

static CUresult resolve_for_query(CUstream *stream_p, const void *output)
{
    EMU_REQUIRE_ARG(output != NULL);
    return emu_stream_resolve(stream_p);
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *id_p)
{
    EMU_CALL(cuStreamGetId, EMU_NEEDS_INIT);

    EMU_TRY(resolve_for_query(&stream, id_p));
    *id_p = stream->id;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context_p)
{
    EMU_CALL(cuStreamGetCtx, EMU_NEEDS_INIT);

    EMU_TRY(resolve_for_query(&stream, context_p));
    *context_p = stream->handle.context;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetFlags(CUstream stream, unsigned *flags_p)
{
    EMU_CALL(cuStreamGetFlags, EMU_NEEDS_INIT);

    EMU_TRY(resolve_for_query(&stream, flags_p));
    *flags_p = stream->flags;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetPriority(CUstream stream, int *priority_p)
{
    EMU_CALL(cuStreamGetPriority, EMU_NEEDS_INIT);

    EMU_TRY(resolve_for_query(&stream, priority_p));
    *priority_p = stream->priority;
    return CUDA_SUCCESS;
}

static CUresult resolve_for_wait(CUstream *stream_p)
{
    EMU_TRY(emu_stream_resolve(stream_p));
    EMU_TRY((*stream_p)->handle.context->error);
    return emu_capture_check_stream_wait(*stream_p);
}

static bool is_done(CUstream stream)
{
    CUstream other;

    if (is_legacy(stream)) {
        LIST_FOREACH(other, &stream->handle.context->streams, in_context)
        {
            if (is_blocking(other) && !emu_queue_is_idle(other)) {
                return false;
            }
        }
    }
    return emu_queue_is_idle(stream);
}

CUresult cuStreamQuery(CUstream stream)
{
    EMU_CALL(cuStreamQuery, EMU_NEEDS_INIT | EMU_UNSAFE);

    EMU_TRY(resolve_for_wait(&stream));
    return is_done(stream) ? CUDA_SUCCESS : emu_queue_not_ready();
}

CUresult cuStreamSynchronize(CUstream stream)
{
    EMU_CALL(cuStreamSynchronize, EMU_NEEDS_INIT | EMU_UNSAFE);

    EMU_TRY(resolve_for_wait(&stream));
    EMU_TRY(is_legacy(stream) ?
                    emu_queue_wait_blocking(stream->handle.context) :
                    emu_queue_wait_stream(stream));
    emu_pool_trim_all();
    return CUDA_SUCCESS;
}
