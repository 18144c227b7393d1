/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Plain, managed and stream-ordered allocations */

#include "backing.h"
#include "device.h"
#include "pool.h"
#include "slab.h"
#include "stream.h"

typedef struct {
    emu_op_t op;
    emu_region_t *region;
} free_op_t;

EMU_PATCHABLE(cuMemAlloc)(CUdeviceptr *address_p, size_t size)
{
    EMU_CALL(cuMemAlloc, EMU_NEEDS_HEALTH | EMU_UNSAFE);
    emu_region_t *region;

    EMU_REQUIRE_ARG((address_p != NULL) && (size > 0));
    EMU_TRY(emu_slab_allocate(size, &region));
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
    case EMU_REGION_POOL_IMPORT:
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

static CUresult allocate_from(CUmemoryPool pool, size_t size,
                              CUdeviceptr *address_p)
{
    EMU_REQUIRE_ARG((address_p != NULL) && !pool->is_imported);
    if (size == 0) {
        *address_p = 0;
        return CUDA_SUCCESS;
    }
    return emu_block_allocate(pool, size, address_p);
}

EMU_PATCHABLE(cuMemAllocAsync)
(CUdeviceptr *address_p, size_t size, CUstream stream)
{
    EMU_CALL(cuMemAllocAsync, EMU_NEEDS_INIT);

    EMU_TRY(admit_uncaptured(&stream));
    return allocate_from(emu_pool_default(stream->handle.context->device), size,
                         address_p);
}

EMU_PATCHABLE(cuMemAllocFromPoolAsync)
(CUdeviceptr *address_p, size_t size, CUmemoryPool pool, CUstream stream)
{
    EMU_CALL(cuMemAllocFromPoolAsync, EMU_NEEDS_INIT);

    EMU_TRY(admit_uncaptured(&stream));
    EMU_TRY(emu_pool_check(pool));
    return allocate_from(pool, size, address_p);
}

static void run_free(emu_op_t *op, CUcontext context)
{
    emu_region_destroy(((free_op_t *)op)->region);
}

static CUresult free_async(CUdeviceptr address, CUstream stream)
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

    region = emu_region_find(address);
    EMU_REQUIRE_ARG((region != NULL) && (region->range.start == address) &&
                    (region->block != NULL));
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

EMU_PATCHABLE(cuMemFreeAsync)(CUdeviceptr address, CUstream stream)
{
    return free_async(address, stream);
}

CUresult cuMemFreeAsync_ptsz(CUdeviceptr address, CUstream stream);

/* As in the driver, it does not pass its twin's hook */
EMU_PATCHABLE(cuMemFreeAsync_ptsz)(CUdeviceptr address, CUstream stream)
{
    return free_async(address,
                      (stream != NULL) ? stream : CU_STREAM_PER_THREAD);
}

CUresult cuMemGetInfo(size_t *free_p, size_t *total_p)
{
    EMU_CALL(cuMemGetInfo, EMU_NEEDS_HEALTH);
    const size_t total = emu_machine.memory_size;
    size_t in_use;

    EMU_TRY(emu_usage_of_gpu(emu_machine.gpus[emu_context_current()->device],
                             &in_use));
    if (free_p != NULL) {
        *free_p = (in_use < total) ? (total - in_use) : 0;
    }
    if (total_p != NULL) {
        *total_p = total;
    }
    return CUDA_SUCCESS;
}
