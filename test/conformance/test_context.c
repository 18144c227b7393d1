/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "conformance.h"

#include <stdlib.h>
#include <unistd.h>

static int is_primary_active(void)
{
    unsigned flags;
    int is_active;

    CU_CHECK(cuDevicePrimaryCtxGetState(0, &flags, &is_active));
    return is_active;
}

static unsigned long long context_id(CUcontext context)
{
    unsigned long long id;

    CU_CHECK(cuCtxGetId(context, &id));
    return id;
}

START_TEST(no_visible_device)
{
    const char *name;
    int count;

    CU_EXPECT(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    CU_EXPECT(cuInit(0), CUDA_ERROR_NO_DEVICE);

    CU_CHECK(cuGetErrorName(CUDA_ERROR_NO_DEVICE, &name));
    ck_assert_str_eq(name, "CUDA_ERROR_NO_DEVICE");
    CU_EXPECT(cuGetErrorString((CUresult)12345, &name),
              CUDA_ERROR_INVALID_VALUE);
    ck_assert_ptr_null(name);
}
END_TEST

static void *expect_no_context(void *unused)
{
    CUdeviceptr buffer;
    CUdevice device;
    CUstream stream;
    CUevent event;

    ck_assert_ptr_null(current_context());
    CU_EXPECT(cuCtxGetDevice(&device), CUDA_ERROR_INVALID_CONTEXT);
    CU_EXPECT(cuMemAlloc(&buffer, 1), CUDA_ERROR_INVALID_CONTEXT);
    CU_EXPECT(cuStreamCreate(&stream, 0), CUDA_ERROR_INVALID_CONTEXT);
    CU_EXPECT(cuEventCreate(&event, 0), CUDA_ERROR_INVALID_CONTEXT);
    CU_EXPECT(cuStreamQuery(CU_STREAM_LEGACY), CUDA_ERROR_INVALID_CONTEXT);
    return NULL;
}

START_TEST(primary_context_lives_while_retained)
{
    unsigned long long first_id;
    CUcontext context, again;
    CUdeviceptr buffer;
    uint64_t id;

    CU_CHECK(cuInit(0));
    ck_assert(!is_primary_active());
    CU_CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CU_CHECK(cuDevicePrimaryCtxRetain(&again, 0));
    ck_assert_ptr_eq(context, again);
    expect_no_context(NULL);

    CU_CHECK(cuCtxSetCurrent(context));
    run_in_thread(expect_no_context, NULL);
    first_id = context_id(context);
    buffer   = new_buffer(MIB);

    CU_CHECK(cuDevicePrimaryCtxRelease(0));
    ck_assert(is_primary_active());
    CU_CHECK(cuDevicePrimaryCtxRelease(0));
    ck_assert(!is_primary_active());
    CU_EXPECT(
            cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, buffer),
            CUDA_ERROR_INVALID_VALUE);

    ck_assert_uint_ne(context_id(test_use_device(0)), first_id);
    CU_CHECK(cuDevicePrimaryCtxReset(0));
    ck_assert(!is_primary_active());
}
END_TEST

START_TEST(contexts_stack_and_own_their_objects)
{
    CUcontext primary = test_use_device(0);
    CUstream stream   = new_stream(0);
    CUcontext created = new_context(0);
    CUevent event     = new_event(0);
    CUcontext found;
    unsigned flags;

    ck_assert_ptr_eq(current_context(), created);
    ck_assert_uint_ne(context_id(created), context_id(primary));
    CU_CHECK(cuStreamGetCtx(stream, &found));
    ck_assert_ptr_eq(found, primary);

    /* An event is recorded in its own context, and awaited in any */
    CU_EXPECT(cuEventRecord(event, stream), CUDA_ERROR_INVALID_HANDLE);
    CU_CHECK(cuEventRecord(event, CU_STREAM_LEGACY));
    CU_CHECK(cuCtxPushCurrent(primary));
    CU_CHECK(cuStreamWaitEvent(stream, event, 0));
    CU_CHECK(cuStreamSynchronize(stream));
    CU_CHECK(cuCtxPopCurrent(&found));
    ck_assert_ptr_eq(found, primary);

    CU_CHECK(cuCtxSetFlags(CU_CTX_SYNC_MEMOPS));
    CU_CHECK(cuCtxGetFlags(&flags));
    ck_assert(flags & CU_CTX_SYNC_MEMOPS);

    CU_CHECK(cuCtxDestroy(created));
    ck_assert_ptr_eq(current_context(), primary);
    CU_CHECK(cuCtxSetCurrent(NULL));
    ck_assert_ptr_null(current_context());
}
END_TEST

START_TEST(kernel_reaches_a_peer_once_enabled)
{
    CUcontext peer_context;
    test_kernels_t kernels;
    CUdeviceptr remote;
    int can_access;

    test_require_devices(2);
    peer_context = test_use_device(1);
    remote       = new_buffer(MIB);
    test_use_device(0);
    CU_CHECK(cuDeviceCanAccessPeer(&can_access, 0, 1));
    if (!can_access) {
        test_skip("needs peer access");
    }

    CU_CHECK(test_kernels_load(&kernels));
    CU_CHECK(cuCtxEnablePeerAccess(peer_context, 0));
    CU_EXPECT(cuCtxEnablePeerAccess(peer_context, 0),
              CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
    CU_CHECK(test_kernels_fill(&kernels, remote, MIB, 1, NULL));
    test_expect_pattern(remote, MIB, 1);

    CU_CHECK(cuCtxDisablePeerAccess(peer_context));
    CU_CHECK(test_kernels_fill(&kernels, remote, MIB, 2, NULL));
    CU_EXPECT(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
}
END_TEST

static void expect_a_live_driver(void)
{
    int count;

    if (cuDeviceGetCount(&count) != CUDA_SUCCESS) {
        _exit(EXIT_FAILURE);
    }
}

static void expect_no_driver(void)
{
    int count;

    if (cuDeviceGetCount(&count) != CUDA_ERROR_DEINITIALIZED) {
        _exit(EXIT_FAILURE);
    }
}

static void add_exit_handlers(test_peer_t *parent, void *unused)
{
    ck_assert_int_eq(atexit(expect_no_driver), 0);
    CU_CHECK(cuInit(0));
    ck_assert_int_eq(atexit(expect_a_live_driver), 0);
}

START_TEST(only_exit_handlers_added_after_init_can_use_the_driver)
{
    test_peer_t child;

    test_peer_start(&child, add_exit_handlers, NULL);
    test_peer_join(&child);
}
END_TEST

void add_context_tests(Suite *suite)
{
    TCase *tcase = test_add_case(suite, "context", NULL, NULL);

    tcase_add_test(tcase, no_visible_device);
    tcase_add_test(tcase, primary_context_lives_while_retained);
    tcase_add_test(tcase, contexts_stack_and_own_their_objects);
    tcase_add_test(tcase, kernel_reaches_a_peer_once_enabled);
    tcase_add_test(tcase,
                   only_exit_handlers_added_after_init_can_use_the_driver);
}
