/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "conformance.h"

#include <stdlib.h>
#include <unistd.h>

/* Large enough to stand out from the driver's own use of memory */
#define SHARED_SIZE (512 * MIB)

static CUresult open_handle(CUdeviceptr *address_p, CUipcMemHandle handle)
{
    return cuIpcOpenMemHandle(address_p, handle,
                              CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
}

static CUipcMemHandle share(test_peer_t *importer, CUdeviceptr buffer)
{
    CUipcMemHandle handle;

    CU_CHECK(cuIpcGetMemHandle(&handle, buffer));
    test_peer_send(importer, &handle, sizeof(handle));
    return handle;
}

static CUipcMemHandle receive_handle(test_peer_t *owner)
{
    CUipcMemHandle handle;

    test_peer_recv(owner, &handle, sizeof(handle));
    return handle;
}

static void own_then_free(test_peer_t *importer, void *unused)
{
    CUdeviceptr buffer, mapped;

    test_use_device(0);
    buffer = new_buffer(SHARED_SIZE);
    test_write_pattern(buffer, MIB, 1);
    ck_assert_int_ne(open_handle(&mapped, share(importer, buffer)),
                     CUDA_SUCCESS);

    test_peer_barrier(importer);
    test_expect_pattern(buffer, MIB, 2);
    CU_CHECK(cuMemFree(buffer));
    test_peer_barrier(importer);
    test_peer_barrier(importer);

    /* Most likely at the same address */
    new_buffer(SHARED_SIZE);
    test_peer_barrier(importer);
    test_peer_barrier(importer);
}

START_TEST(mapping_outlives_the_free)
{
    CUdeviceptr mapped, again, start;
    size_t free_while_mapped, size;
    CUipcMemHandle handle;
    test_peer_t owner;

    test_peer_start(&owner, own_then_free, NULL);
    test_use_device(0);
    handle = receive_handle(&owner);
    CU_CHECK(open_handle(&mapped, handle));
    CU_CHECK(cuMemGetAddressRange(&start, &size, mapped + 1));
    ck_assert_uint_eq(start, mapped);
    ck_assert_uint_eq(size, SHARED_SIZE);

    /* Opens are counted */
    CU_CHECK(open_handle(&again, handle));
    ck_assert_uint_eq(again, mapped);
    CU_CHECK(cuIpcCloseMemHandle(again));
    test_expect_pattern(mapped, MIB, 1);
    test_write_pattern(mapped, MIB, 2);

    test_peer_barrier(&owner);
    test_peer_barrier(&owner);
    free_while_mapped = free_memory();
    CU_CHECK(cuIpcCloseMemHandle(mapped));
    ck_assert_uint_ge(free_memory(), free_while_mapped + (SHARED_SIZE / 2));
    test_peer_barrier(&owner);

    /* The driver leaves this undefined; the emulator makes it an error */
    test_peer_barrier(&owner);
    if (test_is_emulator()) {
        CU_EXPECT(open_handle(&mapped, handle), CUDA_ERROR_INVALID_VALUE);
    }
    test_peer_barrier(&owner);
    test_peer_join(&owner);
}
END_TEST

/* Each of the sizes takes the place of the one before, in a block that lives on
 */
static const size_t small_sizes[] = {152927, 2689, 152927, 500000};

static void reuse_a_small_buffer(test_peer_t *importer, void *unused)
{
    CUdeviceptr buffer, first = 0;

    test_use_device(0);
    share(importer, new_buffer(4096));
    for (size_t i = 0; i < TEST_ARRAY_SIZE(small_sizes); ++i) {
        buffer = new_buffer(small_sizes[i]);
        first  = (i == 0) ? buffer : first;
        ck_assert_uint_eq(buffer, first);
        test_write_pattern(buffer, small_sizes[i], i + 1);
        share(importer, buffer);
        test_peer_barrier(importer);
        CU_CHECK(cuMemFree(buffer));
    }
}

START_TEST(small_buffers_share_a_block)
{
    CUdeviceptr first, mapped, keeper, block;
    CUipcMemHandle handle, first_handle;
    test_kernels_t kernels;
    test_peer_t owner;
    uint64_t *pinned;
    size_t size;

    test_peer_start(&owner, reuse_a_small_buffer, NULL);
    test_use_device(0);
    CU_CHECK(test_kernels_load(&kernels));
    pinned = new_pinned(sizeof(*pinned));
    handle = receive_handle(&owner);

    first_handle = receive_handle(&owner);
    CU_CHECK(open_handle(&first, first_handle));
    CU_CHECK(open_handle(&keeper, handle));
    CU_CHECK(cuPointerGetAttribute(
            &block, CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, first));
    CU_CHECK(cuPointerGetAttribute(&size, CU_POINTER_ATTRIBUTE_MAPPING_SIZE,
                                   first));
    ck_assert_uint_eq(size, 2 * MIB);
    ck_assert_uint_lt(keeper - block, size);
    CU_CHECK(cuIpcCloseMemHandle(keeper));
    test_peer_barrier(&owner);

    /* A shorter one does not open, but memcpy reads it by the old mapping */
    CU_EXPECT(open_handle(&mapped, receive_handle(&owner)),
              CUDA_ERROR_ALREADY_MAPPED);
    test_expect_pattern(first, small_sizes[1], 2);
    test_peer_barrier(&owner);

    /* One of the same size is taken for the old one, as is the old handle */
    CU_CHECK(open_handle(&mapped, receive_handle(&owner)));
    ck_assert_uint_eq(mapped, first);
    CU_CHECK(open_handle(&mapped, first_handle));
    ck_assert_uint_eq(mapped, first);
    CU_CHECK(cuIpcCloseMemHandle(first));
    CU_CHECK(cuIpcCloseMemHandle(first));
    test_peer_barrier(&owner);

    /* Only a kernel goes beyond the old length, until that is closed */
    handle = receive_handle(&owner);
    CU_EXPECT(open_handle(&mapped, handle), CUDA_ERROR_ALREADY_MAPPED);
    CU_EXPECT(cuMemcpyDtoH(pinned, first + small_sizes[3] - 1, 1),
              CUDA_ERROR_INVALID_VALUE);
    CU_CHECK(test_kernels_count_mismatches(&kernels, first, small_sizes[3], 4,
                                           (CUdeviceptr)pinned, NULL));
    CU_CHECK(cuCtxSynchronize());
    ck_assert_uint_eq(*pinned, 0);

    CU_CHECK(cuIpcCloseMemHandle(first));
    CU_CHECK(open_handle(&mapped, handle));
    test_expect_pattern(mapped, small_sizes[3], 4);
    test_peer_barrier(&owner);
    test_peer_join(&owner);
}
END_TEST

START_TEST(a_module_variable_cannot_be_shared)
{
    test_kernels_t kernels;
    CUipcMemHandle handle;
    CUdeviceptr variable;
    unsigned is_capable;
    CUcontext context;
    size_t size;

    test_use_device(0);
    CU_CHECK(test_kernels_load(&kernels));
    CU_CHECK(cuModuleGetGlobal(&variable, &size, kernels.module,
                               "test_variable"));
    CU_CHECK(cuPointerGetAttribute(
            &is_capable, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
            variable));
    ck_assert(!is_capable);
    CU_CHECK(cuPointerGetAttribute(&context, CU_POINTER_ATTRIBUTE_CONTEXT,
                                   variable));
    ck_assert_ptr_eq(context, current_context());
    CU_EXPECT(cuIpcGetMemHandle(&handle, variable), CUDA_ERROR_INVALID_VALUE);
}
END_TEST

START_TEST(a_buffer_has_a_dmabuf)
{
    int has_dmabufs, fd;

    test_use_device(0);
    CU_CHECK(cuDeviceGetAttribute(&has_dmabufs,
                                  CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, 0));
    if (!has_dmabufs) {
        test_skip("this driver has no dmabufs");
    }

    CU_CHECK(cuMemGetHandleForAddressRange(&fd, new_buffer(2 * MIB), 2 * MIB,
                                           CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD,
                                           0));
    ck_assert_int_eq(close(fd), 0);
}
END_TEST

static void own_until_killed(test_peer_t *importer, void *visible_devices)
{
    CUdeviceptr buffer;
    char never_sent;

    setenv("CUDA_VISIBLE_DEVICES", visible_devices, 1);
    test_use_device(0);
    buffer = new_buffer(SHARED_SIZE);
    test_write_pattern(buffer, MIB, 3);
    share(importer, buffer);
    test_peer_recv(importer, &never_sent, sizeof(never_sent));
}

START_TEST(killed_owner_leaves_nothing)
{
    CUipcMemHandle handle;
    CUdeviceptr mapped;
    test_peer_t owner;
    size_t at_start;

    test_require_emulator();
    test_peer_start(&owner, own_until_killed, "0");
    test_use_device(0);
    CU_CHECK(cuDeviceTotalMem(&at_start, 0));
    handle = receive_handle(&owner);
    ck_assert_uint_eq(free_memory(), at_start - SHARED_SIZE);
    CU_CHECK(open_handle(&mapped, handle));

    test_peer_kill(&owner);
    test_expect_pattern(mapped, MIB, 3);
    ck_assert_uint_eq(free_memory(), at_start - SHARED_SIZE);
    CU_CHECK(cuIpcCloseMemHandle(mapped));
    ck_assert_uint_eq(free_memory(), at_start);
    CU_EXPECT(open_handle(&mapped, handle), CUDA_ERROR_INVALID_VALUE);
}
END_TEST

START_TEST(other_gpu_needs_peer_access)
{
    const bool has_peer_access = _i;
    CUipcMemHandle handle;
    test_kernels_t kernels;
    CUdeviceptr mapped;
    test_peer_t owner;

    test_require_emulator();
    test_require_devices(2);
    setenv(EMU_ENV_PEER_ACCESS, has_peer_access ? "1" : "0", 1);
    test_peer_start(&owner, own_until_killed, "1");
    test_use_device(0);
    handle = receive_handle(&owner);

    if (has_peer_access) {
        CU_CHECK(open_handle(&mapped, handle));
        CU_CHECK(test_kernels_load(&kernels));
        CU_CHECK(test_kernels_fill(&kernels, mapped, MIB, 4, NULL));
        test_expect_pattern(mapped, MIB, 4);
    } else {
        CU_EXPECT(open_handle(&mapped, handle),
                  CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    }

    test_use_device(1);
    CU_CHECK(open_handle(&mapped, handle));
    test_expect_pattern(mapped, MIB, has_peer_access ? 4 : 3);
    test_peer_kill(&owner);
}
END_TEST

void add_ipc_tests(Suite *suite)
{
    TCase *tcase = test_add_case(suite, "ipc", NULL, NULL);

    tcase_add_test(tcase, mapping_outlives_the_free);
    tcase_add_test(tcase, small_buffers_share_a_block);
    tcase_add_test(tcase, a_module_variable_cannot_be_shared);
    tcase_add_test(tcase, a_buffer_has_a_dmabuf);
    tcase_add_test(tcase, killed_owner_leaves_nothing);
    tcase_add_loop_test(tcase, other_gpu_needs_peer_access, 0, 2);
}
