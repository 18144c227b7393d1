/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "context.h"
#include "capture.h"
#include "device.h"
#include "pool.h"
#include "queue.h"

#include <stdlib.h>

#define EMU_MAX_CONTEXT_DEPTH 64

static CUcontext all_contexts;
static CUcontext primary_contexts[EMU_MAX_GPUS];

static __thread CUcontext stack[EMU_MAX_CONTEXT_DEPTH];
static __thread unsigned stack_depth;

CUcontext emu_context_current(void)
{
    return (stack_depth > 0) ? stack[stack_depth - 1] : NULL;
}

CUcontext emu_context_first(void)
{
    return all_contexts;
}

CUresult emu_context_check(CUcontext context)
{
    for (CUcontext known = all_contexts; known != NULL; known = known->next) {
        if (known == context) {
            return known->is_active ? CUDA_SUCCESS :
                                      CUDA_ERROR_CONTEXT_IS_DESTROYED;
        }
    }
    return CUDA_ERROR_INVALID_CONTEXT;
}

static uint64_t *find_peer(CUcontext context, CUcontext peer)
{
    for (size_t i = 0; i < context->num_peers; ++i) {
        if (context->peer_ids[i] == peer->id) {
            return &context->peer_ids[i];
        }
    }
    return NULL;
}

bool emu_context_reaches(CUcontext context, CUcontext owner)
{
    return (context == owner) || (find_peer(context, owner) != NULL);
}

void emu_context_fault(CUcontext context, CUresult error)
{
    if (context->error == CUDA_SUCCESS) {
        context->error = error;
    }
    emu_access_drain();
    emu_notify();
}

static CUcontext new_context(CUdevice device)
{
    CUcontext context = emu_new(sizeof(*context));

    context->device = device;
    context->next   = all_contexts;
    all_contexts    = context;
    return context;
}

static void activate(CUcontext context)
{
    context->id        = emu_new_id();
    context->error     = CUDA_SUCCESS;
    context->is_active = true;
    ++emu_num_objects[EMU_OBJECT_CONTEXT];
}

static void deactivate(CUcontext context)
{
    emu_queue_stall(context);
    if (!context->is_active) {
        return;
    }

    /* Newest first, so that functions go before their module */
    while (!LIST_EMPTY(&context->handles)) {
        emu_handle_destroy(LIST_FIRST(&context->handles));
    }
    emu_region_destroy_all(context);
    context->legacy_stream = NULL;
    context->num_peers     = 0;
    context->is_active     = false;
    --emu_num_objects[EMU_OBJECT_CONTEXT];
}

static CUresult push(CUcontext context)
{
    EMU_REQUIRE(stack_depth < EMU_MAX_CONTEXT_DEPTH, CUDA_ERROR_OUT_OF_MEMORY);
    stack[stack_depth++] = context;
    return CUDA_SUCCESS;
}

static CUresult get_primary(CUdevice device, CUcontext *context_p)
{
    EMU_TRY(emu_device_check(device));
    if (primary_contexts[device] == NULL) {
        primary_contexts[device] = new_context(device);
    }
    *context_p = primary_contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context_p, CUdevice device)
{
    EMU_CALL(cuDevicePrimaryCtxRetain, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG(context_p != NULL);
    EMU_TRY(get_primary(device, context_p));
    if (!(*context_p)->is_active) {
        activate(*context_p);
    }
    ++(*context_p)->num_retains;
    ++emu_num_objects[EMU_OBJECT_PRIMARY_RETAIN];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    EMU_CALL(cuDevicePrimaryCtxRelease, EMU_NEEDS_INIT);
    CUcontext context;

    EMU_TRY(get_primary(device, &context));
    EMU_REQUIRE(context->num_retains > 0, CUDA_ERROR_INVALID_CONTEXT);
    --emu_num_objects[EMU_OBJECT_PRIMARY_RETAIN];
    if (--context->num_retains == 0) {
        deactivate(context);
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device)
{
    EMU_CALL(cuDevicePrimaryCtxReset, EMU_NEEDS_INIT);
    CUcontext context;

    EMU_TRY(get_primary(device, &context));
    deactivate(context);
    context->flags = 0;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags_p,
                                    int *is_active_p)
{
    EMU_CALL(cuDevicePrimaryCtxGetState, EMU_NEEDS_INIT);
    CUcontext context;

    EMU_REQUIRE_ARG((flags_p != NULL) && (is_active_p != NULL));
    EMU_TRY(get_primary(device, &context));
    *flags_p     = context->flags;
    *is_active_p = context->is_active;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags)
{
    EMU_CALL(cuDevicePrimaryCtxSetFlags, EMU_NEEDS_INIT);
    CUcontext context;

    EMU_REQUIRE_ARG(!(flags & ~CU_CTX_FLAGS_MASK));
    EMU_TRY(get_primary(device, &context));
    context->flags = flags;
    return CUDA_SUCCESS;
}

#if CUDA_VERSION >= 13000
CUresult cuCtxCreate(CUcontext *context_p, CUctxCreateParams *params,
                     unsigned flags, CUdevice device)
#else
CUresult cuCtxCreate(CUcontext *context_p, unsigned flags, CUdevice device)
#endif
{
    EMU_CALL(cuCtxCreate, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG((context_p != NULL) && !(flags & ~CU_CTX_FLAGS_MASK));
    EMU_TRY(emu_device_check(device));
    *context_p = new_context(device);
    EMU_TRY(push(*context_p));
    (*context_p)->flags = flags;
    activate(*context_p);
    return CUDA_SUCCESS;
}

CUresult cuCtxDestroy(CUcontext context)
{
    EMU_CALL(cuCtxDestroy, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG(context != NULL);
    EMU_TRY(emu_context_check(context));
    EMU_REQUIRE(context != primary_contexts[context->device],
                CUDA_ERROR_INVALID_CONTEXT);
    deactivate(context);
    if (emu_context_current() == context) {
        --stack_depth;
    }
    return CUDA_SUCCESS;
}

/* A primary context may be made current while it is inactive */
static CUresult check_bindable(CUcontext context)
{
    const CUresult result = emu_context_check(context);

    return ((result == CUDA_ERROR_CONTEXT_IS_DESTROYED) &&
            (context == primary_contexts[context->device])) ?
                   CUDA_SUCCESS :
                   result;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    EMU_CALL(cuCtxPushCurrent, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG(context != NULL);
    EMU_TRY(check_bindable(context));
    return push(context);
}

CUresult cuCtxPopCurrent(CUcontext *context_p)
{
    EMU_CALL(cuCtxPopCurrent, EMU_NEEDS_INIT);

    EMU_REQUIRE(stack_depth > 0, CUDA_ERROR_INVALID_CONTEXT);
    if (context_p != NULL) {
        *context_p = emu_context_current();
    }
    --stack_depth;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    EMU_CALL(cuCtxSetCurrent, EMU_NEEDS_INIT);

    if (context != NULL) {
        EMU_TRY(check_bindable(context));
    }
    if (stack_depth > 0) {
        --stack_depth;
    }
    return (context != NULL) ? push(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context_p)
{
    EMU_CALL(cuCtxGetCurrent, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG(context_p != NULL);
    *context_p = emu_context_current();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device_p)
{
    EMU_CALL(cuCtxGetDevice, EMU_NEEDS_CONTEXT);

    EMU_REQUIRE_ARG(device_p != NULL);
    *device_p = emu_context_current()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id_p)
{
    EMU_CALL(cuCtxGetId, EMU_NEEDS_INIT);

    context = (context != NULL) ? context : emu_context_current();
    EMU_REQUIRE_ARG(id_p != NULL);
    EMU_TRY(emu_context_check(context));
    *id_p = context->id;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetFlags(unsigned *flags_p)
{
    EMU_CALL(cuCtxGetFlags, EMU_NEEDS_CONTEXT);

    EMU_REQUIRE_ARG(flags_p != NULL);
    *flags_p = emu_context_current()->flags;
    return CUDA_SUCCESS;
}

EMU_PATCHABLE(cuCtxSetFlags)(unsigned flags)
{
    EMU_CALL(cuCtxSetFlags, EMU_NEEDS_CONTEXT);

    EMU_REQUIRE_ARG(!(flags & ~CU_CTX_FLAGS_MASK));
    if (flags != emu_context_current()->flags) {
        EMU_TRY(emu_capture_check_context_wait(emu_context_current()));
        emu_queue_stall(emu_context_current());
    }
    emu_context_current()->flags = flags;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *least_p, int *greatest_p)
{
    EMU_CALL(cuCtxGetStreamPriorityRange, EMU_NEEDS_CONTEXT);

    if (least_p != NULL) {
        *least_p = EMU_LEAST_PRIORITY;
    }
    if (greatest_p != NULL) {
        *greatest_p = EMU_GREATEST_PRIORITY;
    }
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    EMU_CALL(cuCtxSynchronize, EMU_NEEDS_HEALTH);

    EMU_TRY(emu_capture_check_context_wait(emu_context_current()));
    EMU_TRY(emu_queue_wait_context(emu_context_current()));
    emu_pool_trim_all();
    return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags)
{
    EMU_CALL(cuCtxEnablePeerAccess, EMU_NEEDS_HEALTH);
    CUcontext context = emu_context_current();
    uint64_t *ids;

    EMU_REQUIRE_ARG(flags == 0);
    EMU_TRY(emu_context_check(peer));
    EMU_REQUIRE((peer->device != context->device) &&
                        emu_machine.has_peer_access,
                CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    EMU_REQUIRE(find_peer(context, peer) == NULL,
                CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);

    ids = reallocarray(context->peer_ids, context->num_peers + 1, sizeof(*ids));
    EMU_REQUIRE(ids != NULL, CUDA_ERROR_OUT_OF_MEMORY);
    ids[context->num_peers++] = peer->id;
    context->peer_ids         = ids;
    return CUDA_SUCCESS;
}

CUresult cuCtxDisablePeerAccess(CUcontext peer)
{
    EMU_CALL(cuCtxDisablePeerAccess, EMU_NEEDS_HEALTH);
    CUcontext context = emu_context_current();
    uint64_t *id;

    EMU_TRY(emu_context_check(peer));
    id = find_peer(context, peer);
    EMU_REQUIRE(id != NULL, CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
    *id = context->peer_ids[--context->num_peers];
    return CUDA_SUCCESS;
}
