/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "region.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

/* Small enough for the address ranges that the sanitizers leave to a program */
#define EMU_ADDRESS_SPACE_SIZE (256UL << 30)

static emu_range_t space;
static emu_range_set_t reserved;

void emu_address_space_init(void)
{
    void *start = mmap(NULL, EMU_ADDRESS_SPACE_SIZE, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (start == MAP_FAILED) {
        emu_fatal("cannot reserve device addresses: %s", strerror(errno));
    }
    space = (emu_range_t){(uintptr_t)start, EMU_ADDRESS_SPACE_SIZE};
}

bool emu_address_is_device(CUdeviceptr address)
{
    return address - space.start < space.size;
}

CUresult emu_address_reserve(emu_range_t *range, size_t alignment)
{
    CUdeviceptr start;

    EMU_REQUIRE((range->size <= space.size) && (alignment <= space.size),
                CUDA_ERROR_OUT_OF_MEMORY);

    start = emu_align_up(space.start, alignment);
    for (size_t i = 0; (i < reserved.count) &&
                       (reserved.ranges[i]->start < start + range->size);
         ++i) {
        start = emu_align_up(emu_range_end(reserved.ranges[i]), alignment);
    }

    EMU_REQUIRE(start + range->size <= emu_range_end(&space),
                CUDA_ERROR_OUT_OF_MEMORY);
    range->start = start;
    emu_range_set_add(&reserved, range);
    return CUDA_SUCCESS;
}

void emu_address_release(const emu_range_t *range)
{
    emu_range_set_remove(&reserved, range);
}
