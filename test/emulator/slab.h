/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What cuMemAlloc carves its buffers from, and legacy IPC shares. Small buffers
 * share a slab of 2 MiB, and a larger one has a slab to itself. CUDA calls it a
 * memory block. */

#ifndef EMU_SLAB_H_
#define EMU_SLAB_H_

#include "region.h"

typedef struct emu_slab {
    emu_range_t range;
    char *alias;
    CUcontext context;
    uint64_t id;
    ino_t inode;
    int gpu;
    int fd;        /* Of its backing; -1 in an importer */
    bool is_small; /* Its owner carves more small buffers from it */
    unsigned num_regions;
} emu_slab_t;

/* These add a region in the current context */
CUresult emu_slab_allocate(size_t size, emu_region_t **region_p);

/* The range is counted from the backing's start. An open one is returned again.
 */
CUresult emu_slab_import(int fd, emu_range_t range, emu_region_t **region_p);

/* The imported slab that holds all of the range, or NULL */
const emu_slab_t *emu_slab_find_import(CUdeviceptr address, size_t size);

#endif
