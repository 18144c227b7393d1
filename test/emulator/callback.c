/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Host functions. One thread runs them all, so one that blocks holds up the
 * rest, as with the driver. */

#include "capture.h"
#include "stream.h"

typedef struct callback_op {
    emu_op_t op;
    STAILQ_ENTRY(callback_op) link;
    CUstreamCallback callback; /* Either this, which also runs after a fault */
    CUhostFn function;         /* or this, which does not */
    CUstream user_stream;
    void *arg;
    CUresult status;
    bool is_done;
} callback_op_t;

static STAILQ_HEAD(, callback_op) due = STAILQ_HEAD_INITIALIZER(due);
static pthread_cond_t has_due = PTHREAD_COND_INITIALIZER;

static void *callback_main(void *unused)
{
    callback_op_t *call;

    emu_in_callback = true;
    pthread_mutex_lock(&emu_lock);
    for (;;) {
        while (STAILQ_EMPTY(&due)) {
            pthread_cond_wait(&has_due, &emu_lock);
        }
        call = STAILQ_FIRST(&due);
        STAILQ_REMOVE_HEAD(&due, link);

        pthread_mutex_unlock(&emu_lock);
        if (call->callback != NULL) {
            call->callback(call->user_stream, call->status, call->arg);
        } else if (call->status == CUDA_SUCCESS) {
            call->function(call->arg);
        }
        pthread_mutex_lock(&emu_lock);

        --emu_num_objects[EMU_OBJECT_CALLBACK];
        call->is_done = true;
        emu_notify();
    }
    return NULL;
}

static void run_callback(emu_op_t *op, CUcontext context)
{
    static bool has_thread;
    callback_op_t *call = (callback_op_t *)op;

    if (!has_thread) {
        has_thread = true;
        emu_thread_start(callback_main, NULL);
    }

    call->status = context->error;
    STAILQ_INSERT_TAIL(&due, call, link);
    pthread_cond_signal(&has_due);
    while (!call->is_done) {
        emu_wait();
    }
}

static CUresult enqueue(CUstream user_stream, CUstreamCallback callback,
                        CUhostFn function, void *arg)
{
    CUstream stream = user_stream;
    callback_op_t *call;

    EMU_TRY(emu_stream_admit(&stream));
    if (callback != NULL) {
        EMU_TRY(emu_capture_refuse(stream));
    }

    call              = emu_op_new(sizeof(*call), run_callback);
    call->callback    = callback;
    call->function    = function;
    call->user_stream = user_stream;
    call->arg         = arg;
    if (stream->capture == NULL) {
        ++emu_num_objects[EMU_OBJECT_CALLBACK];
    }
    emu_queue_push(stream, &call->op);
    return CUDA_SUCCESS;
}

EMU_PATCHABLE(cuStreamAddCallback)
(CUstream stream, CUstreamCallback callback, void *arg, unsigned flags)
{
    EMU_CALL(cuStreamAddCallback, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG((callback != NULL) && (flags == 0));
    return enqueue(stream, callback, NULL, arg);
}

EMU_PATCHABLE(cuLaunchHostFunc)(CUstream stream, CUhostFn function, void *arg)
{
    EMU_CALL(cuLaunchHostFunc, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG(function != NULL);
    return enqueue(stream, NULL, function, arg);
}
