/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_RING_H_
#define UCT_CUDA_RC_RING_H_

/* A stream's ring of operations */

#include "burst.h"
#include "detour.h"
#include "poller.h"
#include "replay.h"

#include <common/invariant.h>
#include <uct/api/uct.h>
#include <uct/cuda_ipc_rc/base/settings.h>
#include <uct/cuda_ipc_rc/import/import.h>

/* A driver call blocks once about 1,000 commands are queued */
#define UCT_CUDA_RC_MAX_COMMANDS 512

/* The elements of a scatter-gather list join a stream together, even a full one
 */
#define UCT_CUDA_RC_MAX_SGL UCX_CUDA_COPY_MAX_SEGS

/* What is said to have failed when a query finds an error */
#define UCT_CUDA_RC_FAULT_SUBJECT "a copy, or other work in its context,"

typedef struct uct_cuda_rc_ep uct_cuda_rc_ep_t;

/* A put or a get that has not been completed */
typedef struct {
    uct_cuda_rc_ep_t *ep; /* NULL once its endpoint's end has completed it */
    uct_completion_t *comp;
    uct_cuda_rc_import_t *import; /* NULL for this process's own memory */
    CUevent event;         /* If that tells of its end, and not the mark */
    uint64_t sn;           /* Its number in the interface */
    uint32_t epoch;        /* Fences that came before it */
    uint16_t commands;     /* What it put in the driver's launch queue */
    uint8_t num_segs : 6;  /* That it added to the batch */
    uint8_t is_listed : 1; /* It is an element of a scatter-gather list */
    uint8_t has_ref : 1;   /* Else a later operation has the import's */
    ucs_status_t status;   /* Why it was left out at the launch */
} uct_cuda_rc_op_t;

/* What a stream carries. All but the first are the stager's. */
typedef enum {
    UCT_CUDA_RC_PATH_DIRECT,
    UCT_CUDA_RC_PATH_UPLOAD,   /* Batches go up from pinned memory */
    UCT_CUDA_RC_PATH_DOWNLOAD, /* Batches go down to it */
    UCT_CUDA_RC_PATH_OTHER,    /* Batches stay on the GPU, as direct ones do */
    UCT_CUDA_RC_NUM_PATHS
} uct_cuda_rc_path_t;

typedef enum {
    UCT_CUDA_RC_SIDE_NONE,
    UCT_CUDA_RC_SIDE_DST,
    UCT_CUDA_RC_SIDE_SRC
} uct_cuda_rc_side_t;

/* One piece of an operation */
typedef struct {
    CUdeviceptr dst;
    CUdeviceptr src;
    size_t length;
    uint8_t is_batched; /* Else it gets a memcpy of its own */
    uint8_t is_on_one_gpu;
    uint8_t kernel_side;   /* The side that no memcpy reaches */
    uint8_t pageable_side; /* The side that is host memory, and not all pinned
                            */

    /* Set for a memcpy between two GPUs */
    CUcontext dst_context;
    CUcontext src_context;
} uct_cuda_rc_copy_t;

/* A CUDA stream and its operations, which end in order. They are numbered as
 * they come, modulo 2^32, and completed <= *mark <= launched <= posted. */
typedef struct {
    uint32_t completed;
    uint32_t launched;
    uint32_t posted;
    uint32_t posted_at_progress; /* What the last progress call saw */
    uint32_t num_flushes;        /* Of endpoints, since that call */
    uint32_t commands;           /* Of all outstanding operations */
    uint32_t ops_mask;
    uint32_t max_outstanding;
    uct_cuda_rc_comp_counter_t
            *comp_counter; /* The GPU writes how many operations have ended */
    int has_kernel;        /* Else it takes only memcpys, which end in events */
    ucs_status_t status;   /* Why the operations past the mark will fail */
    uint64_t batched_bytes;
    uint64_t batched_at;
    uint64_t launched_at;
    int may_detour; /* With the gathered copies */
    uct_cuda_rc_detour_t detour;
    uct_cuda_rc_replay_t replay;
    uint64_t moved_at; /* When it was last known to be alive */
    const uct_cuda_rc_iface_config_t *config;
    uct_cuda_rc_context_t *context;
    unsigned index; /* Among the interface's streams in this context */
    uct_cuda_rc_path_t path;
    uct_cuda_rc_node_t node; /* These two are under the lock of callbacks */
    int is_parked; /* Its helper waits, and counts among those that do */
    CUstream handle;
    uct_cuda_rc_queue_t queue;

    /* All that other threads read during a burst, away from what a post writes
     */
    uct_cuda_rc_burst_t burst;
    ucs_list_link_t link;

    struct {
        CUstream helper; /* Runs the callbacks, so that they delay no copy */
        ucx_cuda_eventfd_t *eventfd;
        atomic_int is_pending;
        atomic_int saw_error;

        uct_cuda_rc_poll_entry_t poll_entry;
    } wakeup;

    /* The mark of a stream without a kernel, which only the host writes */
    struct {
        uct_cuda_rc_comp_counter_t comp_counter;
        _Atomic uint32_t word;
    } unpinned;

    /* A ring. An operation with an event takes two commands or more. */
    CUevent events[UCT_CUDA_RC_MAX_COMMANDS / 2];
    unsigned next_event;

    uct_cuda_rc_copy_t
            sliced; /* What is left of the newest operation: see slice.h */
    ucx_cuda_copy_batch_t batch; /* Gathered copies */
    uct_cuda_rc_op_t ops[];      /* A ring */
} uct_cuda_rc_stream_t;

static inline uint32_t
uct_cuda_rc_stream_outstanding(const uct_cuda_rc_stream_t *stream)
{
    return stream->posted - stream->completed;
}

static inline uct_cuda_rc_op_t *
uct_cuda_rc_stream_op(uct_cuda_rc_stream_t *stream, uint32_t number)
{
    return &stream->ops[number & stream->ops_mask];
}

static inline uint32_t
uct_cuda_rc_stream_gpu_completed(const uct_cuda_rc_stream_t *stream)
{
    return atomic_load_explicit(stream->comp_counter->host,
                                memory_order_acquire);
}

static inline void
uct_cuda_rc_stream_assert_order(const uct_cuda_rc_stream_t *stream)
{
    UCX_CUDA_ASSERT(uct_cuda_rc_stream_gpu_completed(stream) -
                            stream->completed <=
                    stream->launched - stream->completed);
    UCX_CUDA_ASSERT(stream->launched - stream->completed <=
                    stream->posted - stream->completed);
    UCX_CUDA_ASSERT(uct_cuda_rc_stream_outstanding(stream) <=
                    stream->ops_mask + 1);
}

static inline int
uct_cuda_rc_stream_is_staging(const uct_cuda_rc_stream_t *stream)
{
    return stream->path != UCT_CUDA_RC_PATH_DIRECT;
}

static inline int
uct_cuda_rc_stream_has_host_side(const uct_cuda_rc_stream_t *stream)
{
    return (stream->path == UCT_CUDA_RC_PATH_UPLOAD) ||
           (stream->path == UCT_CUDA_RC_PATH_DOWNLOAD);
}

static inline int uct_cuda_rc_stream_is_full(const uct_cuda_rc_stream_t *stream)
{
    return (uct_cuda_rc_stream_outstanding(stream) >=
            stream->max_outstanding) ||
           (stream->sliced.length > 0) ||
           (stream->commands >= UCT_CUDA_RC_MAX_COMMANDS) ||
           (stream->status != UCS_OK);
}

/* The operations that have not ended will end with this status */
static inline void uct_cuda_rc_stream_fail(uct_cuda_rc_stream_t *stream,
                                           ucs_status_t status)
{
    if (stream->status == UCS_OK) {
        stream->status = status;
    }

    stream->batch.num_segs = 0;
    stream->sliced.length  = 0;
    stream->batched_bytes  = 0;
    stream->launched       = stream->posted;
}

#endif
