/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The library does not link NVIDIA's driver, so that host arrays can move on a
 * machine without it. Its calls come here, and go on to the driver if there is
 * one. A call that is missing from this list fails the link. */

#include <ucs/sys/preprocessor.h>

#include <cuda.h>
#include <dlfcn.h>
#include <stdint.h>

/* clang-format off */
#define UCP_EXT_DRIVER_CALLS(_each) \
    _each(cuCtxGetCurrent) _each(cuCtxGetDevice) _each(cuCtxGetId) \
    _each(cuCtxGetStreamPriorityRange) _each(cuCtxPopCurrent) \
    _each(cuCtxPushCurrent) _each(cuDeviceGetCount) _each(cuDeviceGetUuid_v2) \
    _each(cuDevicePrimaryCtxRetain) _each(cuEventCreate) _each(cuEventDestroy) \
    _each(cuEventQuery) _each(cuEventRecord) _each(cuFuncLoad) \
    _each(cuGetErrorName) _each(cuLaunchKernel) _each(cuMemAddressFree) \
    _each(cuMemAddressReserve) _each(cuMemAlloc) _each(cuMemCreate) \
    _each(cuMemFree) _each(cuMemHostGetDevicePointer) _each(cuMemHostRegister) \
    _each(cuMemHostUnregister) _each(cuMemMap) _each(cuMemRelease) \
    _each(cuMemSetAccess) _each(cuMemUnmap) _each(cuMemcpyAsync) \
    _each(cuModuleGetFunction) _each(cuModuleLoadData) _each(cuModuleUnload) \
    _each(cuPointerGetAttribute) _each(cuPointerGetAttributes) \
    _each(cuStreamAddCallback) _each(cuStreamBatchMemOp) _each(cuStreamCreate) \
    _each(cuStreamCreateWithPriority) _each(cuStreamDestroy) \
    _each(cuStreamGetCtx) _each(cuStreamGetFlags) _each(cuStreamGetId) \
    _each(cuStreamIsCapturing) _each(cuStreamQuery) _each(cuStreamSynchronize) \
    _each(cuStreamWaitEvent) _each(cuThreadExchangeStreamCaptureMode)
/* clang-format on */

/* Each of these calls takes up to 11 integers and pointers. The 64-bit ABIs
 * give each its own register or word of the stack, and the caller owns those.
 */
#define UCP_EXT_DRIVER_WORDS(_type) \
    _type a, _type b, _type c, _type d, _type e, _type f, _type g, _type h, \
            _type i, _type j, _type k

typedef CUresult (*ucp_ext_driver_call_t)(UCP_EXT_DRIVER_WORDS(uint64_t));

/* Where cuda.h renames a call, the symbol has the new name. Without a driver,
 * the answer is that of one which has not started. */
#define UCP_EXT_DRIVER_DEFINE(_name) \
    static ucp_ext_driver_call_t ucp_ext_bound_##_name; \
    __attribute__((visibility("hidden"))) \
    CUresult ucp_ext_forward_##_name(UCP_EXT_DRIVER_WORDS(uint64_t)) __asm__( \
            UCS_PP_MAKE_STRING(_name)); \
    CUresult ucp_ext_forward_##_name(UCP_EXT_DRIVER_WORDS(uint64_t)) \
    { \
        return (ucp_ext_bound_##_name != NULL) ? \
                       ucp_ext_bound_##_name(UCP_EXT_DRIVER_WORDS()) : \
                       CUDA_ERROR_NOT_INITIALIZED; \
    }

#define UCP_EXT_DRIVER_BIND(_name) \
    ucp_ext_bound_##_name = ucp_ext_driver_find(driver, \
                                                UCS_PP_MAKE_STRING(_name));

UCP_EXT_DRIVER_CALLS(UCP_EXT_DRIVER_DEFINE)

/* In the dynamic linker's order, so that a preloaded tool sees the calls */
static void *ucp_ext_driver_find(void *driver, const char *name)
{
    void *function = dlsym(RTLD_DEFAULT, name);

    return (function != NULL) ? function : dlsym(driver, name);
}

static __attribute__((constructor)) void ucp_ext_driver_bind(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);

    if (driver != NULL) {
        UCP_EXT_DRIVER_CALLS(UCP_EXT_DRIVER_BIND)
    }
}
