/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "conformance.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

CUdeviceptr new_buffer(size_t size)
{
    CUdeviceptr buffer;

    CU_CHECK(cuMemAlloc(&buffer, size));
    return buffer;
}

void *new_pinned(size_t size)
{
    void *memory;

    CU_CHECK(cuMemHostAlloc(&memory, size, CU_MEMHOSTALLOC_DEVICEMAP));
    return memset(memory, 0, size);
}

CUstream new_stream(unsigned flags)
{
    CUstream stream;

    CU_CHECK(cuStreamCreate(&stream, flags));
    return stream;
}

CUevent new_event(unsigned flags)
{
    CUevent event;

    CU_CHECK(cuEventCreate(&event, flags));
    return event;
}

CUcontext new_context(CUdevice device)
{
    CUcontext context;

    CU_CHECK(TEST_CTX_CREATE(&context, device));
    return context;
}

CUcontext current_context(void)
{
    CUcontext context;

    CU_CHECK(cuCtxGetCurrent(&context));
    return context;
}

uint64_t buffer_id(CUdeviceptr address)
{
    uint64_t id;

    CU_CHECK(cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID,
                                   address));
    return id;
}

size_t free_memory(void)
{
    size_t free_bytes, total;

    CU_CHECK(cuMemGetInfo(&free_bytes, &total));
    return free_bytes;
}

void run_in_thread(void *(*function)(void *), void *arg)
{
    pthread_t thread;

    ck_assert_int_eq(pthread_create(&thread, NULL, function, arg), 0);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
}

int main(void)
{
    Suite *suite = suite_create("conformance");

    /* The tests of stalls expect the driver's defaults */
    unsetenv("CUDA_MODULE_LOADING");
    unsetenv("CUDA_DEVICE_MAX_CONNECTIONS");

    add_context_tests(suite);
    add_memory_tests(suite);
    add_ipc_tests(suite);
    add_sharing_tests(suite);
    add_strict_sharing_tests(suite);
    add_stream_tests(suite);
    add_capture_tests(suite);
    add_kernel_tests(suite);
    add_stall_tests(suite);
    add_control_tests(suite);
    return test_run_suite(suite);
}
