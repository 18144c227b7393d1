/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What the driver tells of an address */

#include "pool.h"
#include "slab.h"

#include <string.h>

#define PUT(_type, _value) \
    do { \
        const _type value = (_value); \
        memcpy(data, &value, sizeof(value)); \
        return CUDA_SUCCESS; \
    } while (0)

static bool cpu_can_access(const emu_region_t *region)
{
    return emu_region_is_host(region) || (region->kind == EMU_REGION_MANAGED);
}

static const emu_range_t *mapping_of(const emu_region_t *region)
{
    return (region->block != NULL) ? &region->block->range :
           (region->slab != NULL)  ? &region->slab->range :
                                     &region->range;
}

static unsigned access_flags(CUdeviceptr address)
{
    CUcontext context = emu_context_current();

    if ((context == NULL) || !emu_access_is_allowed(context, address, 1, 0)) {
        return CU_POINTER_ATTRIBUTE_ACCESS_FLAG_NONE;
    }
    return emu_access_is_allowed(context, address, 1, EMU_ACCESS_WRITE) ?
                   CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE :
                   CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ;
}

static CUresult get_attribute(const emu_region_t *region, CUdeviceptr address,
                              CUpointer_attribute name, void *data)
{
    /* Memory that CUDA does not know reads as zeros */
    static const emu_region_t unknown = {.kind   = EMU_REGION_REGISTERED,
                                         .device = CU_DEVICE_INVALID};
    const bool is_known               = region != NULL;

    EMU_REQUIRE_ARG(data != NULL);
    region = is_known ? region : &unknown;

    switch (name) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        PUT(CUcontext, region->context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        PUT(unsigned, !is_known                  ? 0 :
                      emu_region_is_host(region) ? CU_MEMORYTYPE_HOST :
                                                   CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        PUT(CUdeviceptr, is_known ? address : 0);
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
        PUT(unsigned, access_flags(address));
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        PUT(uintptr_t, cpu_can_access(region) ? address : 0);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        PUT(unsigned, region->sync_memops);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        PUT(uint64_t, region->buffer_id);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        PUT(unsigned, region->kind == EMU_REGION_MANAGED);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        PUT(int, region->device);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        PUT(unsigned,
            (region->kind == EMU_REGION_DEVICE) && !region->is_static);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        PUT(CUdeviceptr, (region->kind == EMU_REGION_VIRTUAL) ?
                                 region->reservation.start :
                                 region->range.start);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        PUT(size_t, (region->kind == EMU_REGION_VIRTUAL) ?
                            region->reservation.size :
                            region->range.size);
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        PUT(CUdeviceptr, mapping_of(region)->start);
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        PUT(size_t, mapping_of(region)->size);
    case CU_POINTER_ATTRIBUTE_MAPPED:
        PUT(unsigned, is_known);
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
        PUT(uint64_t, region->handle_types);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        PUT(CUmemoryPool, (region->block != NULL) ? region->block->pool : NULL);
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
        PUT(uint64_t, (region->block != NULL) ? region->block->id :
                      (region->slab != NULL)  ? region->slab->id :
                                                region->buffer_id);
    default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute name,
                               CUdeviceptr address)
{
    EMU_CALL(cuPointerGetAttribute, EMU_NEEDS_INIT);
    const emu_region_t *region = emu_region_find(address);

    EMU_REQUIRE_ARG(region != NULL);
    EMU_REQUIRE_ARG((name != CU_POINTER_ATTRIBUTE_HOST_POINTER) ||
                    cpu_can_access(region));
    return get_attribute(region, address, name, data);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *names,
                                void **data, CUdeviceptr address)
{
    EMU_CALL(cuPointerGetAttributes, EMU_NEEDS_INIT);
    const emu_region_t *region = emu_region_find(address);

    EMU_REQUIRE_ARG((count > 0) && (names != NULL) && (data != NULL));
    for (unsigned i = 0; i < count; ++i) {
        EMU_TRY(get_attribute(region, address, names[i], data[i]));
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute name,
                               CUdeviceptr address)
{
    EMU_CALL(cuPointerSetAttribute, EMU_NEEDS_INIT);
    emu_region_t *region = emu_region_find(address);

    EMU_REQUIRE_ARG((value != NULL) && (region != NULL) &&
                    (name == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS));
    EMU_REQUIRE(region->kind != EMU_REGION_VIRTUAL, CUDA_ERROR_NOT_SUPPORTED);
    region->sync_memops = *(const unsigned *)value != 0;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr *start_p, size_t *size_p,
                              CUdeviceptr address)
{
    EMU_CALL(cuMemGetAddressRange, EMU_NEEDS_CONTEXT);
    const emu_region_t *region = emu_region_find(address);

    EMU_REQUIRE(region != NULL, CUDA_ERROR_NOT_FOUND);
    if (start_p != NULL) {
        *start_p = region->range.start;
    }
    if (size_p != NULL) {
        *size_p = region->range.size;
    }
    return CUDA_SUCCESS;
}

/* There is no cuMemAdvise, so managed memory never has a preferred place */
CUresult cuMemRangeGetAttribute(void *data, size_t data_size,
                                CUmem_range_attribute name, CUdeviceptr address,
                                size_t size)
{
    EMU_CALL(cuMemRangeGetAttribute, EMU_NEEDS_INIT);
    const emu_region_t *region = emu_region_find(address);

    EMU_REQUIRE(name == CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION,
                CUDA_ERROR_NOT_SUPPORTED);
    EMU_REQUIRE_ARG((data != NULL) && (data_size == sizeof(int)));
    EMU_REQUIRE_ARG((region != NULL) && (region->kind == EMU_REGION_MANAGED) &&
                    emu_region_holds(address, size));
    PUT(int, CU_DEVICE_INVALID);
}
