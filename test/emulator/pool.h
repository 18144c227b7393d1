/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Stream-ordered pools. A pool holds blocks, and an allocation is a region
 * within one. An imported pool holds the blocks that it has imported from. */

#ifndef EMU_POOL_H_
#define EMU_POOL_H_

#include "region.h"

typedef struct emu_block {
    emu_range_t range;
    LIST_ENTRY(emu_block) in_pool;
    CUmemoryPool pool;
    uint64_t id;
    uint64_t file_offset;
    struct emu_block_header *header; /* The start of its mapping */
    size_t num_regions;
} emu_block_t;

struct CUmemPoolHandle_st {
    emu_handle_t handle;
    LIST_ENTRY(CUmemPoolHandle_st) link;
    LIST_HEAD(, emu_block) blocks; /* Oldest first */
    CUdevice device;
    emu_rights_t rights;
    uint64_t release_threshold;
    unsigned refs; /* Zero once destroyed: it ends with its last region */
    bool is_exported;
    bool is_imported;

    /* The file of all its blocks, or -1 if the pool cannot be shared */
    int fd;
    ino_t inode;
    uint64_t file_size;
};

CUresult emu_pool_check(CUmemoryPool pool);
CUmemoryPool emu_pool_default(CUdevice device);

/* Takes over the descriptor, which may be -1 */
CUresult emu_pool_add(CUdevice device, int fd, bool is_imported,
                      CUmemoryPool *pool_p);

CUmemoryPool emu_pool_find_import(ino_t inode);
void emu_pool_end_if_unused(CUmemoryPool pool);

/* Trims each pool to its release threshold, as the driver does when a program
 * synchronizes */
void emu_pool_trim_all(void);


CUresult emu_block_allocate(CUmemoryPool pool, size_t size,
                            CUdeviceptr *address_p);

/* Where an allocation is in its pool's file */
typedef struct {
    uint64_t file_offset;
    uint64_t block_size;
    uint64_t offset;
    uint64_t size;
} emu_block_place_t;

CUresult emu_block_import(CUmemoryPool pool, const emu_block_place_t *place,
                          CUdeviceptr *address_p);

/* Releases empty blocks while that leaves the pool so many bytes */
void emu_block_trim(CUmemoryPool pool, uint64_t bytes_to_keep);

/* Does nothing and returns false while any block has a region */
bool emu_block_release_all(CUmemoryPool pool);

#endif
