/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Plain, managed and stream-ordered allocations */

#include "backing.h"
#include "device.h"
#include "region.h"
#include "stream.h"

typedef struct {
    emu_op_t op;
    emu_region_t *region;
} free_op_t;

static CUresult allocate(emu_region_kind_t kind, CUdevice device, size_t size,
                         emu_region_t **region_p)
{
    const int gpu = emu_machine.gpus[device];
    int fd;

    EMU_TRY(emu_backing_create(gpu, size, &fd));
    return emu_region_add_backed(kind, fd, gpu, size, region_p);
}

EMU_PATCHABLE(cuMemAlloc)(CUdeviceptr *address_p, size_t size)
{
    EMU_CALL(cuMemAlloc, EMU_NEEDS_HEALTH | EMU_UNSAFE);
    emu_region_t *region;

    EMU_REQUIRE_ARG((address_p != NULL) && (size > 0));
    EMU_TRY(allocate(EMU_REGION_DEVICE, emu_context_current()->device, size,
                     &region));
    *address_p = region->range.start;
    return CUDA_SUCCESS;
}

EMU_PATCHABLE(cuMemAllocManaged)
(CUdeviceptr *address_p, size_t size, unsigned flags)
{
    EMU_CALL(cuMemAllocManaged, EMU_NEEDS_HEALTH | EMU_UNSAFE);
    emu_region_t *region;

    EMU_REQUIRE_ARG((address_p != NULL) && (size > 0));
    EMU_REQUIRE_ARG((flags == CU_MEM_ATTACH_GLOBAL) ||
                    (flags == CU_MEM_ATTACH_HOST));
    EMU_TRY(emu_region_add_anonymous(EMU_REGION_MANAGED, size, &region));
    region->sync_memops = true;
    *address_p          = region->range.start;
    return CUDA_SUCCESS;
}

EMU_PATCHABLE(cuMemFree)(CUdeviceptr address)
{
    EMU_CALL(cuMemFree, EMU_NEEDS_INIT | EMU_UNSAFE);
    emu_region_t *region = emu_region_find(address);

    if (address == 0) {
        return CUDA_SUCCESS;
    }

    EMU_REQUIRE_ARG((region != NULL) && (region->range.start == address));
    switch (region->kind) {
    case EMU_REGION_DEVICE:
    case EMU_REGION_MANAGED:
        return emu_region_stall_and_destroy(region);
    case EMU_REGION_POOL:
        /* The driver does not wait for the work that uses pool memory */
        emu_region_destroy(region);
        return CUDA_SUCCESS;
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}

/* A graph would own the memory, and graphs do not run here */
static CUresult admit_uncaptured(CUstream *stream_p)
{
    EMU_TRY(emu_stream_admit(stream_p));
    EMU_REQUIRE((*stream_p)->capture == NULL, CUDA_ERROR_NOT_SUPPORTED);
    return CUDA_SUCCESS;
}

EMU_PATCHABLE(cuMemAllocAsync)
(CUdeviceptr *address_p, size_t size, CUstream stream)
{
    EMU_CALL(cuMemAllocAsync, EMU_NEEDS_INIT);
    emu_region_t *region;
    CUdevice device;

    EMU_REQUIRE_ARG(address_p != NULL);
    EMU_TRY(admit_uncaptured(&stream));
    if (size == 0) {
        *address_p = 0;
        return CUDA_SUCCESS;
    }

    device = stream->handle.context->device;
    EMU_TRY(allocate(EMU_REGION_POOL, device, size, &region));
    region->context = NULL;
    region->device  = device;
    region->readers = 1U << device;
    region->writers = 1U << device;
    *address_p      = region->range.start;
    return CUDA_SUCCESS;
}

static void run_free(emu_op_t *op, CUcontext context)
{
    emu_region_destroy(((free_op_t *)op)->region);
}

EMU_PATCHABLE(cuMemFreeAsync)(CUdeviceptr address, CUstream stream)
{
    EMU_CALL(cuMemFreeAsync, EMU_NEEDS_INIT);
    emu_region_t *region;
    free_op_t *op;

    EMU_TRY(admit_uncaptured(&stream));
    if (address == 0) {
        return CUDA_SUCCESS;
    }

    region = emu_region_find_start(address, EMU_REGION_DEVICE);
    if (region != NULL) {
        return emu_region_stall_and_destroy(region);
    }

    region = emu_region_find_start(address, EMU_REGION_POOL);
    EMU_REQUIRE_ARG(region != NULL);
    if (emu_queue_is_idle(stream)) {
        emu_region_destroy(region);
        return CUDA_SUCCESS;
    }

    region->is_freed = true;
    op               = emu_op_new(sizeof(*op), run_free);
    op->region       = region;
    emu_queue_push(stream, &op->op);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free_p, size_t *total_p)
{
    EMU_CALL(cuMemGetInfo, EMU_NEEDS_HEALTH);
    const size_t total  = emu_machine.memory_size;
    const size_t in_use = emu_backing_in_use(
            emu_machine.gpus[emu_context_current()->device]);

    if (free_p != NULL) {
        *free_p = (in_use < total) ? (total - in_use) : 0;
    }
    if (total_p != NULL) {
        *total_p = total;
    }
    return CUDA_SUCCESS;
}
