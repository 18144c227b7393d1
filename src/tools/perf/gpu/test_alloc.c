/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "test_alloc.h"

#include <stdint.h>

#define DEFAULT_CHUNK_SIZE ((size_t)2 << 20)

const char *const test_alloc_names[TEST_ALLOC_LAST] = {
        "plain", "vmm", "vmm-private", "pool", "default-pool", "managed"};

/* A clean-up goes on after a failure, and reports the earliest */
static void keep_first_error(CUresult *first_p, CUresult result)
{
    if (*first_p == CUDA_SUCCESS) {
        *first_p = result;
    }
}

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static CUmemLocation location_of(const test_allocator_t *allocator)
{
    return (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE,
                           .id   = allocator->device};
}

static CUmemAllocationProp chunk_properties(const test_allocator_t *allocator)
{
    CUmemAllocationProp properties = {.type     = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = location_of(allocator)};

    if (allocator->kind == TEST_ALLOC_VMM) {
        properties.requestedHandleTypes =
                CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    }
    return properties;
}

static CUresult choose_chunk_size(test_allocator_t *allocator, size_t wanted)
{
    const CUmemAllocationProp properties = chunk_properties(allocator);
    size_t granularity;
    CUresult result;

    result = cuMemGetAllocationGranularity(&granularity, &properties,
                                           CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    if (result == CUDA_SUCCESS) {
        allocator->chunk_size = round_up(
                (wanted != 0) ? wanted : DEFAULT_CHUNK_SIZE, granularity);
    }
    return result;
}

static CUresult open_pool(test_allocator_t *allocator)
{
    const CUmemPoolProps properties = {
            .allocType   = CU_MEM_ALLOCATION_TYPE_PINNED,
            .handleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
            .location    = location_of(allocator)};
    CUresult result = cuStreamCreate(&allocator->stream,
                                     CU_STREAM_NON_BLOCKING);

    if (result != CUDA_SUCCESS) {
        return result;
    }

    if (allocator->kind == TEST_ALLOC_POOL) {
        result = cuMemPoolCreate(&allocator->pool, &properties);
    } else {
        result = cuDeviceGetDefaultMemPool(&allocator->pool, allocator->device);
    }
    if (result != CUDA_SUCCESS) {
        keep_first_error(&result, cuStreamDestroy(allocator->stream));
    }
    return result;
}

CUresult test_allocator_init(test_allocator_t *allocator,
                             test_alloc_kind_t kind, size_t chunk_size)
{
    CUresult result;
    size_t total;

    *allocator = (test_allocator_t){.kind = kind};
    result     = cuCtxGetDevice(&allocator->device);
    if (result != CUDA_SUCCESS) {
        return result;
    }

    switch (kind) {
    case TEST_ALLOC_PLAIN:
        return CUDA_SUCCESS;
    case TEST_ALLOC_VMM:
    case TEST_ALLOC_VMM_PRIVATE:
        return choose_chunk_size(allocator, chunk_size);
    case TEST_ALLOC_POOL:
    case TEST_ALLOC_DEFAULT_POOL:
        return open_pool(allocator);
    case TEST_ALLOC_MANAGED:
        return cuMemGetInfo(&allocator->managed_room, &total);
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}

static CUresult set_release_threshold(CUmemoryPool pool, cuuint64_t bytes)
{
    return cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                                 &bytes);
}

CUresult test_allocator_keep_memory(test_allocator_t *allocator)
{
    if (allocator->pool == NULL) {
        return CUDA_SUCCESS;
    }

    allocator->keeps_memory = 1;
    return set_release_threshold(allocator->pool, UINT64_MAX);
}

CUresult test_allocator_cleanup(test_allocator_t *allocator)
{
    CUresult result;

    if (allocator->pool == NULL) {
        return CUDA_SUCCESS;
    }

    result = cuStreamDestroy(allocator->stream);
    if (allocator->kind == TEST_ALLOC_POOL) {
        keep_first_error(&result, cuMemPoolDestroy(allocator->pool));
    } else if (allocator->keeps_memory) {
        /* The default pool outlives the allocator */
        keep_first_error(&result, set_release_threshold(allocator->pool, 0));
        keep_first_error(&result, cuMemPoolTrimTo(allocator->pool, 0));
    }
    return result;
}

size_t test_alloc_footprint(const test_allocator_t *allocator, size_t size)
{
    return (allocator->chunk_size != 0) ?
                   round_up(size, allocator->chunk_size) :
                   size;
}

/* The mapping alone keeps the chunk alive, so no list of handles is needed */
static CUresult map_chunk(const test_allocator_t *allocator,
                          CUdeviceptr address, size_t *mapped_p)
{
    const CUmemAllocationProp properties = chunk_properties(allocator);
    CUmemGenericAllocationHandle chunk;
    CUresult result;

    result = cuMemCreate(&chunk, allocator->chunk_size, &properties, 0);
    if (result != CUDA_SUCCESS) {
        return result;
    }

    result = cuMemMap(address + *mapped_p, allocator->chunk_size, 0, chunk, 0);
    if (result == CUDA_SUCCESS) {
        *mapped_p += allocator->chunk_size;
    }
    keep_first_error(&result, cuMemRelease(chunk));
    return result;
}

static CUresult free_reservation(const test_allocator_t *allocator,
                                 CUdeviceptr address, size_t mapped,
                                 size_t reserved)
{
    CUresult result = CUDA_SUCCESS;
    size_t offset;

    for (offset = 0; offset < mapped; offset += allocator->chunk_size) {
        keep_first_error(&result,
                         cuMemUnmap(address + offset, allocator->chunk_size));
    }
    keep_first_error(&result, cuMemAddressFree(address, reserved));
    return result;
}

static CUresult alloc_chunks(const test_allocator_t *allocator, size_t reserved,
                             CUdeviceptr *address_p)
{
    const CUmemAccessDesc access = {location_of(allocator),
                                    CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUresult result = cuMemAddressReserve(address_p, reserved, 0, 0, 0);
    size_t mapped   = 0;

    if (result != CUDA_SUCCESS) {
        return result;
    }

    while ((result == CUDA_SUCCESS) && (mapped < reserved)) {
        result = map_chunk(allocator, *address_p, &mapped);
    }
    if (result == CUDA_SUCCESS) {
        result = cuMemSetAccess(*address_p, reserved, &access, 1);
    }
    if (result != CUDA_SUCCESS) {
        keep_first_error(&result, free_reservation(allocator, *address_p,
                                                   mapped, reserved));
    }
    return result;
}

CUresult test_alloc_refill(test_allocator_t *allocator, CUdeviceptr address)
{
    const CUmemAccessDesc access = {location_of(allocator),
                                    CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    size_t mapped                = 0;
    const CUresult result        = map_chunk(allocator, address, &mapped);

    return (result == CUDA_SUCCESS) ?
                   cuMemSetAccess(address, mapped, &access, 1) :
                   result;
}

static CUresult alloc_from_pool(const test_allocator_t *allocator, size_t size,
                                CUdeviceptr *address_p)
{
    CUresult result = cuMemAllocFromPoolAsync(address_p, size, allocator->pool,
                                              allocator->stream);

    return (result == CUDA_SUCCESS) ? cuStreamSynchronize(allocator->stream) :
                                      result;
}

static CUresult alloc_managed(test_allocator_t *allocator, size_t size,
                              CUdeviceptr *address_p)
{
    CUresult result;

    if (size > allocator->managed_room) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }

    result = cuMemAllocManaged(address_p, size, CU_MEM_ATTACH_GLOBAL);
    if (result == CUDA_SUCCESS) {
        allocator->managed_room -= size;
    }
    return result;
}

CUresult test_alloc(test_allocator_t *allocator, size_t size,
                    CUdeviceptr *address_p)
{
    switch (allocator->kind) {
    case TEST_ALLOC_VMM:
    case TEST_ALLOC_VMM_PRIVATE:
        return alloc_chunks(allocator, test_alloc_footprint(allocator, size),
                            address_p);
    case TEST_ALLOC_POOL:
    case TEST_ALLOC_DEFAULT_POOL:
        return alloc_from_pool(allocator, size, address_p);
    case TEST_ALLOC_MANAGED:
        return alloc_managed(allocator, size, address_p);
    default:
        return cuMemAlloc(address_p, size);
    }
}

CUresult test_free(test_allocator_t *allocator, CUdeviceptr address,
                   size_t size)
{
    size_t footprint = test_alloc_footprint(allocator, size);
    CUresult result;

    switch (allocator->kind) {
    case TEST_ALLOC_VMM:
    case TEST_ALLOC_VMM_PRIVATE:
        return free_reservation(allocator, address, footprint, footprint);
    case TEST_ALLOC_POOL:
    case TEST_ALLOC_DEFAULT_POOL:
        result = cuMemFreeAsync(address, allocator->stream);
        keep_first_error(&result, cuStreamSynchronize(allocator->stream));
        return result;
    case TEST_ALLOC_MANAGED:
        allocator->managed_room += size;
        return cuMemFree(address);
    default:
        return cuMemFree(address);
    }
}
