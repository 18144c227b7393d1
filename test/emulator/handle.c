/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "handle.h"
#include "context.h"

#include <search.h>

static void *live_handles;

static int compare_addresses(const void *left, const void *right)
{
    return ((uintptr_t)left > (uintptr_t)right) -
           ((uintptr_t)left < (uintptr_t)right);
}

void emu_handle_add(emu_handle_t *handle, emu_handle_kind_t kind,
                    CUcontext context, void (*destroy)(emu_handle_t *))
{
    handle->kind    = kind;
    handle->context = context;
    handle->destroy = destroy;
    if (tsearch(handle, &live_handles, compare_addresses) == NULL) {
        emu_fatal("cannot grow the table of handles");
    }
    if (context != NULL) {
        LIST_INSERT_HEAD(&context->handles, handle, in_context);
    }
}

void emu_handle_destroy(emu_handle_t *handle)
{
    tdelete(handle, &live_handles, compare_addresses);
    if (handle->context != NULL) {
        LIST_REMOVE(handle, in_context);
    }
    if (handle->destroy != NULL) {
        handle->destroy(handle);
    }
}

CUresult emu_handle_check(const void *object, emu_handle_kind_t kind)
{
    const emu_handle_t *handle = object;

    return ((tfind(handle, &live_handles, compare_addresses) != NULL) &&
            (handle->kind == kind)) ?
                   CUDA_SUCCESS :
                   CUDA_ERROR_INVALID_HANDLE;
}
