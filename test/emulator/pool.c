/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Stock UCX binds these calls when it loads. It makes them only for a pool that
 * can be shared, and the devices report that none can. */

#include "call.h"

CUresult cuMemPoolDestroy(CUmemoryPool pool)
{
    EMU_CALL(cuMemPoolDestroy, EMU_NEEDS_INIT);

    /* Every pool here is a default one, which cannot be destroyed */
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc *descs,
                            size_t count)
{
    EMU_CALL(cuMemPoolSetAccess, EMU_NEEDS_INIT);

    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuMemPoolExportToShareableHandle(void *shareable, CUmemoryPool pool,
                                          CUmemAllocationHandleType type,
                                          unsigned long long flags)
{
    EMU_CALL(cuMemPoolExportToShareableHandle, EMU_NEEDS_INIT);

    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuMemPoolImportFromShareableHandle(CUmemoryPool *pool_p,
                                            void *shareable,
                                            CUmemAllocationHandleType type,
                                            unsigned long long flags)
{
    EMU_CALL(cuMemPoolImportFromShareableHandle, EMU_NEEDS_INIT);

    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuMemPoolExportPointer(CUmemPoolPtrExportData *data,
                                CUdeviceptr address)
{
    EMU_CALL(cuMemPoolExportPointer, EMU_NEEDS_INIT);

    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuMemPoolImportPointer(CUdeviceptr *address_p, CUmemoryPool pool,
                                CUmemPoolPtrExportData *data)
{
    EMU_CALL(cuMemPoolImportPointer, EMU_NEEDS_INIT);

    return CUDA_ERROR_NOT_SUPPORTED;
}
