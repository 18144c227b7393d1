/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "blocking.h"

#include <common/pointer.h>
#include <ucs/sys/math.h>
#include <uct/cuda_ipc_rc/cuda/context.h>

static ucs_status_t uct_cuda_rc_blocking_copy_in(CUcontext context,
                                                 CUdeviceptr dst,
                                                 CUdeviceptr src, size_t length)
{
    ucx_cuda_scope_t scope;
    ucs_status_t status;
    CUstream stream;

    status = ucx_cuda_enter(context, &scope);
    if (status != UCS_OK) {
        return status;
    }

    status = UCX_CUDA_CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    if (status != UCS_OK) {
        goto out_leave;
    }

    status = UCX_CUDA_CALL(cuMemcpyAsync, dst, src, length, stream);
    if (status == UCS_OK) {
        status = UCX_CUDA_CALL(cuStreamSynchronize, stream);
    }

    UCX_CUDA_CLEANUP(cuStreamDestroy, stream);
out_leave:
    ucx_cuda_leave(&scope);
    return status;
}

/* Another GPU's context may have no access to pool and VMM memory */
static ucs_status_t uct_cuda_rc_blocking_get_current(CUdevice device,
                                                     CUcontext *context_p)
{
    unsigned long long id;
    ucs_status_t status;
    CUdevice current;

    status = ucx_cuda_context_current(context_p, &id);
    if ((status != UCS_OK) || (device == CU_DEVICE_INVALID)) {
        return status;
    }

    status = UCX_CUDA_CALL(cuCtxGetDevice, &current);
    return ((status == UCS_OK) && (current != device)) ? UCS_ERR_NO_DEVICE :
                                                         status;
}

ucs_status_t uct_cuda_rc_blocking_copy(CUdeviceptr dst, CUdeviceptr src,
                                       size_t length, CUdeviceptr owned)
{
    ucx_cuda_pointer_t pointer;
    ucs_status_t status;
    CUcontext context;

    status = ucx_cuda_pointer_query_owner(owned, &pointer);
    if (status != UCS_OK) {
        return status;
    }

    if (pointer.kind == UCX_CUDA_MEMORY_HOST) {
        pointer = (ucx_cuda_pointer_t){.device = CU_DEVICE_INVALID};
    }

    context = pointer.context;
    if (context == NULL) {
        status = uct_cuda_rc_blocking_get_current(pointer.device, &context);
    }
    if (status == UCS_OK) {
        return uct_cuda_rc_blocking_copy_in(context, dst, src, length);
    }
    if (status != UCS_ERR_NO_DEVICE) {
        return status;
    }

    pointer.device = ucs_max(pointer.device, 0);
    status         = uct_cuda_rc_primary_retain(pointer.device, &context);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_cuda_rc_blocking_copy_in(context, dst, src, length);
    UCX_CUDA_CLEANUP(cuDevicePrimaryCtxRelease, pointer.device);
    return status;
}
