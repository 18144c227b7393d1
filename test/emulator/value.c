/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A stream's writes of a word, and its waits for one */

#include "region.h"
#include "stream.h"

#include <time.h>

/* The word may change by a plain store of any process, so a wait must poll */
#define EMU_FIRST_NAP_NS   10000
#define EMU_LONGEST_NAP_NS 1000000

#define EMU_WAIT_CONDITIONS 0x3U
#define EMU_MAX_BATCH       255

typedef struct {
    emu_op_t op;
    CUdeviceptr address;
    size_t size;
    uint64_t value;
    unsigned flags;
} value_op_t;

static void run_write(emu_op_t *op, CUcontext context)
{
    const value_op_t *write = (value_op_t *)op;
    void *word              = emu_access(context, write->address, write->size,
                                         EMU_ACCESS_WRITE);

    if (word == NULL) {
        return;
    }

    if (write->size == sizeof(uint32_t)) {
        __atomic_store_n((uint32_t *)word, write->value, __ATOMIC_RELEASE);
    } else {
        __atomic_store_n((uint64_t *)word, write->value, __ATOMIC_RELEASE);
    }
}

/* A fault ends the wait too */
static bool is_wait_over(const value_op_t *wait, CUcontext context)
{
    const void *word = emu_access(context, wait->address, wait->size, 0);
    uint64_t seen, wanted = wait->value, all_ones = UINT64_MAX;

    if (word == NULL) {
        return true;
    }

    if (wait->size == sizeof(uint32_t)) {
        seen     = __atomic_load_n((const uint32_t *)word, __ATOMIC_ACQUIRE);
        all_ones = UINT32_MAX;
    } else {
        seen = __atomic_load_n((const uint64_t *)word, __ATOMIC_ACQUIRE);
    }

    switch (wait->flags) {
    case CU_STREAM_WAIT_VALUE_GEQ:
        /* The difference is not negative, so a counter may wrap */
        return ((seen - wanted) & all_ones) <= (all_ones / 2);
    case CU_STREAM_WAIT_VALUE_EQ:
        return seen == wanted;
    case CU_STREAM_WAIT_VALUE_AND:
        return (seen & wanted) != 0;
    default:
        return (seen | wanted) != all_ones;
    }
}

static void run_wait(emu_op_t *op, CUcontext context)
{
    struct timespec nap   = {.tv_nsec = EMU_FIRST_NAP_NS};
    emu_parking_t parking = {.op = op};

    emu_queue_park(context->device, &parking);
    while (!is_wait_over((value_op_t *)op, context)) {
        pthread_mutex_unlock(&emu_lock);
        nanosleep(&nap, NULL);
        pthread_mutex_lock(&emu_lock);
        if (nap.tv_nsec < EMU_LONGEST_NAP_NS) {
            nap.tv_nsec += nap.tv_nsec / 4;
        }
    }
    emu_queue_unpark(&parking);
}

static emu_op_t *clone_value(const emu_op_t *op)
{
    value_op_t *clone = emu_new(sizeof(*clone));

    *clone          = *(const value_op_t *)op;
    clone->op.clone = clone_value;
    return &clone->op;
}

static CUresult enqueue(CUstream stream, value_op_t args)
{
    EMU_REQUIRE_ARG((args.address % args.size) == 0);
    EMU_REQUIRE_ARG(emu_region_holds(args.address, args.size));
    EMU_TRY(emu_stream_admit(&stream));
    emu_queue_push(stream, clone_value(&args.op));
    return CUDA_SUCCESS;
}

static CUresult enqueue_write(CUstream stream, CUdeviceptr address, size_t size,
                              uint64_t value, unsigned flags)
{
    EMU_REQUIRE_ARG(!(flags & ~CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER));
    return enqueue(
            stream,
            (value_op_t){{.run = run_write}, address, size, value, flags});
}

static CUresult enqueue_wait(CUstream stream, CUdeviceptr address, size_t size,
                             uint64_t value, unsigned flags)
{
    EMU_REQUIRE(!(flags & CU_STREAM_WAIT_VALUE_FLUSH),
                CUDA_ERROR_NOT_SUPPORTED);
    EMU_REQUIRE_ARG(!(flags & ~EMU_WAIT_CONDITIONS));
    return enqueue(
            stream,
            (value_op_t){{.run = run_wait}, address, size, value, flags});
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr address,
                              cuuint32_t value, unsigned flags)
{
    EMU_CALL(cuStreamWriteValue32, EMU_NEEDS_CONTEXT);

    return enqueue_write(stream, address, sizeof(value), value, flags);
}

CUresult cuStreamWriteValue64(CUstream stream, CUdeviceptr address,
                              cuuint64_t value, unsigned flags)
{
    EMU_CALL(cuStreamWriteValue64, EMU_NEEDS_CONTEXT);

    return enqueue_write(stream, address, sizeof(value), value, flags);
}

EMU_PATCHABLE(cuStreamWaitValue32)
(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags)
{
    EMU_CALL(cuStreamWaitValue32, EMU_NEEDS_CONTEXT);

    return enqueue_wait(stream, address, sizeof(value), value, flags);
}

EMU_PATCHABLE(cuStreamWaitValue64)
(CUstream stream, CUdeviceptr address, cuuint64_t value, unsigned flags)
{
    EMU_CALL(cuStreamWaitValue64, EMU_NEEDS_CONTEXT);

    return enqueue_wait(stream, address, sizeof(value), value, flags);
}

static CUresult enqueue_item(CUstream stream,
                             const CUstreamBatchMemOpParams *item)
{
    switch (item->operation) {
    case CU_STREAM_MEM_OP_WAIT_VALUE_32:
        return enqueue_wait(stream, item->waitValue.address, sizeof(uint32_t),
                            item->waitValue.value, item->waitValue.flags);
    case CU_STREAM_MEM_OP_WRITE_VALUE_32:
        return enqueue_write(stream, item->writeValue.address, sizeof(uint32_t),
                             item->writeValue.value, item->writeValue.flags);
    default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
}

EMU_PATCHABLE(cuStreamBatchMemOp)
(CUstream stream, unsigned count, CUstreamBatchMemOpParams *items,
 unsigned flags)
{
    EMU_CALL(cuStreamBatchMemOp, EMU_NEEDS_CONTEXT);

    EMU_REQUIRE_ARG((count > 0) && (count <= EMU_MAX_BATCH) &&
                    (items != NULL) && (flags == 0));
    for (unsigned i = 0; i < count; ++i) {
        EMU_TRY(enqueue_item(stream, &items[i]));
    }
    return CUDA_SUCCESS;
}
