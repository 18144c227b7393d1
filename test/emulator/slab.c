/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "slab.h"
#include "backing.h"
#include "device.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define EMU_SMALL_SIZE (1UL << 20)

static emu_range_set_t slabs;

static emu_slab_t *slab_at(size_t index)
{
    return (emu_slab_t *)slabs.ranges[index];
}

static CUresult create(int fd, emu_slab_t **slab_p)
{
    emu_slab_t *slab = emu_new(sizeof(*slab));
    struct stat file;

    if ((fstat(fd, &file) != 0) ||
        (emu_backing_identify(fd, &slab->gpu, &slab->range.size) !=
         CUDA_SUCCESS) ||
        (emu_address_reserve(&slab->range, EMU_GRANULARITY) != CUDA_SUCCESS)) {
        goto err_free;
    }

    slab->alias = mmap(NULL, slab->range.size, PROT_READ | PROT_WRITE,
                       MAP_SHARED, fd, 0);
    if (slab->alias == MAP_FAILED) {
        goto err_release_address;
    }

    slab->context = emu_context_current();
    slab->id      = emu_new_id();
    slab->inode   = file.st_ino;
    slab->fd      = -1;
    emu_range_set_add(&slabs, &slab->range);
    *slab_p = slab;
    return CUDA_SUCCESS;

err_release_address:
    emu_address_release(&slab->range);
err_free:
    free(slab);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static void release(emu_region_t *region)
{
    emu_slab_t *slab = region->slab;

    if (--slab->num_regions > 0) {
        return;
    }

    emu_range_set_remove(&slabs, &slab->range);
    munmap(slab->alias, slab->range.size);
    emu_address_release(&slab->range);
    if (slab->fd >= 0) {
        close(slab->fd);
    }
    free(slab);
}

static emu_region_t *carve(emu_slab_t *slab, emu_region_kind_t kind,
                           emu_range_t range)
{
    emu_region_t *region = emu_region_add(
            kind, range, slab->alias + (range.start - slab->range.start),
            release);

    region->slab = slab;
    region->gpu  = slab->gpu;
    ++slab->num_regions;
    return region;
}

/* Moves the range to the slab's first gap that fits it */
static bool find_gap(const emu_slab_t *slab, emu_range_t *range)
{
    const emu_region_t *taken;

    range->start = slab->range.start;
    while ((emu_range_end(range) <= emu_range_end(&slab->range)) &&
           ((taken = emu_region_find_overlap(range->start, range->size)) !=
            NULL)) {
        range->start = emu_align_up(emu_range_end(&taken->range),
                                    EMU_SMALL_ALIGNMENT);
    }
    return emu_range_end(range) <= emu_range_end(&slab->range);
}

CUresult emu_slab_allocate(size_t size, emu_region_t **region_p)
{
    CUcontext context   = emu_context_current();
    const bool is_small = (size <= EMU_SMALL_SIZE);
    emu_range_t range   = {.size = size};
    emu_slab_t *slab;
    CUresult result;
    int fd;

    for (size_t i = 0; is_small && (i < slabs.count); ++i) {
        slab = slab_at(i);
        if (slab->is_small && (slab->context == context) &&
            find_gap(slab, &range)) {
            *region_p = carve(slab, EMU_REGION_DEVICE, range);
            return CUDA_SUCCESS;
        }
    }

    EMU_TRY(emu_backing_create(emu_machine.gpus[context->device],
                               is_small ? EMU_GRANULARITY : size, &fd));
    result = create(fd, &slab);
    if (result != CUDA_SUCCESS) {
        close(fd);
        return result;
    }

    slab->fd       = fd;
    slab->is_small = is_small;
    range.start    = slab->range.start;
    *region_p      = carve(slab, EMU_REGION_DEVICE, range);
    return CUDA_SUCCESS;
}

CUresult emu_slab_import(int fd, emu_range_t range, emu_region_t **region_p)
{
    emu_slab_t *slab = NULL;
    struct stat file;

    EMU_REQUIRE(fstat(fd, &file) == 0, CUDA_ERROR_OPERATING_SYSTEM);
    for (size_t i = 0; (slab == NULL) && (i < slabs.count); ++i) {
        if ((slab_at(i)->inode == file.st_ino) &&
            (slab_at(i)->context == emu_context_current())) {
            slab = slab_at(i);
        }
    }
    if (slab == NULL) {
        EMU_TRY(create(fd, &slab));
    }

    /* The driver knows an open buffer by its place, not by its id */
    range.start += slab->range.start;
    *region_p = emu_region_find_overlap(range.start, range.size);
    if (*region_p == NULL) {
        *region_p = carve(slab, EMU_REGION_IMPORTED, range);
    }

    return (((*region_p)->range.start == range.start) &&
            ((*region_p)->range.size == range.size)) ?
                   CUDA_SUCCESS :
                   CUDA_ERROR_ALREADY_MAPPED;
}

const emu_slab_t *emu_slab_find_import(CUdeviceptr address, size_t size)
{
    const emu_slab_t *slab = emu_range_set_find(&slabs, address, 1);

    return ((slab != NULL) && (slab->fd < 0) &&
            (size <= emu_range_end(&slab->range) - address)) ?
                   slab :
                   NULL;
}
