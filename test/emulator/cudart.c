/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The part of the CUDA runtime that stock UCX binds, on top of the driver API.
 * The runtime's error codes have the driver's values. */

#include <cuda.h>

/* As in the runtime, the primary context is never released */
CUresult cudaSetDevice(int ordinal);

static __thread CUresult last_error;

static CUresult note(CUresult result)
{
    if (result != CUDA_SUCCESS) {
        last_error = result;
    }
    return result;
}

/* Runs a driver call in the current context, or else in device 0's */
#define IN_CONTEXT(_call) \
    note((ensure_context() == CUDA_SUCCESS) ? (_call) : last_error)

static CUresult ensure_context(void)
{
    CUcontext context;

    if ((cuCtxGetCurrent(&context) == CUDA_SUCCESS) && (context != NULL)) {
        return CUDA_SUCCESS;
    }
    return cudaSetDevice(0);
}

CUresult cudaSetDevice(int ordinal)
{
    CUresult result = cuInit(0);
    CUcontext context;

    if (result == CUDA_SUCCESS) {
        result = cuDevicePrimaryCtxRetain(&context, ordinal);
    }
    return note((result == CUDA_SUCCESS) ? cuCtxSetCurrent(context) : result);
}

CUresult cudaGetDeviceCount(int *count_p)
{
    const CUresult result = cuInit(0);

    *count_p = 0;
    return note((result == CUDA_SUCCESS) ? cuDeviceGetCount(count_p) : result);
}

CUresult cudaGetLastError(void)
{
    const CUresult result = last_error;

    last_error = CUDA_SUCCESS;
    return result;
}

const char *cudaGetErrorString(CUresult error)
{
    const char *text;

    return (cuGetErrorString(error, &text) == CUDA_SUCCESS) ? text :
                                                              "unknown error";
}

CUresult cudaDeviceSynchronize(void)
{
    return IN_CONTEXT(cuCtxSynchronize());
}

CUresult cudaMalloc(CUdeviceptr *address_p, size_t size)
{
    *address_p = 0;
    return IN_CONTEXT((size > 0) ? cuMemAlloc(address_p, size) : CUDA_SUCCESS);
}

CUresult cudaMallocManaged(CUdeviceptr *address_p, size_t size, unsigned flags)
{
    return IN_CONTEXT(cuMemAllocManaged(address_p, size, flags));
}

CUresult cudaFree(CUdeviceptr address)
{
    return IN_CONTEXT(cuMemFree(address));
}

CUresult cudaHostAlloc(void **memory_p, size_t size, unsigned flags)
{
    return IN_CONTEXT(cuMemHostAlloc(memory_p, size, flags));
}

CUresult cudaFreeHost(void *memory)
{
    return IN_CONTEXT(cuMemFreeHost(memory));
}

CUresult cudaHostGetDevicePointer(CUdeviceptr *address_p, void *memory,
                                  unsigned flags)
{
    return IN_CONTEXT(cuMemHostGetDevicePointer(address_p, memory, flags));
}

/* The addresses tell the direction */
CUresult cudaMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t size, int kind)
{
    return IN_CONTEXT(cuMemcpy(dst, src, size));
}

CUresult cudaMemset(CUdeviceptr address, int value, size_t size)
{
    return IN_CONTEXT(cuMemsetD8(address, value, size));
}

/* A program registers its device code when it loads, and that must pass. The
 * code cannot run here, so every use of it fails. These functions ignore their
 * arguments, and do not declare them. */

void **__cudaRegisterFatBinary(void)
{
    static void *registration;

    return &registration;
}

#define IGNORED(_name) \
    void _name(void) \
    { \
    }

#define REFUSED(_name) \
    CUresult _name(void) \
    { \
        return note(CUDA_ERROR_NOT_SUPPORTED); \
    }

IGNORED(__cudaRegisterFatBinaryEnd)
IGNORED(__cudaUnregisterFatBinary)
IGNORED(__cudaRegisterFunction)
IGNORED(__cudaRegisterVar)
REFUSED(__cudaPushCallConfiguration)
REFUSED(__cudaPopCallConfiguration)
REFUSED(__cudaGetKernel)
REFUSED(__cudaLaunchKernel)
REFUSED(cudaGetSymbolSize)
REFUSED(cudaLaunchKernel)
