/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The memset calls. On device memory even the plain ones do not wait. */

#include "region.h"
#include "stream.h"

#include <string.h>

typedef struct {
    emu_op_t op;
    CUdeviceptr address;
    size_t size;
    size_t element_size;
    uint32_t value;
} memset_op_t;

static void run_memset(emu_op_t *op, CUcontext context)
{
    const memset_op_t *set = (memset_op_t *)op;
    void *dst              = emu_access(context, set->address, set->size,
                                        EMU_ACCESS_WRITE | EMU_ACCESS_COPY);

    if (dst == NULL) {
        return;
    }

    emu_access_begin();
    if (set->element_size == sizeof(uint8_t)) {
        memset(dst, (int)set->value, set->size);
    } else if (set->element_size == sizeof(uint16_t)) {
        for (size_t i = 0; i < set->size / sizeof(uint16_t); ++i) {
            ((uint16_t *)dst)[i] = set->value;
        }
    } else {
        for (size_t i = 0; i < set->size / sizeof(uint32_t); ++i) {
            ((uint32_t *)dst)[i] = set->value;
        }
    }
    emu_access_end();
}

static CUresult set_async(CUdeviceptr address, uint32_t value,
                          size_t element_size, size_t count, CUstream stream)
{
    memset_op_t *set;

    EMU_TRY(emu_stream_admit(&stream));
    if (count == 0) {
        return CUDA_SUCCESS;
    }

    EMU_REQUIRE_ARG(((address % element_size) == 0) &&
                    (count <= SIZE_MAX / element_size) &&
                    emu_region_holds(address, count * element_size));
    set               = emu_op_new(sizeof(*set), run_memset);
    set->address      = address;
    set->size         = count * element_size;
    set->element_size = element_size;
    set->value        = value;
    emu_queue_push(stream, &set->op);
    return CUDA_SUCCESS;
}

static CUresult set_sync(CUdeviceptr address, uint32_t value,
                         size_t element_size, size_t count)
{
    CUcontext context = emu_context_current();
    const emu_region_t *region;

    EMU_TRY(set_async(address, value, element_size, count, CU_STREAM_LEGACY));
    region = emu_region_find(address);
    if ((region != NULL) &&
        (emu_region_is_host(region) || region->sync_memops ||
         (context->flags & CU_CTX_SYNC_MEMOPS))) {
        return emu_queue_wait_stream(context->legacy_stream);
    }
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8(CUdeviceptr address, unsigned char value, size_t count)
{
    EMU_CALL(cuMemsetD8, EMU_NEEDS_CONTEXT);

    return set_sync(address, value, sizeof(value), count);
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t count,
                         CUstream stream)
{
    EMU_CALL(cuMemsetD8Async, EMU_NEEDS_CONTEXT);

    return set_async(address, value, sizeof(value), count, stream);
}

CUresult cuMemsetD16(CUdeviceptr address, unsigned short value, size_t count)
{
    EMU_CALL(cuMemsetD16, EMU_NEEDS_CONTEXT);

    return set_sync(address, value, sizeof(value), count);
}

CUresult cuMemsetD16Async(CUdeviceptr address, unsigned short value,
                          size_t count, CUstream stream)
{
    EMU_CALL(cuMemsetD16Async, EMU_NEEDS_CONTEXT);

    return set_async(address, value, sizeof(value), count, stream);
}

CUresult cuMemsetD32(CUdeviceptr address, unsigned value, size_t count)
{
    EMU_CALL(cuMemsetD32, EMU_NEEDS_CONTEXT);

    return set_sync(address, value, sizeof(value), count);
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count,
                          CUstream stream)
{
    EMU_CALL(cuMemsetD32Async, EMU_NEEDS_CONTEXT);

    return set_async(address, value, sizeof(value), count, stream);
}
