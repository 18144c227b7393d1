/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "region.h"
#include "queue.h"

#include <stdlib.h>
#include <sys/mman.h>

static emu_range_set_t regions;

static emu_region_t *region_at(size_t index)
{
    return (emu_region_t *)regions.ranges[index];
}

static uint64_t *counter_of(const emu_region_t *region)
{
    switch (region->kind) {
    case EMU_REGION_IMPORTED:
        return &emu_num_objects[EMU_OBJECT_IPC_MAPPING];
    case EMU_REGION_POOL_IMPORT:
        return &emu_num_objects[EMU_OBJECT_POOL_IMPORT];
    case EMU_REGION_VIRTUAL:
        return &emu_num_objects[EMU_OBJECT_VMM_MAPPING];
    case EMU_REGION_PINNED:
    case EMU_REGION_REGISTERED:
        return &emu_num_objects[EMU_OBJECT_HOST_MEMORY];
    default:
        return &emu_num_objects[EMU_OBJECT_DEVICE_MEMORY];
    }
}

static void insert(emu_region_t *region, emu_region_kind_t kind, void *alias,
                   void (*release)(emu_region_t *))
{
    CUcontext context = emu_context_current();

    region->kind      = kind;
    region->alias     = alias;
    region->release   = release;
    region->context   = context;
    region->device    = (context != NULL) ? context->device : CU_DEVICE_INVALID;
    region->gpu       = -1;
    region->buffer_id = emu_new_id();
    emu_range_set_add(&regions, &region->range);
    ++*counter_of(region);
}

emu_region_t *emu_region_add(emu_region_kind_t kind, emu_range_t range,
                             void *alias, void (*release)(emu_region_t *))
{
    emu_region_t *region = emu_new(sizeof(*region));

    region->range = range;
    insert(region, kind, alias, release);
    return region;
}

static void release_alias(emu_region_t *region)
{
    munmap(region->alias, region->range.size);
}

CUresult emu_region_add_anonymous(emu_region_kind_t kind, size_t size,
                                  emu_region_t **region_p)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    EMU_REQUIRE(memory != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    if (emu_region_find_overlap((uintptr_t)memory, size) != NULL) {
        emu_fatal("memory near %p was unmapped while registered", memory);
    }

    *region_p = emu_region_add(kind, (emu_range_t){(uintptr_t)memory, size},
                               memory, release_alias);
    return CUDA_SUCCESS;
}

void emu_region_destroy(emu_region_t *region)
{
    emu_access_drain();
    emu_range_set_remove(&regions, &region->range);
    --*counter_of(region);
    if (region->release != NULL) {
        region->release(region);
    }
    free(region);
}

void emu_region_destroy_all(CUcontext context)
{
    for (size_t i = regions.count; i > 0; --i) {
        if (region_at(i - 1)->context == context) {
            emu_region_destroy(region_at(i - 1));
        }
    }
}

CUresult emu_region_stall_and_destroy(emu_region_t *region)
{
    const CUdeviceptr start  = region->range.start;
    const uint64_t buffer_id = region->buffer_id;
    CUcontext context        = region->context;

    emu_queue_stall(context);

    /* Another thread may have freed it while we waited */
    region = emu_region_find(start);
    EMU_REQUIRE_ARG((region != NULL) && (region->buffer_id == buffer_id));
    emu_region_destroy(region);
    return context->error;
}

emu_region_t *emu_region_find_overlap(CUdeviceptr address, size_t size)
{
    return emu_range_set_find(&regions, address, size);
}

emu_region_t *emu_region_find(CUdeviceptr address)
{
    emu_region_t *region = emu_region_find_overlap(address, 1);

    return ((region != NULL) && !region->is_freed) ? region : NULL;
}

emu_region_t *emu_region_find_start(CUdeviceptr address, emu_region_kind_t kind)
{
    emu_region_t *region = emu_region_find(address);

    return ((region != NULL) && (region->range.start == address) &&
            (region->kind == kind)) ?
                   region :
                   NULL;
}

size_t emu_region_bytes_on_gpu(int gpu)
{
    size_t total = 0;

    for (size_t i = 0; i < regions.count; ++i) {
        total += (region_at(i)->gpu == gpu) ? region_at(i)->range.size : 0;
    }
    return total;
}
