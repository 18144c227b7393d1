/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda_call.h"

#include <stdio.h>

atomic_uint_fast64_t ucx_cuda_num_calls;

static _Thread_local char ucx_cuda_failure[128];

const char *ucx_cuda_error_name(CUresult result)
{
    const char *name;

    return (cuGetErrorName(result, &name) == CUDA_SUCCESS) ?
                   name :
                   "unknown CUDA error";
}

const char *ucx_cuda_last_failure(void)
{
    return ucx_cuda_failure;
}

void ucx_cuda_report(CUresult result, const char *call, ucs_log_level_t level,
                     const char *file, unsigned line, const char *function)
{
    snprintf(ucx_cuda_failure, sizeof(ucx_cuda_failure), "%s failed: %s (%d)",
             call, ucx_cuda_error_name(result), result);
    if (ucs_log_is_enabled(level)) {
        ucs_log_dispatch(file, line, function, level,
                         &ucs_global_opts.log_component, "%s",
                         ucx_cuda_failure);
    }
}

ucs_status_t ucx_cuda_relax(ucx_cuda_scope_t *scope)
{
    scope->capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    return UCX_CUDA_CALL(cuThreadExchangeStreamCaptureMode,
                         &scope->capture_mode);
}

void ucx_cuda_unrelax(ucx_cuda_scope_t *scope)
{
    UCX_CUDA_CLEANUP(cuThreadExchangeStreamCaptureMode, &scope->capture_mode);
}

ucs_status_t ucx_cuda_enter(CUcontext context, ucx_cuda_scope_t *scope)
{
    ucs_status_t status;

    status = UCX_CUDA_CALL(cuCtxPushCurrent, context);
    if (status != UCS_OK) {
        return status;
    }

    status = ucx_cuda_relax(scope);
    if (status != UCS_OK) {
        UCX_CUDA_CLEANUP(cuCtxPopCurrent, &context);
    }

    return status;
}

void ucx_cuda_leave(ucx_cuda_scope_t *scope)
{
    CUcontext context;

    ucx_cuda_unrelax(scope);
    UCX_CUDA_CLEANUP(cuCtxPopCurrent, &context);
}

int ucx_cuda_context_is_alive(CUcontext context, unsigned long long id)
{
    unsigned long long current_id;

    return (UCX_CUDA_COUNTED(cuCtxGetId(context, &current_id)) ==
            CUDA_SUCCESS) &&
           (current_id == id);
}

ucs_status_t ucx_cuda_enter_if_alive(CUcontext context, unsigned long long id,
                                     ucx_cuda_scope_t *scope)
{
    if (!ucx_cuda_context_is_alive(context, id)) {
        ucs_diag("CUDA context %llu is gone", id);
        return UCS_ERR_NO_DEVICE;
    }

    return ucx_cuda_enter(context, scope);
}
