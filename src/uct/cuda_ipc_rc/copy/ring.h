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

/* A scatter-gather list is posted whole, even if it overfills the stream */
#define UCT_CUDA_RC_MAX_SGL UCX_CUDA_COPY_MAX_LARGE_SEGS

/* The subject of the log message when a query finds an error */
#define UCT_CUDA_RC_FAULT_SUBJECT "a copy, or other work in its context,"

typedef struct uct_cuda_rc_ep uct_cuda_rc_ep_t;

/* A put or a get that has not been completed */
typedef struct {
    uct_cuda_rc_ep_t *ep; /* NULL if the endpoint has been destroyed */
    uct_completion_t *comp;
    uct_cuda_rc_import_t *import; /* NULL for this process's own memory */
    CUevent event;     /* If set, reports completion instead of the counter */
    uint64_t sn;       /* Sequence number within the interface */
    uint32_t epoch;    /* Number of fences before the operation */
    uint16_t commands; /* Commands that it put in the driver's launch queue */
    uint16_t num_segs : 14; /* Segments that it added to the batch */
    uint16_t is_listed : 1; /* Elements of a scatter-gather list */
    uint16_t has_ref : 1;   /* Else a later operation references the import */
    ucs_status_t status;    /* Error that kept it out of the launch, if any */
} uct_cuda_rc_op_t;

/* What a stream carries. All but DIRECT are the stager's. */
typedef enum {
    UCT_CUDA_RC_PATH_DIRECT,
    UCT_CUDA_RC_PATH_UPLOAD,   /* Batches copy from pinned memory to the GPU */
    UCT_CUDA_RC_PATH_DOWNLOAD, /* Batches copy from the GPU to pinned memory */
    UCT_CUDA_RC_PATH_OTHER,    /* Batches stay on the GPU, as with DIRECT */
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
    uint8_t is_batched; /* Else the copy gets a memcpy of its own */
    uint8_t is_on_one_gpu;
    uint8_t kernel_side;   /* The side that only a kernel can reach, if any */
    uint8_t pageable_side; /* The side in pageable host memory, if any */

    /* Set for a memcpy between two GPUs */
    CUcontext dst_context;
    CUcontext src_context;
} uct_cuda_rc_copy_t;

/* A CUDA stream and its operations, which complete in order. They are numbered
 * as they are posted, modulo 2^32, and always:
 *     completed <= *comp_counter->host <= launched <= posted
 *
 * Only the thread that is inside the interface uses a stream, except where a
 * field says otherwise. */
typedef struct {
    uint32_t completed;
    uint32_t launched;
    uint32_t posted;
    uint32_t posted_at_progress; /* `posted` at the last progress call */
    uint32_t num_flushes;        /* Endpoint flushes since that call */
    uint32_t commands; /* Driver commands of all outstanding operations */
    uint32_t ops_mask;
    uct_cuda_rc_comp_counter_t *comp_counter; /* The pointer is constant */
    int has_kernel;      /* Else only memcpys are used, each with an event */
    ucs_status_t status; /* Why the operations past the counter will fail */
    uint64_t batched_bytes;
    uint32_t num_appended; /* List elements in the batch that began no operation
                            */
    uint64_t batched_at;
    uint64_t launched_at;
    int may_detour; /* Whether the current batch may take the detour */
    uct_cuda_rc_detour_t detour;
    uct_cuda_rc_replay_t replay;
    uint64_t moved_at; /* Last health check, or last post to an idle stream */
    const uct_cuda_rc_iface_config_t *config;
    uct_cuda_rc_context_t *context;
    unsigned index; /* Among the interface's streams in this context */
    uct_cuda_rc_path_t path;
    /* These two are under uct_cuda_rc_callbacks.lock. A parked helper stream is
     * one that waits for this stream. */
    uct_cuda_rc_node_t node;
    int is_parked;
    CUstream handle;
    uct_cuda_rc_queue_t queue; /* Under the context's queues_lock */

    /* During a burst, progress on other threads reads only these two, so they
     * lie apart from the fields that a post writes */
    uct_cuda_rc_burst_t burst;
    ucs_list_link_t link;

    struct {
        CUstream helper; /* Runs the callbacks, so that they delay no copy */
        ucx_cuda_eventfd_t *eventfd; /* Constant; the callback signals it */
        atomic_int is_pending;       /* A stream callback has yet to run */
        atomic_int saw_error;

        uct_cuda_rc_poll_entry_t poll_entry; /* Shared with the poll thread */
    } wakeup;

    /* Completion counter of a stream without a kernel, written by the host */
    struct {
        uct_cuda_rc_comp_counter_t comp_counter;
        _Atomic uint32_t word;
    } unpinned;

    /* A ring. An operation with an event counts as two commands or more, so
     * MAX_COMMANDS bounds the events in use. A list can exceed that, and an
     * event that is recorded again then reports its earlier operation late. */
    CUevent events[UCT_CUDA_RC_MAX_COMMANDS / 2];
    unsigned next_event;

    uct_cuda_rc_copy_t sliced;   /* Rest of the newest operation; see slice.h */
    ucx_cuda_copy_batch_t batch; /* Copies that are posted but not launched */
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
            stream->config->max_outstanding) ||
           (stream->sliced.length > 0) ||
           (stream->commands >= UCT_CUDA_RC_MAX_COMMANDS) ||
           (stream->status != UCS_OK);
}

/* The operations that the GPU has not completed will fail with this status */
static inline void uct_cuda_rc_stream_fail(uct_cuda_rc_stream_t *stream,
                                           ucs_status_t status)
{
    if (stream->status == UCS_OK) {
        stream->status = status;
    }

    stream->batch.num_segs = 0;
    stream->sliced.length  = 0;
    stream->batched_bytes  = 0;
    stream->num_appended   = 0;
    stream->launched       = stream->posted;
}

#endif
