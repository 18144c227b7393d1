/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Chunks and pools between processes, as far as a GPU is known to agree. A
 * stall behind a gate ends its test at the time limit. */

#include "sharing.h"

#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

/* Large enough to stand out from the driver's own use of memory */
#define CHUNK_SIZE  (256 * MIB)
#define NUM_CHUNKS  2
#define SHARED_SIZE (NUM_CHUNKS * CHUNK_SIZE)

/* Where a length of MIB crosses from the first chunk to the second */
#define ACROSS_SEAM (CHUNK_SIZE - (MIB / 2))

static void expect_memory_back(size_t free_while_held)
{
    const size_t wanted   = free_while_held + (SHARED_SIZE / 4 * 3);
    const double deadline = test_time_seconds() + 5;

    while ((free_memory() < wanted) && (test_time_seconds() < deadline)) {
        test_sleep_ms(10);
    }
    ck_assert_uint_ge(free_memory(), wanted);
}

static void park_a_stream(test_gate_t *gate)
{
    test_gate_init(gate);
    test_gate_park(gate, new_stream(CU_STREAM_NON_BLOCKING));
}

#define EXPECT_ATTRIBUTE(_address, _name, _expected) \
    ck_assert_uint_eq( \
            pointer_attribute(_address, CU_POINTER_ATTRIBUTE_##_name), \
            _expected)

static void check_chunk_attributes(CUdeviceptr range)
{
    const CUdeviceptr inside = range + CHUNK_SIZE + 100;

    EXPECT_ATTRIBUTE(inside, RANGE_START_ADDR, range);
    EXPECT_ATTRIBUTE(inside, RANGE_SIZE, SHARED_SIZE);
    EXPECT_ATTRIBUTE(inside, MAPPING_BASE_ADDR, range + CHUNK_SIZE);
    EXPECT_ATTRIBUTE(inside, MAPPING_SIZE, CHUNK_SIZE);
    EXPECT_ATTRIBUTE(inside, CONTEXT, 0);
    EXPECT_ATTRIBUTE(inside, ALLOWED_HANDLE_TYPES, FD_HANDLE);
    ck_assert_uint_gt(buffer_id(inside), buffer_id(range));
}

static void own_range(test_peer_t *importer, void *unused)
{
    CUcontext context = test_use_device(0);
    test_allocator_t allocator;
    CUdeviceptr range;

    CU_CHECK(test_allocator_init(&allocator, TEST_ALLOC_VMM, CHUNK_SIZE));
    CU_CHECK(test_alloc(&allocator, SHARED_SIZE, &range));
    check_chunk_attributes(range);
    test_write_pattern(range + ACROSS_SEAM, MIB, 1);

    CU_CHECK(cuCtxSetCurrent(NULL));
    for (size_t i = 0; i < NUM_CHUNKS; ++i) {
        send_fd(importer, export_chunk(range + (i * CHUNK_SIZE)));
    }
    CU_CHECK(cuCtxSetCurrent(context));

    test_peer_barrier(importer);
    test_expect_pattern(range + ACROSS_SEAM, MIB, 2);
    CU_CHECK(test_free(&allocator, range, SHARED_SIZE));
    test_peer_barrier(importer);
    test_peer_barrier(importer);
}

/* Finds pattern 1, and leaves pattern 2 */
static void work_across_seam(CUdeviceptr address)
{
    const CUdeviceptr local = new_buffer(MIB);
    test_kernels_t kernels;
    uint8_t last;

    CU_CHECK(cuMemcpyDtoD(local, address, MIB));
    test_expect_pattern(local, MIB, 1);

    CU_CHECK(cuMemsetD8(address, 0x5a, MIB));
    CU_CHECK(cuMemcpyDtoH(&last, address + MIB - 1, 1));
    ck_assert_uint_eq(last, 0x5a);

    CU_CHECK(test_kernels_load(&kernels));
    CU_CHECK(test_kernels_fill(&kernels, address, MIB, 2, NULL));
    CU_CHECK(cuCtxSynchronize());
}

START_TEST(chunks_live_until_the_importer_lets_go)
{
    CUmemGenericAllocationHandle chunks[NUM_CHUNKS];
    size_t free_while_held;
    int fds[NUM_CHUNKS];
    test_peer_t owner;
    CUdeviceptr range;
    test_gate_t gate;

    test_peer_start(&owner, own_range, NULL);
    test_use_device(0);
    park_a_stream(&gate);
    CU_CHECK(cuMemAddressReserve(&range, SHARED_SIZE, 0, 0, 0));
    for (size_t i = 0; i < NUM_CHUNKS; ++i) {
        fds[i]    = receive_fd(&owner);
        chunks[i] = map_chunk(range + (i * CHUNK_SIZE), CHUNK_SIZE, fds[i]);
    }
    CU_CHECK(cuMemSetAccess(range, SHARED_SIZE, &read_write, 1));
    test_gate_cleanup(&gate);

    work_across_seam(range + ACROSS_SEAM);
    test_peer_barrier(&owner);
    test_peer_barrier(&owner);
    test_expect_pattern(range + ACROSS_SEAM, MIB, 2);

    park_a_stream(&gate);
    for (size_t i = 0; i < NUM_CHUNKS; ++i) {
        CU_CHECK(cuMemUnmap(range + (i * CHUNK_SIZE), CHUNK_SIZE));
        CU_CHECK(cuMemRelease(chunks[i]));
    }
    test_gate_cleanup(&gate);

    /* Only the descriptors are left */
    free_while_held = free_memory();
    for (size_t i = 0; i < NUM_CHUNKS; ++i) {
        close(fds[i]);
    }
    expect_memory_back(free_while_held);
    test_peer_barrier(&owner);
    test_peer_join(&owner);
}
END_TEST

static uint64_t block_id(CUdeviceptr address)
{
    return pointer_attribute(address, CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID);
}

static void check_blocks(CUmemAllocationHandleType handle_types)
{
    CUmemoryPool pool = new_pool(handle_types);
    CUdeviceptr buffers[(BLOCK_SIZE / MIB) + 1];
    uint64_t first_id;

    for (size_t i = 0; i < TEST_ARRAY_SIZE(buffers); ++i) {
        buffers[i] = pool_buffer(pool, MIB);
    }
    EXPECT_ATTRIBUTE(buffers[0], MEMPOOL_HANDLE, (uintptr_t)pool);
    EXPECT_ATTRIBUTE(buffers[0], ALLOWED_HANDLE_TYPES, handle_types);
    EXPECT_ATTRIBUTE(buffers[0], CONTEXT, 0);
    ck_assert_uint_eq(block_id(buffers[0]), block_id(buffers[1]));
    ck_assert_uint_ne(block_id(buffers[0]),
                      block_id(buffers[BLOCK_SIZE / MIB]));

    first_id = buffer_id(buffers[0]);
    ck_assert_uint_ne(buffer_id(buffers[1]), first_id);
    CU_CHECK(cuMemFreeAsync(buffers[0], NULL));
    buffers[0] = pool_buffer(pool, MIB);
    ck_assert_uint_ne(buffer_id(buffers[0]), first_id);

    for (size_t i = 0; i < TEST_ARRAY_SIZE(buffers); ++i) {
        CU_CHECK(cuMemFreeAsync(buffers[i], NULL));
    }
    CU_CHECK(cuStreamSynchronize(NULL));
    CU_CHECK(cuMemPoolDestroy(pool));
}

static void check_settings(CUmemoryPool pool)
{
    CUmemLocation location = read_write.location;
    cuuint64_t set         = UINT64_MAX, found;
    CUmemAccess_flags access;
    size_t free_while_held;

    CU_CHECK(cuMemPoolGetAccess(&access, pool, &location));
    ck_assert_int_eq(access, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    CU_CHECK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                                   &set));
    CU_CHECK(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                                   &found));
    ck_assert_uint_eq(found, set);

    CU_CHECK(cuMemFreeAsync(pool_buffer(pool, SHARED_SIZE), NULL));
    CU_CHECK(cuStreamSynchronize(NULL));
    free_while_held = free_memory();
    CU_CHECK(cuMemPoolTrimTo(pool, 0));
    expect_memory_back(free_while_held);
}

START_TEST(pools_carve_blocks_and_keep_them_on_request)
{
    CUmemoryPool default_pool;

    test_use_device(0);
    check_blocks(CU_MEM_HANDLE_TYPE_NONE);
    check_blocks(FD_HANDLE);
    CU_CHECK(cuDeviceGetDefaultMemPool(&default_pool, 0));
    check_settings(default_pool);
}
END_TEST

static void own_pool(test_peer_t *importer, void *unused)
{
    CUmemPoolPtrExportData data;
    CUdeviceptr buffer;
    CUmemoryPool pool;

    test_use_device(0);
    pool   = new_pool(FD_HANDLE);
    buffer = pool_buffer(pool, SHARED_SIZE);
    test_write_pattern(buffer, MIB, 3);
    CU_EXPECT(cuMemPoolExportPointer(&data, buffer), CUDA_ERROR_INVALID_VALUE);
    send_fd(importer, export_pool(pool));
    send_pointer(importer, buffer);

    test_peer_barrier(importer);
    test_expect_pattern(buffer, MIB, 4);
    CU_CHECK(cuMemFreeAsync(buffer, NULL));
    CU_CHECK(cuStreamSynchronize(NULL));
    CU_CHECK(cuMemPoolDestroy(pool));
    test_peer_barrier(importer);
    test_peer_barrier(importer);
}

START_TEST(blocks_live_until_the_importer_destroys_the_pool)
{
    size_t free_while_held;
    CUdeviceptr mapped;
    CUmemoryPool pool;
    test_peer_t owner;
    test_gate_t gate;
    int fd;

    test_peer_start(&owner, own_pool, NULL);
    test_use_device(0);
    fd   = receive_fd(&owner);
    pool = import_pool(fd);

    /* Imports are counted */
    ck_assert_ptr_eq(import_pool(fd), pool);
    CU_CHECK(cuMemPoolDestroy(pool));

    CU_CHECK(cuMemPoolSetAccess(pool, &read_write, 1));
    mapped = import_pointer(pool, receive_pointer(&owner));
    test_expect_pattern(mapped, MIB, 3);
    test_write_pattern(mapped, MIB, 4);

    /* None of them can be undone under an imported pointer */
    ck_assert_ptr_eq(import_pool(fd), pool);
    CU_EXPECT(cuMemPoolDestroy(pool), CUDA_ERROR_INVALID_VALUE);
    close(fd);

    park_a_stream(&gate);
    CU_CHECK(cuMemFree(mapped));
    CU_CHECK(cuMemPoolDestroy(pool));
    test_gate_cleanup(&gate);
    test_peer_barrier(&owner);
    test_peer_barrier(&owner);

    free_while_held = free_memory();
    park_a_stream(&gate);
    CU_CHECK(cuMemPoolDestroy(pool));
    test_gate_cleanup(&gate);
    expect_memory_back(free_while_held);
    test_peer_barrier(&owner);
    test_peer_join(&owner);
}
END_TEST

static void own_trimmed_pool(test_peer_t *importer, void *unused)
{
    CUdeviceptr first, second;
    CUmemoryPool pool;
    uint64_t first_id;

    test_use_device(0);
    pool = new_pool(FD_HANDLE);
    send_fd(importer, export_pool(pool));
    first    = pool_buffer(pool, MIB);
    first_id = block_id(first);
    send_pointer(importer, first);

    test_peer_barrier(importer);
    CU_CHECK(cuMemFreeAsync(first, NULL));
    CU_CHECK(cuStreamSynchronize(NULL));
    second = pool_buffer(pool, 2 * MIB);
    ck_assert_uint_eq(second, first);
    ck_assert_uint_ne(block_id(second), first_id);
    EXPECT_ATTRIBUTE(second, MAPPING_BASE_ADDR, first);
    EXPECT_ATTRIBUTE(second, MAPPING_SIZE, BLOCK_SIZE);
    test_write_pattern(second, 2 * MIB, 3);
    send_pointer(importer, second);
    test_peer_barrier(importer);
}

START_TEST(a_trimmed_block_returns_in_its_place_with_another_id)
{
    CUdeviceptr first;
    CUmemoryPool pool;
    test_peer_t owner;

    test_peer_start(&owner, own_trimmed_pool, NULL);
    test_use_device(0);
    pool = import_pool(receive_fd(&owner));
    CU_CHECK(cuMemPoolSetAccess(pool, &read_write, 1));
    first = import_pointer(pool, receive_pointer(&owner));
    CU_CHECK(cuMemFree(first));

    test_peer_barrier(&owner);
    ck_assert_uint_eq(import_pointer(pool, receive_pointer(&owner)), first);
    test_expect_pattern(first, 2 * MIB, 3);
    test_peer_barrier(&owner);
    test_peer_join(&owner);
}
END_TEST

START_TEST(pool_import_outlives_a_killed_owner)
{
    CUmemPoolPtrExportData data;
    size_t free_while_held;
    CUdeviceptr mapped;
    CUmemoryPool pool;
    test_peer_t owner;
    int fd;

    test_peer_start(&owner, own_pool, NULL);
    test_use_device(0);
    fd   = receive_fd(&owner);
    pool = import_pool(fd);
    close(fd);
    CU_CHECK(cuMemPoolSetAccess(pool, &read_write, 1));
    data = receive_pointer(&owner);
    test_peer_kill(&owner);

    mapped = import_pointer(pool, data);
    test_expect_pattern(mapped, MIB, 3);
    free_while_held = free_memory();
    CU_CHECK(cuMemFree(mapped));
    CU_CHECK(cuMemPoolDestroy(pool));
    expect_memory_back(free_while_held);
}
END_TEST

static bool sees_an_imex_channel(void)
{
    glob_t channels;
    const int result = glob("/dev/nvidia-caps-imex-channels/channel*", 0, NULL,
                            &channels);

    globfree(&channels);
    return result == 0;
}

/* So the transport can tell without a context, and without allocating */
START_TEST(fabric_handles_need_the_attribute_and_an_imex_channel)
{
    const CUmemAllocationProp properties = {
            .type                 = CU_MEM_ALLOCATION_TYPE_PINNED,
            .requestedHandleTypes = CU_MEM_HANDLE_TYPE_FABRIC,
            .location             = read_write.location};
    CUmemGenericAllocationHandle chunk;
    int is_supported, is_active;
    unsigned flags;

    setenv(EMU_ENV_FABRIC, "1", 1);
    CU_CHECK(cuInit(0));
    CU_CHECK(cuDeviceGetAttribute(
            &is_supported, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED,
            0));
    CU_CHECK(cuDevicePrimaryCtxGetState(0, &flags, &is_active));
    ck_assert(!is_active);

    test_use_device(0);
    ck_assert_int_eq(cuMemCreate(&chunk, CHUNK_SIZE, &properties, 0) ==
                             CUDA_SUCCESS,
                     is_supported && sees_an_imex_channel());
}
END_TEST

void add_sharing_tests(Suite *suite)
{
    TCase *tcase = test_add_case(suite, "sharing", NULL, NULL);

    tcase_add_test(tcase, chunks_live_until_the_importer_lets_go);
    tcase_add_test(tcase, pools_carve_blocks_and_keep_them_on_request);
    tcase_add_test(tcase, blocks_live_until_the_importer_destroys_the_pool);
    tcase_add_test(tcase, a_trimmed_block_returns_in_its_place_with_another_id);
    tcase_add_test(tcase, pool_import_outlives_a_killed_owner);
    tcase_add_test(tcase,
                   fabric_handles_need_the_attribute_and_an_imex_channel);
}
