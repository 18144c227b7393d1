/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Every range of memory that the driver knows. The CPU cannot touch a device
 * address; the emulated device works on an alias of it. */

#ifndef EMU_REGION_H_
#define EMU_REGION_H_

#include "context.h"
#include "range_set.h"

#include <sys/types.h>

/* The page of the GPU's address space */
#define EMU_GRANULARITY (2UL << 20)

/* The driver packs small allocations this closely, so that they may touch */
#define EMU_SMALL_ALIGNMENT 512

/* A bit for each device */
typedef struct {
    unsigned readers;
    unsigned writers;
} emu_rights_t;

typedef enum {
    EMU_REGION_DEVICE,
    EMU_REGION_POOL,
    EMU_REGION_POOL_IMPORT,
    EMU_REGION_IMPORTED, /* By legacy IPC */
    EMU_REGION_VIRTUAL,
    EMU_REGION_MANAGED,
    EMU_REGION_PINNED,
    EMU_REGION_REGISTERED
} emu_region_kind_t;

typedef struct emu_region {
    emu_range_t range;
    emu_region_kind_t kind;
    char *alias;
    CUcontext context; /* NULL for pool and virtual memory */
    CUdevice device;
    int gpu; /* Whose memory it takes, or -1 */
    uint64_t buffer_id;
    bool sync_memops;
    bool is_freed; /* In stream order: earlier work may still use it */

    /* Undoes what made the memory, once the device has stopped using it */
    void (*release)(struct emu_region *region);

    /* Device and imported */
    struct emu_slab *slab;
    bool is_static; /* A variable of a module */
    unsigned num_opens;

    /* Pool and virtual */
    unsigned handle_types;

    /* Pool, imported or not; NULL for the other kinds */
    struct emu_block *block;

    /* Virtual */
    struct emu_chunk *chunk;
    emu_range_t reservation;
    emu_rights_t rights;
} emu_region_t;

enum {
    EMU_ACCESS_WRITE = 1 << 0,
    EMU_ACCESS_COPY = 1 << 1, /* It needs no peer access to cuMemAlloc memory */
    EMU_ACCESS_KERNEL = 1 << 2 /* It reaches all of an imported slab */
};


/* Device addresses: the lowest that fit, so a freed one soon comes back */
void emu_address_space_init(void);
bool emu_address_is_device(CUdeviceptr address);
CUresult emu_address_reserve(emu_range_t *range, size_t alignment);
void emu_address_release(const emu_range_t *range);


/* Adds a region that belongs to the current context */
emu_region_t *emu_region_add(emu_region_kind_t kind, emu_range_t range,
                             void *alias, void (*release)(emu_region_t *));

/* Adds new memory that the CPU can use too */
CUresult emu_region_add_anonymous(emu_region_kind_t kind, size_t size,
                                  emu_region_t **region_p);

void emu_region_destroy(emu_region_t *region);
void emu_region_destroy_all(CUcontext context);

/* As the driver frees: waits until the region's context is idle, stalling all
 * threads. Returns the context's sticky error. */
CUresult emu_region_stall_and_destroy(emu_region_t *region);

emu_region_t *emu_region_find(CUdeviceptr address);
emu_region_t *emu_region_find_overlap(CUdeviceptr address, size_t size);

/* NULL unless a region of that kind starts there */
emu_region_t *emu_region_find_start(CUdeviceptr address,
                                    emu_region_kind_t kind);

/* Whether the range is within one allocation, or within virtual mappings */
bool emu_region_holds(CUdeviceptr address, size_t size);

static inline bool emu_region_is_host(const emu_region_t *region)
{
    return (region->kind == EMU_REGION_PINNED) ||
           (region->kind == EMU_REGION_REGISTERED);
}

size_t emu_region_bytes_on_gpu(int gpu);


/* Changes nothing unless every device may reach the memory of `owner` */
CUresult emu_rights_set(emu_rights_t *rights, CUdevice owner,
                        const CUmemAccessDesc *descs, size_t count);

/* Whether the context may read, or write, all of the range */
bool emu_access_is_allowed(CUcontext context, CUdeviceptr address, size_t size,
                           unsigned flags);

/* Returns the alias by which the device reaches a range. If it may not, faults
 * the context; in a faulted context it returns NULL. */
void *emu_access(CUcontext context, CUdeviceptr address, size_t size,
                 unsigned flags);

/* Between these two the driver is unlocked, and aliases stay valid */
void emu_access_begin(void);
void emu_access_end(void);

/* Waits for every access that has begun */
void emu_access_drain(void);

#endif
