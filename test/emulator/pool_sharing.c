/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Pools between processes. A shareable handle is the pool's file, and a
 * pointer's export is a place in it, so an import never asks the owner. */

#include "backing.h"
#include "device.h"
#include "pool.h"

#include <string.h>
#include <sys/stat.h>

typedef struct {
    uint64_t inode;
    emu_block_place_t place;
} pointer_export_t;

_Static_assert(sizeof(pointer_export_t) <= sizeof(CUmemPoolPtrExportData),
               "export too large");

CUresult cuMemPoolExportToShareableHandle(void *shareable, CUmemoryPool pool,
                                          CUmemAllocationHandleType type,
                                          unsigned long long flags)
{
    EMU_CALL(cuMemPoolExportToShareableHandle, EMU_NEEDS_INIT);

    EMU_TRY(emu_pool_check(pool));
    EMU_TRY(emu_backing_check_handle_types(type));
    EMU_REQUIRE_ARG((shareable != NULL) && (flags == 0) &&
                    (type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) &&
                    (pool->fd >= 0) && !pool->is_imported);
    EMU_TRY(emu_backing_duplicate(pool->fd, shareable));
    pool->is_exported = true;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolImportFromShareableHandle(CUmemoryPool *pool_p,
                                            void *shareable,
                                            CUmemAllocationHandleType type,
                                            unsigned long long flags)
{
    EMU_CALL(cuMemPoolImportFromShareableHandle, EMU_NEEDS_INIT);
    int gpu, fd = (int)(intptr_t)shareable;
    CUmemoryPool known;
    struct stat file;

    EMU_TRY(emu_backing_check_handle_types(type));
    EMU_REQUIRE_ARG((pool_p != NULL) && (flags == 0) &&
                    (type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) &&
                    (fstat(fd, &file) == 0));
    EMU_TRY(emu_backing_identify_pool(fd, &gpu));
    EMU_TRY(emu_device_check(emu_device_of_gpu(gpu)));

    known = emu_pool_find_import(file.st_ino);
    if (known != NULL) {
        ++known->refs;
        ++emu_num_objects[EMU_OBJECT_POOL];
        *pool_p = known;
        return CUDA_SUCCESS;
    }

    EMU_TRY(emu_backing_duplicate(fd, &fd));
    return emu_pool_add(emu_device_of_gpu(gpu), fd, true, pool_p);
}

CUresult cuMemPoolExportPointer(CUmemPoolPtrExportData *data,
                                CUdeviceptr address)
{
    EMU_CALL(cuMemPoolExportPointer, EMU_NEEDS_INIT);
    const emu_region_t *region = emu_region_find_start(address,
                                                       EMU_REGION_POOL);
    const emu_block_t *block;
    pointer_export_t exported;

    EMU_REQUIRE_ARG((data != NULL) && (region != NULL) &&
                    region->block->pool->is_exported);
    block    = region->block;
    exported = (pointer_export_t){block->pool->inode,
                                  {.file_offset = block->file_offset,
                                   .block_size  = block->range.size,
                                   .offset      = address - block->range.start,
                                   .size        = region->range.size}};
    memset(data, 0, sizeof(*data));
    memcpy(data, &exported, sizeof(exported));
    return CUDA_SUCCESS;
}

CUresult cuMemPoolImportPointer(CUdeviceptr *address_p, CUmemoryPool pool,
                                CUmemPoolPtrExportData *data)
{
    EMU_CALL(cuMemPoolImportPointer, EMU_NEEDS_INIT);
    pointer_export_t exported;

    EMU_TRY(emu_pool_check(pool));
    EMU_REQUIRE_ARG((address_p != NULL) && (data != NULL) && pool->is_imported);
    memcpy(&exported, data, sizeof(exported));
    EMU_REQUIRE_ARG(exported.inode == pool->inode);
    return emu_block_import(pool, &exported.place, address_p);
}
