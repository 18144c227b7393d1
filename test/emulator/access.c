/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What the emulated device may read and write */

#include "device.h"
#include "pool.h"
#include "slab.h"

/* Held for reading by whoever works on aliases without the driver's lock */
static pthread_rwlock_t aliases_lock = PTHREAD_RWLOCK_INITIALIZER;

#ifdef __SANITIZE_THREAD__
/* Streams may write the same bytes at once, as those of a benchmark do. Taking
 * turns leaves ThreadSanitizer to report races with the host alone. */
static pthread_mutex_t turn_lock = PTHREAD_MUTEX_INITIALIZER;
#endif

CUresult emu_rights_set(emu_rights_t *rights, CUdevice owner,
                        const CUmemAccessDesc *descs, size_t count)
{
    emu_rights_t changed = *rights;

    EMU_REQUIRE_ARG((descs != NULL) && (count > 0));
    for (const CUmemAccessDesc *desc = descs; desc < descs + count; ++desc) {
        unsigned bit;

        EMU_TRY(emu_device_check_location(&desc->location));
        EMU_REQUIRE((desc->location.id == owner) || emu_machine.has_peer_access,
                    CUDA_ERROR_INVALID_DEVICE);

        bit = 1U << desc->location.id;
        changed.readers &= ~bit;
        changed.writers &= ~bit;
        if (desc->flags != CU_MEM_ACCESS_FLAGS_PROT_NONE) {
            changed.readers |= bit;
        }
        if (desc->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE) {
            changed.writers |= bit;
        }
    }

    *rights = changed;
    return CUDA_SUCCESS;
}

static bool has_right(const emu_rights_t *rights, CUcontext context,
                      unsigned flags)
{
    return ((flags & EMU_ACCESS_WRITE) ? rights->writers : rights->readers) &
           (1U << context->device);
}

static bool is_allowed(const emu_region_t *region, CUcontext context,
                       unsigned flags)
{
    switch (region->kind) {
    case EMU_REGION_DEVICE:
    case EMU_REGION_IMPORTED:
        return (flags & EMU_ACCESS_COPY) ||
               emu_context_reaches(context, region->context);
    case EMU_REGION_POOL:
    case EMU_REGION_POOL_IMPORT:
        return has_right(&region->block->pool->rights, context, flags);
    case EMU_REGION_VIRTUAL:
        return has_right(&region->rights, context, flags);
    default:
        return true;
    }
}

/* The mapping that goes on where this one ends, in the same reservation */
static const emu_region_t *continuation(const emu_region_t *region)
{
    const emu_region_t *next = emu_region_find(emu_range_end(&region->range));

    return ((region->kind == EMU_REGION_VIRTUAL) && (next != NULL) &&
            (next->kind == EMU_REGION_VIRTUAL) &&
            (next->alias == region->alias + region->range.size)) ?
                   next :
                   NULL;
}

/* Without a context, checks only that the memory exists */
static bool covers(const emu_region_t *region, CUdeviceptr address, size_t size,
                   CUcontext context, unsigned flags)
{
    for (; region != NULL; region = continuation(region)) {
        if ((context != NULL) && !is_allowed(region, context, flags)) {
            return false;
        }
        if (size <= emu_range_end(&region->range) - address) {
            return true;
        }
    }
    return false;
}

bool emu_region_holds(CUdeviceptr address, size_t size)
{
    return covers(emu_region_find(address), address, size, NULL, 0);
}

bool emu_access_is_allowed(CUcontext context, CUdeviceptr address, size_t size,
                           unsigned flags)
{
    return covers(emu_region_find(address), address, size, context, flags);
}

void *emu_access(CUcontext context, CUdeviceptr address, size_t size,
                 unsigned flags)
{
    const emu_region_t *region = emu_region_find_overlap(address, 1);
    const emu_slab_t *slab     = emu_slab_find_import(address, size);

    if (context->error != CUDA_SUCCESS) {
        return NULL;
    }
    if ((flags & EMU_ACCESS_KERNEL) && (slab != NULL) &&
        emu_context_reaches(context, slab->context)) {
        return slab->alias + (address - slab->range.start);
    }
    if (!covers(region, address, size, context, flags)) {
        emu_context_fault(context, CUDA_ERROR_ILLEGAL_ADDRESS);
        return NULL;
    }
    return region->alias + (address - region->range.start);
}

void emu_access_begin(void)
{
    pthread_rwlock_rdlock(&aliases_lock);
    pthread_mutex_unlock(&emu_lock);
#ifdef __SANITIZE_THREAD__
    pthread_mutex_lock(&turn_lock);
#endif
}

void emu_access_end(void)
{
#ifdef __SANITIZE_THREAD__
    pthread_mutex_unlock(&turn_lock);
#endif
    pthread_rwlock_unlock(&aliases_lock);
    pthread_mutex_lock(&emu_lock);
}

/* No new access can begin, as the caller holds the driver's lock */
void emu_access_drain(void)
{
    pthread_rwlock_wrlock(&aliases_lock);
    pthread_rwlock_unlock(&aliases_lock);
}
