/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A pool's blocks, and the regions within them */

#include "backing.h"
#include "device.h"
#include "pool.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define EMU_BLOCK_UNIT (32UL << 20)

enum {
    BLOCK_RELEASED, /* What a hole in the file reads as */
    BLOCK_PRIVATE,
    BLOCK_IMPORTED
};

/* In the file, so that it needs no live owner */
typedef struct emu_block_header {
    uint64_t size;
    unsigned state;
} header_t;

static size_t mapped_size(size_t block_size)
{
    return EMU_BLOCK_HEADER_SIZE + block_size;
}

/* Settles a race between the owner's release and another process's import.
 * Returns whether the block has that state now. */
static bool claim(const emu_block_t *block, unsigned state)
{
    unsigned found = BLOCK_PRIVATE;

    return __atomic_compare_exchange_n(&block->header->state, &found, state,
                                       false, __ATOMIC_SEQ_CST,
                                       __ATOMIC_SEQ_CST) ||
           (found == state);
}

static void append(CUmemoryPool pool, emu_block_t *block)
{
    emu_block_t *last = LIST_FIRST(&pool->blocks);

    if (last == NULL) {
        LIST_INSERT_HEAD(&pool->blocks, block, in_pool);
        return;
    }

    while (LIST_NEXT(last, in_pool) != NULL) {
        last = LIST_NEXT(last, in_pool);
    }
    LIST_INSERT_AFTER(last, block, in_pool);
}

static CUresult map_block(CUmemoryPool pool, int fd, uint64_t file_offset,
                          size_t size, emu_block_t **block_p)
{
    void *header = mmap(NULL, mapped_size(size), PROT_READ | PROT_WRITE,
                        MAP_SHARED, fd, (off_t)file_offset);
    emu_block_t *block;

    EMU_REQUIRE(header != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    block  = emu_new(sizeof(*block));
    *block = (emu_block_t){.range.size  = size,
                           .pool        = pool,
                           .id          = emu_new_id(),
                           .file_offset = file_offset,
                           .header      = header};
    if (emu_address_reserve(&block->range, EMU_GRANULARITY) != CUDA_SUCCESS) {
        munmap(header, mapped_size(size));
        free(block);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }

    append(pool, block);
    *block_p = block;
    return CUDA_SUCCESS;
}

static void unmap_block(emu_block_t *block)
{
    LIST_REMOVE(block, in_pool);
    emu_address_release(&block->range);
    munmap(block->header, mapped_size(block->range.size));
    free(block);
}

static CUresult create_block(CUmemoryPool pool, size_t size,
                             emu_block_t **block_p)
{
    const int gpu   = emu_machine.gpus[pool->device];
    CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
    int fd          = pool->fd;

    EMU_TRY(emu_backing_check_room(gpu, size));
    if (pool->fd < 0) {
        /* A file of its own, so that a default pool holds no descriptor */
        EMU_TRY(emu_backing_create_pool(gpu, &fd));
    }

    if (ftruncate(fd, (off_t)(pool->file_size + mapped_size(size))) == 0) {
        result = map_block(pool, fd, pool->file_size, size, block_p);
    }
    if (pool->fd < 0) {
        close(fd);
    }
    EMU_TRY(result);

    /* The gap keeps the kernel from merging two blocks' mappings */
    pool->file_size += mapped_size(size) + EMU_BLOCK_HEADER_SIZE;
    *(*block_p)->header = (header_t){size, BLOCK_PRIVATE};
    return CUDA_SUCCESS;
}

/* Gives the pages back, unless another process has imported from the block */
static bool discard(const emu_block_t *block)
{
    if (!claim(block, BLOCK_RELEASED)) {
        return false;
    }

    if (block->pool->fd >= 0) {
        fallocate(block->pool->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  (off_t)block->file_offset,
                  (off_t)mapped_size(block->range.size));
    }
    return true;
}

void emu_block_trim(CUmemoryPool pool, uint64_t bytes_to_keep)
{
    emu_block_t *block, *next;
    uint64_t held = 0;

    LIST_FOREACH(block, &pool->blocks, in_pool)
    {
        held += block->range.size;
    }

    for (block = LIST_FIRST(&pool->blocks); block != NULL; block = next) {
        next = LIST_NEXT(block, in_pool);
        if ((block->num_regions > 0) ||
            (held - block->range.size < bytes_to_keep)) {
            continue;
        }

        if (discard(block)) {
            held -= block->range.size;
            unmap_block(block);
        } else if (!pool->is_imported) {
            /* On a GPU, a new block later takes this one's place everywhere */
            block->id = emu_new_id();
        }
    }
}

bool emu_block_release_all(CUmemoryPool pool)
{
    emu_block_t *block, *next;

    LIST_FOREACH(block, &pool->blocks, in_pool)
    {
        if (block->num_regions > 0) {
            return false;
        }
    }

    for (block = LIST_FIRST(&pool->blocks); block != NULL; block = next) {
        next = LIST_NEXT(block, in_pool);
        discard(block);
        unmap_block(block);
    }
    return true;
}

static void release_region(emu_region_t *region)
{
    --region->block->num_regions;
    emu_pool_end_if_unused(region->block->pool);
}

static CUdeviceptr add_region(emu_block_t *block, size_t offset, size_t size)
{
    CUmemoryPool pool    = block->pool;
    emu_region_t *region = emu_region_add(
            pool->is_imported ? EMU_REGION_POOL_IMPORT : EMU_REGION_POOL,
            (emu_range_t){block->range.start + offset, size},
            (char *)block->header + EMU_BLOCK_HEADER_SIZE + offset,
            release_region);

    region->context = NULL;
    region->device  = pool->device;
    region->gpu     = emu_machine.gpus[pool->device];
    region->block   = block;
    if (pool->fd >= 0) {
        region->handle_types = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    }
    ++block->num_regions;
    return region->range.start;
}

/* The lowest offset that fits, so that a freed address soon comes back */
static bool find_room(const emu_block_t *block, size_t size, size_t *offset_p)
{
    const CUdeviceptr start = block->range.start;

    for (*offset_p = 0; size <= block->range.size - *offset_p;) {
        const emu_region_t *taken = emu_region_find_overlap(start + *offset_p,
                                                            size);

        if (taken == NULL) {
            return true;
        }
        *offset_p = emu_align_up(emu_range_end(&taken->range) - start,
                                 EMU_SMALL_ALIGNMENT);
    }
    return false;
}

CUresult emu_block_allocate(CUmemoryPool pool, size_t size,
                            CUdeviceptr *address_p)
{
    emu_block_t *block;
    size_t offset;

    EMU_REQUIRE(size <= emu_machine.memory_size, CUDA_ERROR_OUT_OF_MEMORY);
    LIST_FOREACH(block, &pool->blocks, in_pool)
    {
        if (find_room(block, size, &offset)) {
            *address_p = add_region(block, offset, size);
            return CUDA_SUCCESS;
        }
    }

    EMU_TRY(create_block(pool, emu_align_up(size, EMU_BLOCK_UNIT), &block));
    *address_p = add_region(block, 0, size);
    return CUDA_SUCCESS;
}

static CUresult import_block(CUmemoryPool pool, const emu_block_place_t *place,
                             emu_block_t **block_p)
{
    emu_block_t *block;
    header_t header;

    LIST_FOREACH(block, &pool->blocks, in_pool)
    {
        if (block->file_offset == place->file_offset) {
            *block_p = block;
            return CUDA_SUCCESS;
        }
    }

    /* Read, not mapped: a bad offset must not raise SIGBUS */
    EMU_REQUIRE_ARG(pread(pool->fd, &header, sizeof(header),
                          (off_t)place->file_offset) == sizeof(header));
    EMU_REQUIRE_ARG(header.size == place->block_size);
    EMU_TRY(map_block(pool, pool->fd, place->file_offset, header.size, &block));
    if (!claim(block, BLOCK_IMPORTED)) {
        unmap_block(block);
        return CUDA_ERROR_INVALID_VALUE;
    }

    *block_p = block;
    return CUDA_SUCCESS;
}

CUresult emu_block_import(CUmemoryPool pool, const emu_block_place_t *place,
                          CUdeviceptr *address_p)
{
    emu_block_t *block;

    EMU_REQUIRE_ARG((place->size > 0) && (place->size <= place->block_size) &&
                    (place->offset <= place->block_size - place->size));
    EMU_TRY(import_block(pool, place, &block));
    EMU_REQUIRE_ARG(block->range.size == place->block_size);
    EMU_REQUIRE(emu_region_find_overlap(block->range.start + place->offset,
                                        place->size) == NULL,
                CUDA_ERROR_ALREADY_MAPPED);
    *address_p = add_region(block, place->offset, place->size);
    return CUDA_SUCCESS;
}
