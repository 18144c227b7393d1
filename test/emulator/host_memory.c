/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Pinned host memory. The device sees it at the host's own address. */

#include "region.h"

#define EMU_ALLOC_FLAGS \
    (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | \
     CU_MEMHOSTALLOC_WRITECOMBINED)
#define EMU_REGISTER_FLAGS \
    (CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP)

static CUresult allocate(void **memory_p, size_t size)
{
    emu_region_t *region;

    EMU_REQUIRE_ARG(memory_p != NULL);
    if (size == 0) {
        *memory_p = NULL;
        return CUDA_SUCCESS;
    }

    EMU_TRY(emu_region_add_anonymous(EMU_REGION_PINNED, size, &region));
    *memory_p = region->alias;
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **memory_p, size_t size, unsigned flags)
{
    EMU_CALL(cuMemHostAlloc, EMU_NEEDS_HEALTH | EMU_UNSAFE);

    EMU_REQUIRE_ARG(!(flags & ~EMU_ALLOC_FLAGS));
    return allocate(memory_p, size);
}

CUresult cuMemAllocHost(void **memory_p, size_t size)
{
    EMU_CALL(cuMemAllocHost, EMU_NEEDS_HEALTH | EMU_UNSAFE);

    return allocate(memory_p, size);
}

EMU_PATCHABLE(cuMemFreeHost)(void *memory)
{
    EMU_CALL(cuMemFreeHost, EMU_NEEDS_INIT | EMU_UNSAFE);
    emu_region_t *region = emu_region_find_start((uintptr_t)memory,
                                                 EMU_REGION_PINNED);

    if (memory == NULL) {
        return CUDA_SUCCESS;
    }

    EMU_REQUIRE_ARG(region != NULL);
    return emu_region_stall_and_destroy(region);
}

CUresult cuMemHostRegister(void *memory, size_t size, unsigned flags)
{
    EMU_CALL(cuMemHostRegister, EMU_NEEDS_HEALTH | EMU_UNSAFE);
    const emu_range_t range   = {(uintptr_t)memory, size};
    const emu_region_t *known = emu_region_find_overlap(range.start, size);

    EMU_REQUIRE_ARG((memory != NULL) && (size > 0) &&
                    !emu_address_is_device(range.start));
    EMU_REQUIRE(!(flags & ~EMU_REGISTER_FLAGS), CUDA_ERROR_NOT_SUPPORTED);
    if (known != NULL) {
        return (known->kind == EMU_REGION_REGISTERED) ?
                       CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED :
                       CUDA_ERROR_INVALID_VALUE;
    }

    emu_region_add(EMU_REGION_REGISTERED, range, memory, NULL);
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *memory)
{
    EMU_CALL(cuMemHostUnregister, EMU_NEEDS_INIT | EMU_UNSAFE);
    emu_region_t *region = emu_region_find_start((uintptr_t)memory,
                                                 EMU_REGION_REGISTERED);

    EMU_REQUIRE(region != NULL, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    return emu_region_stall_and_destroy(region);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address_p, void *memory,
                                   unsigned flags)
{
    EMU_CALL(cuMemHostGetDevicePointer, EMU_NEEDS_CONTEXT);
    const emu_region_t *region = emu_region_find((uintptr_t)memory);

    EMU_REQUIRE_ARG((address_p != NULL) && (flags == 0));
    EMU_REQUIRE_ARG((region != NULL) && emu_region_is_host(region));
    *address_p = (uintptr_t)memory;
    return CUDA_SUCCESS;
}
