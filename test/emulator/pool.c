/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A pool's lifetime and settings */

#include "pool.h"
#include "backing.h"
#include "device.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static LIST_HEAD(, CUmemPoolHandle_st) pools;
static CUmemoryPool default_pools[EMU_MAX_GPUS];

CUresult emu_pool_check(CUmemoryPool pool)
{
    EMU_REQUIRE_ARG(emu_handle_check(pool, EMU_HANDLE_POOL) == CUDA_SUCCESS);
    return CUDA_SUCCESS;
}

static CUmemoryPool new_pool(CUdevice device, bool is_imported)
{
    CUmemoryPool pool = emu_new(sizeof(*pool));

    pool->device      = device;
    pool->refs        = 1;
    pool->fd          = -1;
    pool->is_imported = is_imported;
    if (!is_imported) {
        pool->rights = (emu_rights_t){1U << device, 1U << device};
    }
    emu_handle_add(&pool->handle, EMU_HANDLE_POOL, NULL, NULL);
    LIST_INSERT_HEAD(&pools, pool, link);
    return pool;
}

CUmemoryPool emu_pool_default(CUdevice device)
{
    if (default_pools[device] == NULL) {
        default_pools[device] = new_pool(device, false);
    }
    return default_pools[device];
}

CUresult emu_pool_add(CUdevice device, int fd, bool is_imported,
                      CUmemoryPool *pool_p)
{
    struct stat file = {0};

    if ((fd >= 0) && (fstat(fd, &file) != 0)) {
        close(fd);
        return CUDA_ERROR_OPERATING_SYSTEM;
    }

    *pool_p          = new_pool(device, is_imported);
    (*pool_p)->fd    = fd;
    (*pool_p)->inode = file.st_ino;
    ++emu_num_objects[EMU_OBJECT_POOL];
    return CUDA_SUCCESS;
}

CUmemoryPool emu_pool_find_import(ino_t inode)
{
    CUmemoryPool pool;

    LIST_FOREACH(pool, &pools, link)
    {
        if (pool->is_imported && (pool->inode == inode)) {
            return pool;
        }
    }
    return NULL;
}

void emu_pool_end_if_unused(CUmemoryPool pool)
{
    if ((pool->refs == 0) && emu_block_release_all(pool)) {
        if (pool->fd >= 0) {
            close(pool->fd);
        }
        free(pool);
    }
}

void emu_pool_trim_all(void)
{
    CUmemoryPool pool;

    LIST_FOREACH(pool, &pools, link)
    {
        emu_block_trim(pool, pool->release_threshold);
    }
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool_p, CUdevice device)
{
    EMU_CALL(cuDeviceGetDefaultMemPool, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG(pool_p != NULL);
    EMU_TRY(emu_device_check(device));
    *pool_p = emu_pool_default(device);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool *pool_p, const CUmemPoolProps *properties)
{
    EMU_CALL(cuMemPoolCreate, EMU_NEEDS_INIT);
    int fd = -1;

    EMU_REQUIRE_ARG((pool_p != NULL) && (properties != NULL) &&
                    (properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED));
    EMU_TRY(emu_device_check_location(&properties->location));
    EMU_TRY(emu_backing_check_handle_types(properties->handleTypes));
#if CUDA_VERSION >= 12020
    EMU_REQUIRE(properties->maxSize == 0, CUDA_ERROR_NOT_SUPPORTED);
#endif

    if (properties->handleTypes != CU_MEM_HANDLE_TYPE_NONE) {
        EMU_TRY(emu_backing_create_pool(
                emu_machine.gpus[properties->location.id], &fd));
    }
    return emu_pool_add(properties->location.id, fd, false, pool_p);
}

static bool has_pointers(CUmemoryPool pool)
{
    const emu_block_t *block;

    LIST_FOREACH(block, &pool->blocks, in_pool)
    {
        if (block->num_regions > 0) {
            return true;
        }
    }
    return false;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool)
{
    EMU_CALL(cuMemPoolDestroy, EMU_NEEDS_INIT);

    EMU_TRY(emu_pool_check(pool));
    EMU_REQUIRE_ARG(pool != default_pools[pool->device]);
    EMU_REQUIRE_ARG(!pool->is_imported || !has_pointers(pool));
    --emu_num_objects[EMU_OBJECT_POOL];
    if (--pool->refs == 0) {
        emu_handle_destroy(&pool->handle);
        LIST_REMOVE(pool, link);
        emu_pool_end_if_unused(pool);
    }
    return CUDA_SUCCESS;
}

static CUresult check_attribute(CUmemoryPool pool, CUmemPool_attribute name,
                                const void *value)
{
    EMU_TRY(emu_pool_check(pool));
    EMU_REQUIRE_ARG(value != NULL);
    EMU_REQUIRE(name == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                CUDA_ERROR_NOT_SUPPORTED);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute name,
                               void *value)
{
    EMU_CALL(cuMemPoolSetAttribute, EMU_NEEDS_INIT);

    EMU_TRY(check_attribute(pool, name, value));
    memcpy(&pool->release_threshold, value, sizeof(pool->release_threshold));
    return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute name,
                               void *value)
{
    EMU_CALL(cuMemPoolGetAttribute, EMU_NEEDS_INIT);

    EMU_TRY(check_attribute(pool, name, value));
    memcpy(value, &pool->release_threshold, sizeof(pool->release_threshold));
    return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t bytes_to_keep)
{
    EMU_CALL(cuMemPoolTrimTo, EMU_NEEDS_INIT);

    EMU_TRY(emu_pool_check(pool));
    emu_block_trim(pool, bytes_to_keep);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc *descs,
                            size_t count)
{
    EMU_CALL(cuMemPoolSetAccess, EMU_NEEDS_INIT);
    emu_rights_t rights;

    EMU_TRY(emu_pool_check(pool));
    rights = pool->rights;
    EMU_TRY(emu_rights_set(&rights, pool->device, descs, count));

    /* The device that allocates from a pool cannot be shut out of it */
    EMU_REQUIRE(pool->is_imported || (rights.writers & (1U << pool->device)),
                CUDA_ERROR_INVALID_DEVICE);
    pool->rights = rights;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAccess(CUmemAccess_flags *flags_p, CUmemoryPool pool,
                            CUmemLocation *location)
{
    EMU_CALL(cuMemPoolGetAccess, EMU_NEEDS_INIT);

    EMU_TRY(emu_pool_check(pool));
    EMU_REQUIRE_ARG((flags_p != NULL) && (location != NULL));
    EMU_TRY(emu_device_check_location(location));
    if (pool->rights.writers & (1U << location->id)) {
        *flags_p = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    } else if (pool->rights.readers & (1U << location->id)) {
        *flags_p = CU_MEM_ACCESS_FLAGS_PROT_READ;
    } else {
        *flags_p = CU_MEM_ACCESS_FLAGS_PROT_NONE;
    }
    return CUDA_SUCCESS;
}
