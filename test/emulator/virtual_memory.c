/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Reserved address ranges, and the physical chunks that are mapped into them.
 * A reservation's alias is contiguous too, so an access may cross a seam. */

#include "backing.h"
#include "device.h"
#include "region.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define EMU_HOLE_FLAGS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

typedef struct emu_chunk {
    emu_handle_t handle;
    unsigned num_handles;
    unsigned num_mappings;
    CUmemAllocationProp properties;
    size_t size;
    int gpu;
    int fd;
} emu_chunk_t;

typedef struct {
    emu_range_t range;
    char *alias;
} reservation_t;

static emu_range_set_t reservations;

static bool is_granular(size_t value)
{
    return (value % EMU_GRANULARITY) == 0;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity_p,
                                       const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option)
{
    EMU_CALL(cuMemGetAllocationGranularity, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG((granularity_p != NULL) && (properties != NULL));
    *granularity_p = EMU_GRANULARITY;
    return CUDA_SUCCESS;
}

static CUmemGenericAllocationHandle new_handle(emu_chunk_t *chunk)
{
    ++chunk->num_handles;
    ++emu_num_objects[EMU_OBJECT_VMM_HANDLE];
    return (uintptr_t)chunk;
}

/* Takes over the descriptor */
static CUmemGenericAllocationHandle
add_chunk(int fd, int gpu, size_t size, const CUmemAllocationProp *properties)
{
    emu_chunk_t *chunk = emu_new(sizeof(*chunk));

    *chunk = (emu_chunk_t){
            .properties = *properties, .size = size, .gpu = gpu, .fd = fd};
    emu_handle_add(&chunk->handle, EMU_HANDLE_CHUNK, NULL, NULL);
    return new_handle(chunk);
}

static void destroy_if_unused(emu_chunk_t *chunk)
{
    if ((chunk->num_handles == 0) && (chunk->num_mappings == 0)) {
        emu_handle_destroy(&chunk->handle);
        close(chunk->fd);
        free(chunk);
    }
}

static CUresult find_chunk(CUmemGenericAllocationHandle handle,
                           emu_chunk_t **chunk_p)
{
    *chunk_p = (emu_chunk_t *)(uintptr_t)handle;
    EMU_REQUIRE_ARG(emu_handle_check(*chunk_p, EMU_HANDLE_CHUNK) ==
                    CUDA_SUCCESS);
    EMU_REQUIRE_ARG((*chunk_p)->num_handles > 0);
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle_p, size_t size,
                     const CUmemAllocationProp *properties,
                     unsigned long long flags)
{
    EMU_CALL(cuMemCreate, EMU_NEEDS_INIT);
    int gpu, fd;

    EMU_REQUIRE_ARG((handle_p != NULL) && (properties != NULL) && (flags == 0));
    EMU_REQUIRE_ARG((size > 0) && is_granular(size) &&
                    (properties->type == CU_MEM_ALLOCATION_TYPE_PINNED));
    EMU_TRY(emu_device_check_location(&properties->location));
    EMU_TRY(emu_backing_check_handle_types(properties->requestedHandleTypes));

    gpu = emu_machine.gpus[properties->location.id];
    EMU_TRY(emu_backing_create(gpu, size, &fd));
    *handle_p = add_chunk(fd, gpu, size, properties);
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    EMU_CALL(cuMemRelease, EMU_NEEDS_INIT);
    emu_chunk_t *chunk;

    EMU_TRY(find_chunk(handle, &chunk));
    --chunk->num_handles;
    --emu_num_objects[EMU_OBJECT_VMM_HANDLE];
    destroy_if_unused(chunk);
    return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle_p,
                                     void *address)
{
    EMU_CALL(cuMemRetainAllocationHandle, EMU_NEEDS_INIT);
    const emu_region_t *region = emu_region_find((uintptr_t)address);

    EMU_REQUIRE_ARG((handle_p != NULL) && (region != NULL) &&
                    (region->kind == EMU_REGION_VIRTUAL));
    *handle_p = new_handle(region->chunk);
    return CUDA_SUCCESS;
}

CUresult
cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties,
                                       CUmemGenericAllocationHandle handle)
{
    EMU_CALL(cuMemGetAllocationPropertiesFromHandle, EMU_NEEDS_INIT);
    emu_chunk_t *chunk;

    EMU_REQUIRE_ARG(properties != NULL);
    EMU_TRY(find_chunk(handle, &chunk));
    *properties = chunk->properties;
    return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *shareable,
                                      CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type,
                                      unsigned long long flags)
{
    EMU_CALL(cuMemExportToShareableHandle, EMU_NEEDS_INIT);
    emu_chunk_t *chunk;

    EMU_TRY(find_chunk(handle, &chunk));
    EMU_TRY(emu_backing_check_handle_types(type));
    EMU_REQUIRE_ARG((shareable != NULL) && (flags == 0) &&
                    (type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) &&
                    (type == chunk->properties.requestedHandleTypes));
    return emu_backing_duplicate(chunk->fd, shareable);
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle_p,
                                        void *shareable,
                                        CUmemAllocationHandleType type)
{
    EMU_CALL(cuMemImportFromShareableHandle, EMU_NEEDS_INIT);
    CUmemAllocationProp properties = {
            .type                 = CU_MEM_ALLOCATION_TYPE_PINNED,
            .requestedHandleTypes = type,
            .location.type        = CU_MEM_LOCATION_TYPE_DEVICE};
    int gpu, fd = (int)(intptr_t)shareable;
    size_t size;

    EMU_TRY(emu_backing_check_handle_types(type));
    EMU_REQUIRE_ARG((handle_p != NULL) &&
                    (type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
    EMU_TRY(emu_backing_identify(fd, &gpu, &size));
    properties.location.id = emu_device_of_gpu(gpu);
    EMU_TRY(emu_device_check_location(&properties.location));

    EMU_TRY(emu_backing_duplicate(fd, &fd));
    *handle_p = add_chunk(fd, gpu, size, &properties);
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address_p, size_t size,
                             size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    EMU_CALL(cuMemAddressReserve, EMU_NEEDS_INIT);
    reservation_t *reservation;
    void *alias;

    EMU_REQUIRE_ARG((address_p != NULL) && (size > 0) && is_granular(size) &&
                    !(alignment & (alignment - 1)) && (flags == 0));
    alias = mmap(NULL, size, PROT_NONE, EMU_HOLE_FLAGS, -1, 0);
    EMU_REQUIRE(alias != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);

    reservation  = emu_new(sizeof(*reservation));
    *reservation = (reservation_t){{0, size}, alias};
    alignment    = (alignment > EMU_GRANULARITY) ? alignment : EMU_GRANULARITY;
    if (emu_address_reserve(&reservation->range, alignment) != CUDA_SUCCESS) {
        munmap(alias, size);
        free(reservation);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }

    emu_range_set_add(&reservations, &reservation->range);
    ++emu_num_objects[EMU_OBJECT_RESERVATION];
    *address_p = reservation->range.start;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size)
{
    EMU_CALL(cuMemAddressFree, EMU_NEEDS_INIT);
    reservation_t *reservation = emu_range_set_find(&reservations, address, 1);

    EMU_REQUIRE_ARG((reservation != NULL) &&
                    (reservation->range.start == address) &&
                    (reservation->range.size == size) &&
                    (emu_region_find_overlap(address, size) == NULL));
    emu_range_set_remove(&reservations, &reservation->range);
    --emu_num_objects[EMU_OBJECT_RESERVATION];
    emu_address_release(&reservation->range);
    munmap(reservation->alias, size);
    free(reservation);
    return CUDA_SUCCESS;
}

static void release_mapping(emu_region_t *region)
{
    if (mmap(region->alias, region->range.size, PROT_NONE,
             EMU_HOLE_FLAGS | MAP_FIXED, -1, 0) == MAP_FAILED) {
        emu_fatal("cannot unmap a chunk");
    }
    --region->chunk->num_mappings;
    destroy_if_unused(region->chunk);
}

EMU_PATCHABLE(cuMemMap)
(CUdeviceptr address, size_t size, size_t offset,
 CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    EMU_CALL(cuMemMap, EMU_NEEDS_INIT);
    const reservation_t *reservation = emu_range_set_find(&reservations,
                                                          address, 1);
    emu_region_t *region;
    emu_chunk_t *chunk;
    void *alias;

    EMU_TRY(find_chunk(handle, &chunk));
    EMU_REQUIRE_ARG((reservation != NULL) && is_granular(address) &&
                    (size <= emu_range_end(&reservation->range) - address) &&
                    (emu_region_find_overlap(address, size) == NULL) &&
                    (flags == 0));
    EMU_REQUIRE((offset == 0) && (size == chunk->size),
                CUDA_ERROR_NOT_SUPPORTED);

    alias = mmap(reservation->alias + (address - reservation->range.start),
                 size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                 chunk->fd, 0);
    EMU_REQUIRE(alias != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);

    region = emu_region_add(EMU_REGION_VIRTUAL, (emu_range_t){address, size},
                            alias, release_mapping);
    region->context      = NULL;
    region->device       = chunk->properties.location.id;
    region->gpu          = chunk->gpu;
    region->chunk        = chunk;
    region->reservation  = reservation->range;
    region->handle_types = chunk->properties.requestedHandleTypes;
    ++chunk->num_mappings;
    return CUDA_SUCCESS;
}

static CUresult check_whole_mappings(CUdeviceptr address, size_t size)
{
    EMU_REQUIRE_ARG(size > 0);
    while (size > 0) {
        const emu_region_t *region = emu_region_find_start(address,
                                                           EMU_REGION_VIRTUAL);

        EMU_REQUIRE_ARG((region != NULL) && (region->range.size <= size));
        address += region->range.size;
        size -= region->range.size;
    }
    return CUDA_SUCCESS;
}

EMU_PATCHABLE(cuMemUnmap)(CUdeviceptr address, size_t size)
{
    EMU_CALL(cuMemUnmap, EMU_NEEDS_INIT);
    emu_region_t *region;

    EMU_TRY(check_whole_mappings(address, size));
    while ((region = emu_region_find_overlap(address, size)) != NULL) {
        emu_region_destroy(region);
    }
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size,
                        const CUmemAccessDesc *descs, size_t count)
{
    EMU_CALL(cuMemSetAccess, EMU_NEEDS_INIT);

    EMU_TRY(check_whole_mappings(address, size));
    for (CUdeviceptr next = address; next < address + size;) {
        emu_region_t *region = emu_region_find(next);

        EMU_TRY(emu_rights_set(&region->rights, region->device, descs, count));
        next = emu_range_end(&region->range);
    }
    return CUDA_SUCCESS;
}
