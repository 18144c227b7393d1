/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What the emulator chooses for shared memory where a GPU's answer is unknown
 */

#include "sharing.h"

#include <sys/resource.h>
#include <unistd.h>

#define CHUNK_SIZE (2 * MIB)

static const emu_control_t *emulator;

static void set_up(void)
{
    emulator = test_require_emulator();
}

#define EXPECT_COUNT(_kind, _expected) \
    ck_assert_uint_eq(emulator->num_objects(EMU_OBJECT_##_kind), _expected)

static size_t used_memory(void)
{
    size_t total;

    CU_CHECK(cuDeviceTotalMem(&total, 0));
    return total - free_memory();
}

static void expect_no_named_memory(void)
{
    ck_assert_uint_eq(test_count_memory_maps("* /dev/shm/*"), 0);
}

static CUdeviceptr new_chunk(void)
{
    test_allocator_t allocator;
    CUdeviceptr address;

    CU_CHECK(test_allocator_init(&allocator, TEST_ALLOC_VMM, CHUNK_SIZE));
    CU_CHECK(test_alloc(&allocator, CHUNK_SIZE, &address));
    return address;
}

START_TEST(allocator_leaves_nothing)
{
    const size_t size = (5 * MIB) + 1;
    test_allocator_t allocator;
    CUdeviceptr buffer;

    test_use_device(0);
    CU_CHECK(test_allocator_init(&allocator, _i, 0));
    CU_CHECK(test_alloc(&allocator, size, &buffer));
    test_write_pattern(buffer, size, _i);
    test_expect_pattern(buffer, size, _i);
    expect_no_named_memory();
    CU_CHECK(test_free(&allocator, buffer, size));
    ck_assert_uint_eq(used_memory(), 0);

    CU_CHECK(test_allocator_cleanup(&allocator));
    CU_CHECK(cuDevicePrimaryCtxRelease(0));
    for (emu_object_t kind = 0; kind < EMU_OBJECT_LAST; ++kind) {
        ck_assert_uint_eq(emulator->num_objects(kind), 0);
    }
}
END_TEST

static void own_chunk(test_peer_t *importer, void *unused)
{
    test_use_device(0);
    send_fd(importer, export_chunk(new_chunk()));
    test_peer_barrier(importer);
}

START_TEST(chunk_of_a_killed_owner_is_counted)
{
    CUmemGenericAllocationHandle chunk;
    CUdeviceptr range;
    test_peer_t owner;
    int fd;

    test_require_devices(2);
    test_peer_start(&owner, own_chunk, NULL);
    test_use_device(0);
    fd = receive_fd(&owner);
    test_peer_kill(&owner);
    ck_assert_uint_eq(used_memory(), CHUNK_SIZE);

    CU_CHECK(cuMemAddressReserve(&range, CHUNK_SIZE, 0, 0, 0));
    chunk = map_chunk(range, CHUNK_SIZE, fd);
    close(fd);
    EXPECT_COUNT(VMM_HANDLE, 1);
    EXPECT_COUNT(VMM_MAPPING, 1);
    EXPECT_COUNT(RESERVATION, 1);
    CU_CHECK(cuMemRelease(chunk));
    ck_assert_uint_eq(used_memory(), CHUNK_SIZE);

    /* Access is per device */
    CU_CHECK(cuMemSetAccess(range, CHUNK_SIZE, &read_write, 1));
    test_write_pattern(range, MIB, 1);
    test_use_device(1);
    CU_CHECK(cuMemsetD8(range, 0, 1));
    CU_EXPECT(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);

    test_use_device(0);
    CU_CHECK(cuMemUnmap(range, CHUNK_SIZE));
    ck_assert_uint_eq(used_memory(), 0);
}
END_TEST

/* Exports a buffer, then a longer one in its place */
static void own_reused_place(test_peer_t *importer, void *unused)
{
    CUdeviceptr buffer;
    CUmemoryPool pool;

    test_use_device(0);
    pool = new_pool(FD_HANDLE);
    send_fd(importer, export_pool(pool));
    buffer = pool_buffer(pool, MIB);
    send_pointer(importer, buffer);

    test_peer_barrier(importer);
    CU_CHECK(cuMemFreeAsync(buffer, NULL));
    CU_CHECK(cuStreamSynchronize(NULL));
    ck_assert_uint_eq(used_memory(), BLOCK_SIZE);
    send_pointer(importer, pool_buffer(pool, 2 * MIB));
    test_peer_barrier(importer);
}

START_TEST(pool_imports_may_not_overlap)
{
    CUmemPoolPtrExportData first, second;
    CUdeviceptr mapped, refused;
    CUmemoryPool pool;
    test_peer_t owner;
    int fd;

    test_peer_start(&owner, own_reused_place, NULL);
    test_use_device(0);
    fd     = receive_fd(&owner);
    pool   = import_pool(fd);
    first  = receive_pointer(&owner);
    mapped = import_pointer(pool, first);
    import_pool(fd);
    EXPECT_COUNT(POOL, 2);
    EXPECT_COUNT(POOL_IMPORT, 1);
    CU_EXPECT(cuMemPoolImportPointer(&refused, pool, &first),
              CUDA_ERROR_ALREADY_MAPPED);

    test_peer_barrier(&owner);
    second = receive_pointer(&owner);
    CU_EXPECT(cuMemPoolImportPointer(&refused, pool, &second),
              CUDA_ERROR_ALREADY_MAPPED);
    CU_CHECK(cuMemFree(mapped));
    EXPECT_COUNT(POOL_IMPORT, 0);
    mapped = import_pointer(pool, second);

    for (size_t i = 0; i < sizeof(second.reserved); ++i) {
        CUmemPoolPtrExportData corrupt = second;

        corrupt.reserved[i] ^= 0x80;
        if (cuMemPoolImportPointer(&refused, pool, &corrupt) == CUDA_SUCCESS) {
            CU_CHECK(cuMemFree(refused));
        }
    }

    /* An imported pool starts with no access */
    CU_CHECK(cuMemsetD8(mapped, 0, 1));
    CU_EXPECT(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    test_peer_barrier(&owner);
    test_peer_join(&owner);
}
END_TEST

static void own_one_of_each(test_peer_t *importer, void *unused)
{
    CUipcMemHandle handle;

    test_use_device(0);
    CU_CHECK(cuIpcGetMemHandle(&handle, new_buffer(MIB)));
    test_peer_send(importer, &handle, sizeof(handle));
    send_fd(importer, export_chunk(new_chunk()));
    send_fd(importer, export_pool(new_pool(FD_HANDLE)));
    test_peer_barrier(importer);
}

/* Returns the first of the descriptors that fill the table */
static int use_up_descriptors(void)
{
    const struct rlimit limit = {64, 64};
    const int first           = dup(STDERR_FILENO);

    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
    for (int fd = first; fd >= 0;) {
        fd = dup(first);
    }
    return first;
}

START_TEST(calls_fail_while_descriptors_are_out)
{
    int chunk_fd, pool_fd, spare, fd;
    CUmemGenericAllocationHandle chunk;
    CUmemoryPool own_pool, pool;
    CUipcMemHandle handle;
    CUdeviceptr address;
    test_peer_t owner;
    size_t size;

    test_peer_start(&owner, own_one_of_each, NULL);
    test_use_device(0);
    test_peer_recv(&owner, &handle, sizeof(handle));
    chunk_fd = receive_fd(&owner);
    pool_fd  = receive_fd(&owner);
    own_pool = new_pool(FD_HANDLE);
    CU_CHECK(cuMemRetainAllocationHandle(&chunk,
                                         (void *)(uintptr_t)new_chunk()));
    spare = use_up_descriptors();

    CU_EXPECT(cuMemAlloc(&address, 1), CUDA_ERROR_OUT_OF_MEMORY);
    CU_EXPECT(cuMemAllocAsync(&address, 1, NULL), CUDA_ERROR_OUT_OF_MEMORY);
    CU_EXPECT(cuMemGetInfo(&size, &size), CUDA_ERROR_OPERATING_SYSTEM);
    CU_EXPECT(cuIpcOpenMemHandle(&address, handle, 0),
              CUDA_ERROR_OPERATING_SYSTEM);
    CU_EXPECT(cuMemExportToShareableHandle(&fd, chunk, FD_HANDLE, 0),
              CUDA_ERROR_OPERATING_SYSTEM);
    CU_EXPECT(cuMemImportFromShareableHandle(&chunk, (void *)(intptr_t)chunk_fd,
                                             FD_HANDLE),
              CUDA_ERROR_OPERATING_SYSTEM);
    CU_EXPECT(cuMemPoolExportToShareableHandle(&fd, own_pool, FD_HANDLE, 0),
              CUDA_ERROR_OPERATING_SYSTEM);
    CU_EXPECT(cuMemPoolImportFromShareableHandle(
                      &pool, (void *)(intptr_t)pool_fd, FD_HANDLE, 0),
              CUDA_ERROR_OPERATING_SYSTEM);

    close(spare);
    import_pool(pool_fd);

    /* A leak checker needs descriptors at exit */
    close(pool_fd);
    close(chunk_fd);
    test_peer_barrier(&owner);
    test_peer_join(&owner);
}
END_TEST

void add_strict_sharing_tests(Suite *suite)
{
    TCase *tcase = test_add_case(suite, "strict_sharing", set_up, NULL);

    tcase_add_loop_test(tcase, allocator_leaves_nothing, 0, TEST_ALLOC_LAST);
    tcase_add_test(tcase, chunk_of_a_killed_owner_is_counted);
    tcase_add_test(tcase, pool_imports_may_not_overlap);
    tcase_add_test(tcase, calls_fail_while_descriptors_are_out);
}
