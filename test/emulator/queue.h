/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The device's side of streams: each has a thread that runs its operations */

#ifndef EMU_QUEUE_H_
#define EMU_QUEUE_H_

#include "context.h"

/* The first member of an operation. `run` is called locked, and even in a
 * faulted context, so that it can let go of what it holds. */
typedef struct emu_op {
    void (*run)(struct emu_op *op, CUcontext context);
    struct emu_op *(*clone)(const struct emu_op *op); /* NULL: no replay */
    uint64_t number; /* In the order of the process's enqueues */
    STAILQ_ENTRY(emu_op) link;
} emu_op_t;

typedef STAILQ_HEAD(emu_ops, emu_op) emu_ops_t;

struct CUstream_st {
    emu_handle_t handle;
    LIST_ENTRY(CUstream_st) in_context;
    unsigned refs;
    uint64_t id;
    unsigned flags;
    int priority;
    uint64_t owner_thread; /* Of a per-thread default stream, else zero */
    struct emu_capture *capture;

    emu_ops_t ops;
    uint64_t num_pushed;
    uint64_t num_done;
    pthread_cond_t has_work;
    bool has_thread;
    bool is_closed;
};

/* A place in a stream's work. It keeps the stream's counters alive. */
typedef struct {
    CUstream stream; /* NULL: passed from the start */
    uint64_t num_ops;
} emu_point_t;

CUstream emu_queue_open(CUcontext context);

/* Work that is queued still runs */
void emu_queue_close(CUstream stream);

static inline bool emu_queue_is_idle(CUstream stream)
{
    return stream->num_done == stream->num_pushed;
}

void *emu_op_new(size_t size, void (*run)(emu_op_t *, CUcontext));

/* Takes over the operation; a capturing stream keeps it for its graph */
void emu_queue_push(CUstream stream, emu_op_t *op);

void emu_ops_free(emu_ops_t *ops);

void emu_queue_push_wait(CUstream stream, emu_point_t point);

/* Blocks while the stream is full, or another thread is in emu_queue_stall */
void emu_queue_wait_for_room(CUstream stream);

/* These wait for the work queued so far, or for a fault, which they return */
CUresult emu_queue_wait_stream(CUstream stream);
CUresult emu_queue_wait_context(CUcontext context);

/* As above for all but the non-blocking streams */
CUresult emu_queue_wait_blocking(CUcontext context);

/* Waits until the context is idle, and keeps every thread from queuing work
 * meanwhile, as the driver does in a free or a lazy load */
void emu_queue_stall(CUcontext context);

/* A wait-value that holds one of the device's connections */
typedef struct emu_parking {
    LIST_ENTRY(emu_parking) link;
    const emu_op_t *op;
} emu_parking_t;

void emu_queue_park(CUdevice device, emu_parking_t *parking);
void emu_queue_unpark(emu_parking_t *parking);

emu_point_t emu_point_at_end(CUstream stream);
emu_point_t emu_point_copy(emu_point_t point);
void emu_point_release(emu_point_t point);
bool emu_point_is_passed(emu_point_t point);

/* An array with a point for each stream, and then one without a stream */
emu_point_t *emu_points_at_ends(CUcontext context, unsigned excluded_flags);
void emu_points_release(emu_point_t *points);

/* Returns early if `context` faults */
CUresult emu_point_wait(emu_point_t point, CUcontext context);

/* For a query: gives the CPU to the streams' threads, which a polling program
 * would starve, and returns CUDA_ERROR_NOT_READY */
CUresult emu_queue_not_ready(void);

#endif
