/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "captures.h"
#include "context.h"
#include "hook.h"

#include <common/locks.h>
#include <uct/cuda_ipc_rc/abi/patch.h>

#include <search.h>

/* The calls, up to CUDA 13.5, that begin or end a capture on the stream `a` */
/* clang-format off */
#define UCT_CUDA_RC_CAPTURES(_each) \
    _each(cuStreamBeginCapture_v2, (CUstream a, CUstreamCaptureMode b), (a, b)) \
    _each(cuStreamBeginCaptureToGraph, (CUstream a, CUgraph b, const CUgraphNode *c, const CUgraphEdgeData *d, size_t e, CUstreamCaptureMode f), (a, b, c, d, e, f)) \
    _each(cuStreamBeginRecaptureToGraph, (CUstream a, CUstreamCaptureMode b, CUgraph c, void *d, void *e), (a, b, c, d, e)) \
    _each(cuStreamBeginCaptureToCig, (CUstream a, void *b), (a, b)) \
    _each(cuStreamEndCaptureToCig, (CUstream a), (a)) \
    _each(cuStreamEndCapture, (CUstream a, CUgraph *b), (a, b))
/* clang-format on */

static struct {
    pthread_mutex_t lock;
    unsigned count UCX_CUDA_GUARDED_BY(lock);
    /* A tree of the streams on which they began */
    void *origins UCX_CUDA_GUARDED_BY(lock);
} uct_cuda_rc_captures = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The null stream can capture only where it means the thread's own */
static int uct_cuda_rc_is_capturing(CUstream stream)
{
    CUstreamCaptureStatus status;

    return (cuStreamIsCapturing((stream != NULL) ? stream :
                                                   CU_STREAM_PER_THREAD,
                                &status) == CUDA_SUCCESS) &&
           (status != CU_STREAM_CAPTURE_STATUS_NONE);
}

static int uct_cuda_rc_stream_compare(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static int uct_cuda_rc_captures_forget(CUstream stream)
        UCX_CUDA_REQUIRES(uct_cuda_rc_captures.lock)
{
    return tdelete(stream, &uct_cuda_rc_captures.origins,
                   uct_cuda_rc_stream_compare) != NULL;
}

/* Goes by the stream, since a call that fails may end a capture all the same */
static void uct_cuda_rc_captures_count(CUstream stream, int was_capturing)
        UCX_CUDA_REQUIRES(uct_cuda_rc_captures.lock)
{
    const int is_capturing = uct_cuda_rc_is_capturing(stream);

    if (is_capturing > was_capturing) {
        ++uct_cuda_rc_captures.count;
        (void)tsearch(stream, &uct_cuda_rc_captures.origins,
                      uct_cuda_rc_stream_compare);
    } else if ((is_capturing < was_capturing) &&
               (uct_cuda_rc_captures.count > 0)) {
        --uct_cuda_rc_captures.count;
        (void)uct_cuda_rc_captures_forget(stream);
    }
}

#define UCT_CUDA_RC_CAPTURE_HOOK(_name, _parameters, _arguments) \
    static CUresult(*uct_cuda_rc_real_##_name) _parameters; \
    static CUresult uct_cuda_rc_hook_##_name _parameters \
    { \
        int was_capturing; \
        CUresult result; \
\
        pthread_mutex_lock(&uct_cuda_rc_captures.lock); \
        was_capturing = uct_cuda_rc_is_capturing(a); \
        result        = uct_cuda_rc_real_##_name _arguments; \
        uct_cuda_rc_captures_count(a, was_capturing); \
        pthread_mutex_unlock(&uct_cuda_rc_captures.lock); \
        return result; \
    }

#define UCT_CUDA_RC_CAPTURE_HOOKS(...) \
    UCT_CUDA_RC_WITH_TWIN(UCT_CUDA_RC_CAPTURE_HOOK, __VA_ARGS__)

UCT_CUDA_RC_CAPTURES(UCT_CUDA_RC_CAPTURE_HOOKS)

static CUresult (*uct_cuda_rc_real_cuStreamDestroy_v2)(CUstream);
static CUresult (*uct_cuda_rc_real_cuCtxSetFlags)(unsigned);

/* A capture cannot be ended once its first stream is gone */
static CUresult uct_cuda_rc_hook_cuStreamDestroy_v2(CUstream stream)
{
    pthread_mutex_lock(&uct_cuda_rc_captures.lock);
    if (uct_cuda_rc_captures_forget(stream) &&
        (uct_cuda_rc_captures.count > 0)) {
        --uct_cuda_rc_captures.count;
    }
    pthread_mutex_unlock(&uct_cuda_rc_captures.lock);
    return uct_cuda_rc_real_cuStreamDestroy_v2(stream);
}

/* cuda_copy sets this flag whenever it looks memory up. During a capture the
 * driver refuses the change too, but it also invalidates the capture. */
static CUresult uct_cuda_rc_hook_cuCtxSetFlags(unsigned flags)
{
    CUresult result;

    if (flags != CU_CTX_SYNC_MEMOPS) {
        return uct_cuda_rc_real_cuCtxSetFlags(flags);
    }

    if (uct_cuda_rc_captures_block()) {
        result = uct_cuda_rc_real_cuCtxSetFlags(flags);
        uct_cuda_rc_captures_unblock();
        return result;
    }

    result = cuCtxGetFlags(&flags);
    return ((result != CUDA_SUCCESS) || (flags & CU_CTX_SYNC_MEMOPS)) ?
                   result :
                   CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

ucs_status_t uct_cuda_rc_captures_install(const uct_cuda_rc_ucx_t *ucx,
                                          void *driver)
{
    static const uct_cuda_rc_patch_t patches[] = {
            UCT_CUDA_RC_CAPTURES(UCT_CUDA_RC_PATCHES)
                    UCT_CUDA_RC_PATCH(cuStreamDestroy_v2, )
                            UCT_CUDA_RC_PATCH(cuCtxSetFlags, )};

    return uct_cuda_rc_patch_code(ucx, driver, patches,
                                  ucs_static_array_size(patches));
}

int uct_cuda_rc_captures_block(void)
        UCX_CUDA_ACQUIRES_IF(1, uct_cuda_rc_captures.lock)
{
    pthread_mutex_lock(&uct_cuda_rc_captures.lock);
    if (uct_cuda_rc_captures.count == 0) {
        return 1;
    }

    uct_cuda_rc_captures_unblock();
    return 0;
}

void uct_cuda_rc_captures_unblock(void)
        UCX_CUDA_RELEASES(uct_cuda_rc_captures.lock)
{
    pthread_mutex_unlock(&uct_cuda_rc_captures.lock);
}
