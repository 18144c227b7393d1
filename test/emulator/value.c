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
    struct timespec nap = {.tv_nsec = EMU_FIRST_NAP_NS};

    emu_queue_park(context->device);
    while (!is_wait_over((value_op_t *)op, context)) {
        pthread_mutex_unlock(&emu_lock);
        nanosleep(&nap, NULL);
        pthread_mutex_lock(&emu_lock);
        if (nap.tv_nsec < EMU_LONGEST_NAP_NS) {
            nap.tv_nsec += nap.tv_nsec / 4;
        }
    }
    emu_queue_unpark(context->device);
}

static CUresult enqueue(CUstream stream, value_op_t args)
{
    value_op_t *op;

    EMU_REQUIRE_ARG((args.address % args.size) == 0);
    EMU_REQUIRE_ARG(emu_region_holds(args.address, args.size));
    EMU_TRY(emu_stream_admit(&stream));
    op  = emu_new(sizeof(*op));
    *op = args;
    emu_queue_push(stream, &op->op);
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

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr address,
                             cuuint32_t value, unsigned flags)
{
    EMU_CALL(cuStreamWaitValue32, EMU_NEEDS_CONTEXT);

    return enqueue_wait(stream, address, sizeof(value), value, flags);
}

CUresult cuStreamWaitValue64(CUstream stream, CUdeviceptr address,
                             cuuint64_t value, unsigned flags)
{
    EMU_CALL(cuStreamWaitValue64, EMU_NEEDS_CONTEXT);

    return enqueue_wait(stream, address, sizeof(value), value, flags);
}
