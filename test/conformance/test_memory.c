/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "conformance.h"

#include <tools/perf/gpu/test_alloc.h>

#include <errno.h>
#include <stdlib.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef struct {
    unsigned type, is_managed, is_ipc_capable;
    int ordinal;
    CUcontext context;
    CUdeviceptr start;
    size_t size;
    CUmemoryPool pool;
    uint64_t handle_types;
} attributes_t;

static attributes_t attributes_of(CUdeviceptr address)
{
    CUpointer_attribute names[] = {
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CU_POINTER_ATTRIBUTE_IS_MANAGED,
            CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            CU_POINTER_ATTRIBUTE_CONTEXT,
            CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CU_POINTER_ATTRIBUTE_RANGE_SIZE,
            CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
            CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES};
    attributes_t found = {0};
    void *data[] = {&found.type,    &found.is_managed, &found.is_ipc_capable,
                    &found.ordinal, &found.context,    &found.start,
                    &found.size,    &found.pool,       &found.handle_types};

    CU_CHECK(cuPointerGetAttributes(TEST_ARRAY_SIZE(names), names, data,
                                    address));
    return found;
}

/* The kernel reads it for us, and reports a fault in place of a signal */
static bool cpu_can_read(CUdeviceptr address)
{
    bool can_read;
    int ends[2];

    ck_assert_int_eq(pipe(ends), 0);
    can_read = syscall(SYS_write, ends[1], address, 1) == 1;
    ck_assert(can_read || (errno == EFAULT));
    close(ends[0]);
    close(ends[1]);
    return can_read;
}

static void check_plain_memory(CUcontext context)
{
    const CUdeviceptr buffer = new_buffer(4 * MIB);
    const uint64_t id        = buffer_id(buffer);
    attributes_t found       = attributes_of(buffer + 100);
    CUdeviceptr start;
    size_t size;

    ck_assert(!cpu_can_read(buffer));
    ck_assert_uint_eq(found.type, CU_MEMORYTYPE_DEVICE);
    ck_assert(found.is_ipc_capable && !found.is_managed);
    ck_assert_int_eq(found.ordinal, 0);
    ck_assert_ptr_eq(found.context, context);
    ck_assert_ptr_null(found.pool);
    ck_assert_uint_eq(found.start, buffer);
    ck_assert_uint_eq(found.size, 4 * MIB);
    CU_CHECK(cuMemGetAddressRange(&start, &size, buffer + (4 * MIB) - 1));
    ck_assert_uint_eq(start, buffer);
    ck_assert_uint_eq(size, 4 * MIB);

    CU_CHECK(cuMemFree(buffer));
    ck_assert_uint_eq(attributes_of(buffer).type, 0);
    CU_EXPECT(cuMemFree(buffer), CUDA_ERROR_INVALID_VALUE);

    /* The driver reuses the address too, but does not promise it */
    start = new_buffer(4 * MIB);
    ck_assert(!test_is_emulator() || (start == buffer));
    ck_assert_uint_ne(buffer_id(start), id);

    CU_EXPECT(cuMemAlloc(&start, 0), CUDA_ERROR_INVALID_VALUE);
    CU_EXPECT(cuMemAlloc(&start, 1UL << 44), CUDA_ERROR_OUT_OF_MEMORY);
}

static void check_managed_memory(void)
{
    CUdeviceptr buffer;
    attributes_t found;

    CU_CHECK(cuMemAllocManaged(&buffer, MIB, CU_MEM_ATTACH_GLOBAL));
    found = attributes_of(buffer);
    ck_assert(found.is_managed && !found.is_ipc_capable);
    test_write_pattern(buffer, MIB, 3);
    ck_assert_uint_eq(((uint8_t *)(uintptr_t)buffer)[77],
                      test_pattern_byte(3, 77));
    CU_CHECK(cuMemFree(buffer));
}

static void check_pool_memory(void)
{
    CUipcMemHandle handle;
    CUdeviceptr buffer;
    attributes_t found;
    CUmemoryPool pool;

    CU_CHECK(cuDeviceGetDefaultMemPool(&pool, 0));
    CU_CHECK(cuMemAllocAsync(&buffer, MIB, NULL));
    test_write_pattern(buffer, MIB, 4);
    test_expect_pattern(buffer, MIB, 4);

    found = attributes_of(buffer);
    ck_assert_uint_eq(found.type, CU_MEMORYTYPE_DEVICE);
    ck_assert_ptr_eq(found.pool, pool);
    ck_assert_ptr_null(found.context);
    ck_assert(!found.is_ipc_capable && (found.handle_types == 0));
    ck_assert_int_ne(cuIpcGetMemHandle(&handle, buffer), CUDA_SUCCESS);
    CU_CHECK(cuMemFreeAsync(buffer, NULL));
}

static void check_host_memory(void)
{
    const size_t page = sysconf(_SC_PAGESIZE);
    char *pageable    = aligned_alloc(page, 2 * page);
    void *pinned      = new_pinned(MIB);
    CUdeviceptr address;
    unsigned type;

    ck_assert_uint_eq(attributes_of((uintptr_t)pinned).type,
                      CU_MEMORYTYPE_HOST);
    CU_CHECK(cuMemFreeHost(pinned));

    ck_assert(cpu_can_read((uintptr_t)pageable));
    ck_assert_uint_eq(attributes_of((uintptr_t)pageable).type, 0);
    CU_EXPECT(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                    (uintptr_t)pageable),
              CUDA_ERROR_INVALID_VALUE);

    CU_CHECK(cuMemHostRegister(pageable, 2 * page,
                               CU_MEMHOSTREGISTER_DEVICEMAP));
    CU_EXPECT(cuMemHostRegister(pageable + page, page, 0),
              CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    CU_CHECK(cuMemHostGetDevicePointer(&address, pageable, 0));
    CU_CHECK(cuStreamWriteValue32(NULL, address, 0x01010101, 0));
    CU_CHECK(cuCtxSynchronize());
    ck_assert_int_eq(pageable[3], 1);

    CU_CHECK(cuMemHostUnregister(pageable));
    CU_EXPECT(cuMemHostUnregister(pageable),
              CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    free(pageable);
}

START_TEST(each_kind_of_memory_has_its_attributes)
{
    check_plain_memory(test_use_device(0));
    check_managed_memory();
    check_pool_memory();
    check_host_memory();
}
END_TEST

START_TEST(virtual_range_spans_its_chunks)
{
    const CUmemAllocationProp properties = {
            .type                 = CU_MEM_ALLOCATION_TYPE_PINNED,
            .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
            .location.type        = CU_MEM_LOCATION_TYPE_DEVICE};
    const CUmemAccessDesc access = {properties.location,
                                    CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle chunks[3], retained;
    CUdeviceptr range;
    size_t size;
    int fd;

    test_use_device(0);
    CU_CHECK(cuMemGetAllocationGranularity(&size, &properties,
                                           CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    CU_CHECK(cuMemAddressReserve(&range, 3 * size, 0, 0, 0));
    CU_CHECK(cuMemCreate(&chunks[0], size, &properties, 0));
    CU_CHECK(cuMemCreate(&chunks[1], size, &properties, 0));

    /* The third chunk is the first one again */
    CU_CHECK(cuMemExportToShareableHandle(&fd, chunks[0],
                                          properties.requestedHandleTypes, 0));
    CU_CHECK(cuMemImportFromShareableHandle(&chunks[2], (void *)(intptr_t)fd,
                                            properties.requestedHandleTypes));
    close(fd);
    for (size_t i = 0; i < TEST_ARRAY_SIZE(chunks); ++i) {
        CU_CHECK(cuMemMap(range + (i * size), size, 0, chunks[i], 0));
    }
    CU_CHECK(cuMemSetAccess(range, 3 * size, &access, 1));

    CU_CHECK(cuMemRetainAllocationHandle(&retained, (void *)(range + size)));
    ck_assert_uint_eq(retained, chunks[1]);
    CU_CHECK(cuMemRelease(retained));
    for (size_t i = 0; i < TEST_ARRAY_SIZE(chunks); ++i) {
        CU_CHECK(cuMemRelease(chunks[i]));
    }

    test_write_pattern(range, 2 * size, 5);
    test_expect_pattern(range, 2 * size, 5);
    test_expect_pattern(range + (2 * size), size, 5);
    ck_assert(!attributes_of(range).is_ipc_capable);
    ck_assert_uint_eq(attributes_of(range).handle_types,
                      properties.requestedHandleTypes);

    CU_CHECK(cuMemUnmap(range, 3 * size));
    CU_CHECK(cuMemAddressFree(range, 3 * size));
}
END_TEST

static void check_memsets(CUdeviceptr buffer, CUstream stream)
{
    const uint8_t expected[] = {1, 1, 2, 3, 4, 5, 6, 7};
    uint8_t found[sizeof(expected)];

    CU_CHECK(cuMemsetD8(buffer, 1, sizeof(expected)));
    CU_CHECK(cuMemsetD16Async(buffer + 2, 0x0302, 1, stream));
    CU_CHECK(cuMemsetD32Async(buffer + 4, 0x07060504, 1, stream));
    CU_CHECK(cuMemcpyDtoH(found, buffer, sizeof(found)));
    ck_assert_mem_eq(found, expected, sizeof(expected));
}

static void check_2d_copy(CUdeviceptr buffer, CUstream stream)
{
    char *rows                 = new_pinned(16);
    const CUDA_MEMCPY2D params = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                                  .srcHost       = rows,
                                  .srcPitch      = 3,
                                  .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                  .dstDevice     = buffer,
                                  .dstXInBytes   = 1,
                                  .dstPitch      = 4,
                                  .WidthInBytes  = 2,
                                  .Height        = 2};
    char found[8];

    snprintf(rows, 16, "abcdef");
    CU_CHECK(cuMemsetD8Async(buffer, '.', sizeof(found), stream));
    CU_CHECK(cuMemcpy2DAsync(&params, stream));
    CU_CHECK(cuMemcpyDtoH(found, buffer, sizeof(found)));
    ck_assert_mem_eq(found, ".ab..de.", sizeof(found));
}

START_TEST(a_batch_of_copies_runs_in_stream_order)
{
#if CUDA_VERSION >= 13000
    CUmemcpyAttributes attributes = {
            .srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    size_t sizes[] = {2, 3}, first = 0;
    CUdeviceptr dsts[2], srcs[2];
    CUstream stream;
    char *found;

    test_use_device(0);
    stream  = new_stream(CU_STREAM_NON_BLOCKING);
    found   = new_pinned(8);
    srcs[0] = new_buffer(8);
    srcs[1] = srcs[0] + 4;
    dsts[0] = (uintptr_t)found;
    dsts[1] = dsts[0] + 3;
    snprintf(found, 8, ".......");
    CU_CHECK(cuMemsetD8Async(srcs[0], 'a', 4, stream));
    CU_CHECK(cuMemsetD8Async(srcs[1], 'b', 4, stream));
    CU_CHECK(cuMemcpyBatchAsync(dsts, srcs, sizes, 2, &attributes, &first, 1,
                                stream));
    CU_CHECK(cuStreamSynchronize(stream));
    ck_assert_str_eq(found, "aa.bbb.");
    CU_EXPECT(cuMemcpyBatchAsync(dsts, srcs, sizes, 2, &attributes, &first, 1,
                                 NULL),
              CUDA_ERROR_INVALID_VALUE);
#else
    test_skip("needs CUDA 13");
#endif
}
END_TEST

START_TEST(copies_move_the_right_bytes)
{
    const size_t length = (2 * MIB) + 3;
    CUdeviceptr first, second;
    CUstream stream;
    void *pinned;

    test_use_device(0);
    stream = new_stream(0);
    first  = new_buffer(4 * MIB);
    second = new_buffer(4 * MIB);
    pinned = new_pinned(length);

    test_write_pattern(first, length, 6);
    CU_CHECK(cuMemcpyDtoDAsync(second + 1, first, length, stream));
    CU_CHECK(cuMemcpyDtoHAsync(pinned, second + 1, length, stream));
    CU_CHECK(cuMemcpyHtoDAsync(first + 2, pinned, length, stream));
    CU_CHECK(cuMemcpyAsync(second + 3, first + 2, length, stream));
    CU_CHECK(cuMemcpyDtoD(first + 4, second + 3, length));
    CU_CHECK(cuMemcpy(second + 5, first + 4, length));
    test_expect_pattern(second + 5, length, 6);

    check_memsets(first, stream);
    check_2d_copy(first, stream);
    CU_EXPECT(cuMemcpyDtoH(pinned, first + (3 * MIB), length),
              CUDA_ERROR_INVALID_VALUE);
}
END_TEST

/* CUDA promises only that ids are unique. The transport tells the newer of two
 * allocations by them. */
START_TEST(buffer_ids_increase)
{
    test_allocator_t allocators[TEST_ALLOC_LAST];
    uint64_t newest = 0;
    CUdeviceptr buffer;

    test_use_device(0);
    for (int i = 0; i < 8 * TEST_ALLOC_LAST; ++i) {
        test_allocator_t *allocator = &allocators[i % TEST_ALLOC_LAST];
        const size_t size           = (size_t)1000 << (2 * (i % 7));

        if (i < TEST_ALLOC_LAST) {
            CU_CHECK(test_allocator_init(allocator, i, 0));
        }

        CU_CHECK(test_alloc(allocator, size, &buffer));
        ck_assert_uint_gt(buffer_id(buffer), newest);
        newest = buffer_id(buffer + size - 1);
        CU_CHECK(test_free(allocator, buffer, size));
    }
}
END_TEST

/* A chunk's id comes with its mapping, not with its handle */
START_TEST(a_chunk_that_is_mapped_again_has_a_newer_id)
{
    CUmemGenericAllocationHandle handle;
    test_allocator_t allocator;
    CUdeviceptr buffer;
    uint64_t between;

    test_use_device(0);
    CU_CHECK(test_allocator_init(&allocator, TEST_ALLOC_VMM, 0));
    CU_CHECK(test_alloc(&allocator, allocator.chunk_size, &buffer));
    CU_CHECK(cuMemRetainAllocationHandle(&handle, (void *)buffer));
    CU_CHECK(cuMemUnmap(buffer, allocator.chunk_size));
    between = buffer_id(new_buffer(MIB));
    CU_CHECK(cuMemMap(buffer, allocator.chunk_size, 0, handle, 0));
    ck_assert_uint_gt(buffer_id(buffer), between);
}
END_TEST

START_TEST(the_driver_tells_whether_a_kernel_has_access)
{
    test_allocator_t allocator;
    CUdeviceptr buffer, alias;
    char bus_id[32];
    unsigned flags;
    CUdevice device;

    test_use_device(0);
    CU_CHECK(cuDeviceGetPCIBusId(bus_id, sizeof(bus_id), 0));
    CU_CHECK(cuDeviceGetByPCIBusId(&device, bus_id));
    ck_assert_int_eq(device, 0);

    for (int kind = 0; kind < TEST_ALLOC_LAST; ++kind) {
        CU_CHECK(test_allocator_init(&allocator, kind, 0));
        CU_CHECK(test_alloc(&allocator, MIB, &buffer));
        CU_CHECK(cuPointerGetAttribute(
                &alias, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, buffer));
        CU_CHECK(cuPointerGetAttribute(
                &flags, CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, buffer));
        ck_assert_msg(flags == CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE,
                      "%s: %u", test_alloc_names[kind], flags);
    }
}
END_TEST

/* As PyTorch's allocator says. It has not been seen on two real GPUs. */
START_TEST(only_a_peer_copy_reaches_the_pool_or_vmm_of_another_gpu)
{
    test_allocator_t allocator;
    CUdeviceptr remote, local;
    CUcontext peer, own;

    test_require_emulator();
    test_require_devices(2);
    peer = test_use_device(1);
    CU_CHECK(test_allocator_init(
            &allocator, _i ? TEST_ALLOC_VMM : TEST_ALLOC_DEFAULT_POOL, 0));
    CU_CHECK(test_alloc(&allocator, MIB, &remote));
    test_write_pattern(remote, MIB, 1);

    own   = test_use_device(0);
    local = new_buffer(MIB);
    CU_CHECK(cuMemcpyPeerAsync(local, own, remote, peer, MIB, NULL));
    test_expect_pattern(local, MIB, 1);
    CU_CHECK(cuMemcpyAsync(local, remote, MIB, NULL));
    CU_EXPECT(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
}
END_TEST

void add_memory_tests(Suite *suite)
{
    TCase *tcase = test_add_case(suite, "memory", NULL, NULL);

    tcase_add_test(tcase, each_kind_of_memory_has_its_attributes);
    tcase_add_test(tcase, virtual_range_spans_its_chunks);
    tcase_add_test(tcase, buffer_ids_increase);
    tcase_add_test(tcase, a_chunk_that_is_mapped_again_has_a_newer_id);
    tcase_add_test(tcase, the_driver_tells_whether_a_kernel_has_access);
    tcase_add_loop_test(tcase,
                        only_a_peer_copy_reaches_the_pool_or_vmm_of_another_gpu,
                        0, 2);
    tcase_add_test(tcase, copies_move_the_right_bytes);
    tcase_add_test(tcase, a_batch_of_copies_runs_in_stream_order);
}
