/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "call.h"

#define ENTRY(_name, _text) \
    { \
        CUDA_ERROR_##_name, "CUDA_ERROR_" #_name, _text \
    }

typedef struct {
    CUresult code;
    const char *name;
    const char *text;
} error_entry_t;

/* Those that the emulator returns, and those that a test is likely to inject */
static const error_entry_t errors[] = {
        {CUDA_SUCCESS, "CUDA_SUCCESS", "success"},
        ENTRY(INVALID_VALUE, "bad argument"),
        ENTRY(OUT_OF_MEMORY, "out of memory"),
        ENTRY(NOT_INITIALIZED, "cuInit has not succeeded in this process"),
        ENTRY(DEINITIALIZED, "the driver has shut down"),
        ENTRY(STUB_LIBRARY, "the driver is a stub"),
        ENTRY(DEVICE_UNAVAILABLE, "the device is taken"),
        ENTRY(NO_DEVICE, "no device is visible"),
        ENTRY(INVALID_DEVICE, "no such device"),
        ENTRY(INVALID_IMAGE, "not a module image"),
        ENTRY(INVALID_CONTEXT, "missing or wrong context"),
        ENTRY(MAP_FAILED, "cannot map"),
        ENTRY(UNMAP_FAILED, "cannot unmap"),
        ENTRY(ALREADY_MAPPED, "mapped already"),
        ENTRY(NO_BINARY_FOR_GPU, "the image has no code for this device"),
        ENTRY(NOT_MAPPED, "not mapped"),
        ENTRY(ECC_UNCORRECTABLE, "device memory is corrupt"),
        ENTRY(PEER_ACCESS_UNSUPPORTED, "these devices cannot reach each other"),
        ENTRY(INVALID_PTX, "bad PTX"),
        ENTRY(NVLINK_UNCORRECTABLE, "an NVLink failed"),
        ENTRY(UNSUPPORTED_PTX_VERSION, "the PTX is too new"),
        ENTRY(OPERATING_SYSTEM, "a system call failed"),
        ENTRY(INVALID_HANDLE, "stale or wrong handle"),
        ENTRY(ILLEGAL_STATE, "the object is in the wrong state"),
        ENTRY(NOT_FOUND, "not found"),
        ENTRY(NOT_READY, "work is still under way"),
        ENTRY(ILLEGAL_ADDRESS, "the device used a bad address"),
        ENTRY(LAUNCH_OUT_OF_RESOURCES, "the launch is too large"),
        ENTRY(LAUNCH_TIMEOUT, "a kernel ran for too long"),
        ENTRY(PEER_ACCESS_ALREADY_ENABLED, "peer access is on already"),
        ENTRY(PEER_ACCESS_NOT_ENABLED, "peer access is off"),
        ENTRY(PRIMARY_CONTEXT_ACTIVE, "the primary context is in use"),
        ENTRY(CONTEXT_IS_DESTROYED, "the context is gone"),
        ENTRY(ASSERT, "an assertion failed in a kernel"),
        ENTRY(TOO_MANY_PEERS, "too many peers"),
        ENTRY(HOST_MEMORY_ALREADY_REGISTERED, "registered already"),
        ENTRY(HOST_MEMORY_NOT_REGISTERED, "not registered"),
        ENTRY(ILLEGAL_INSTRUCTION, "a kernel ran a bad instruction"),
        ENTRY(MISALIGNED_ADDRESS, "the device used a misaligned address"),
        ENTRY(LAUNCH_FAILED, "a kernel failed"),
        ENTRY(NOT_PERMITTED, "not allowed here"),
        ENTRY(NOT_SUPPORTED, "not supported"),
        ENTRY(SYSTEM_DRIVER_MISMATCH, "the driver's parts differ in version"),
        ENTRY(STREAM_CAPTURE_UNSUPPORTED, "not allowed during a capture"),
        ENTRY(STREAM_CAPTURE_INVALIDATED, "an earlier call broke the capture"),
        ENTRY(STREAM_CAPTURE_ISOLATION, "a wait would leave the capture"),
        ENTRY(STREAM_CAPTURE_IMPLICIT, "the legacy stream meets a capture"),
        ENTRY(CAPTURED_EVENT, "the event belongs to a capture"),
        ENTRY(STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture"),
        ENTRY(TIMEOUT, "timed out"),
        ENTRY(UNKNOWN, "unknown error"),
};

static const error_entry_t *find_error(CUresult code)
{
    static const error_entry_t none;

    for (size_t i = 0; i < EMU_ARRAY_SIZE(errors); ++i) {
        if (errors[i].code == code) {
            return &errors[i];
        }
    }
    return &none;
}

CUresult cuGetErrorName(CUresult code, const char **name_p)
{
    EMU_CALL(cuGetErrorName, EMU_NEEDS_NOTHING);

    EMU_REQUIRE_ARG(name_p != NULL);
    *name_p = find_error(code)->name;
    return (*name_p != NULL) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult code, const char **text_p)
{
    EMU_CALL(cuGetErrorString, EMU_NEEDS_NOTHING);

    EMU_REQUIRE_ARG(text_p != NULL);
    *text_p = find_error(code)->text;
    return (*text_p != NULL) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
