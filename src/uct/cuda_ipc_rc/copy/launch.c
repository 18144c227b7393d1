/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "launch.h"
#include "bounce.h"
#include "slice.h"

#include <common/invariant.h>
#include <common/clock.h>
#include <common/trace.h>
#include <uct/cuda_ipc_rc/base/counters.h>
#include <uct/cuda_ipc_rc/cuda/engine.h>

#include <inttypes.h>

#define UCT_CUDA_RC_MAX_COUNTER_BACKLOG (128 * UCS_KBYTE)

/* A kernel's parameter takes room in the driver's queue too */
#define UCT_CUDA_RC_LARGE_BATCH_COMMANDS \
    (UCX_CUDA_COPY_MAX_LARGE_SEGS / UCX_CUDA_COPY_MAX_SEGS)

static uct_cuda_rc_op_t *uct_cuda_rc_launch_newest(uct_cuda_rc_stream_t *stream)
{
    return uct_cuda_rc_stream_op(stream, stream->posted - 1);
}

static void uct_cuda_rc_launch_count_commands(uct_cuda_rc_stream_t *stream,
                                              unsigned commands)
{
    uct_cuda_rc_launch_newest(stream)->commands += commands;
    stream->commands += commands;
}

/* Removes the copies of failed operations from the batch */
static void uct_cuda_rc_launch_leave_out(uct_cuda_rc_stream_t *stream)
{
    const ucx_cuda_copy_seg_t *seg = stream->batch.segs;

    stream->batch.num_segs = 0;
    for (uint32_t number = stream->launched; number != stream->posted;
         ++number) {
        const uct_cuda_rc_op_t *op = uct_cuda_rc_stream_op(stream, number);

        for (unsigned i = 0; i < op->num_segs; ++i, ++seg) {
            if (op->status == UCS_OK) {
                ucx_cuda_copy_batch_add(&stream->batch, seg->dst, seg->src,
                                        seg->length);
            }
        }
    }

    /* The batch may now be empty and get only an event, but the ring of events
     * is sized for two commands per event */
    uct_cuda_rc_launch_count_commands(stream, 1);
}

/* An owner may have freed its buffer, or died, since the copies were batched */
static void uct_cuda_rc_launch_pin_imports(uct_cuda_rc_stream_t *stream)
{
    ucs_status_t status = UCS_OK;
    int has_failures    = 0;

    /* Backwards, as the last of a run of operations has the import's
     * reference */
    for (uint32_t number = stream->posted; number-- != stream->launched;) {
        uct_cuda_rc_op_t *op = uct_cuda_rc_stream_op(stream, number);

        if (op->has_ref) {
            status = uct_cuda_rc_import_pin(op->import, UCT_CUDA_RC_PIN_LAUNCH);
        }
        if (ucs_unlikely((status != UCS_OK) && (op->import != NULL))) {
            op->status   = status;
            has_failures = 1;
        }
    }

    if (ucs_unlikely(has_failures)) {
        ucs_diag("a peer's buffer went away before its copy started");
        uct_cuda_rc_launch_leave_out(stream);
    }
}

static void uct_cuda_rc_launch_unpin_imports(uct_cuda_rc_stream_t *stream)
{
    for (uint32_t number = stream->launched; number != stream->posted;
         ++number) {
        const uct_cuda_rc_op_t *op = uct_cuda_rc_stream_op(stream, number);

        if (op->has_ref && (op->status == UCS_OK)) {
            uct_cuda_rc_import_unpin(op->import, UCT_CUDA_RC_PIN_LAUNCH);
        }
    }
}

/* Reports completion by an event, since a write of the completion counter would
 * idle the GPU for 3 us between two copies */
static ucs_status_t uct_cuda_rc_launch_event(uct_cuda_rc_stream_t *stream)
{
    CUevent *event = &stream->events[stream->next_event];
    ucs_status_t status;

    if (*event == NULL) {
        CUevent created;

        status = UCX_CUDA_CALL(cuEventCreate, &created,
                               CU_EVENT_DISABLE_TIMING);
        if (status != UCS_OK) {
            return status;
        }
        *event = created;
    }

    status = UCX_CUDA_CALL(cuEventRecord, *event, stream->handle);
    if (status != UCS_OK) {
        return status;
    }

    uct_cuda_rc_launch_count_commands(stream, 1);
    for (uint32_t number = stream->launched; number != stream->posted;
         ++number) {
        uct_cuda_rc_stream_op(stream, number)->event = *event;
    }

    stream->next_event = (stream->next_event + 1) %
                         ucs_static_array_size(stream->events);
    return UCS_OK;
}

/* The host sees the completion counter sooner than an event. But counter writes
 * halve the copy engines' throughput, so a long backlog uses events. */
static int uct_cuda_rc_launch_takes_counter(const uct_cuda_rc_stream_t *stream)
{
    const uint64_t num_batched = stream->posted - stream->launched;

    /* Only an event tells the driver of the completion too. Until the driver
     * knows, each of the receiver's own waits and pool allocations may take 1.2
     * us longer. A short upload gains more than that as a two-row copy. */
    if ((stream->path == UCT_CUDA_RC_PATH_UPLOAD) &&
        (stream->batched_bytes >= num_batched * UCT_CUDA_RC_PLAIN_UPLOAD_MIN)) {
        return 0;
    }

    /* Estimates the backlog from the mean length of this batch's copies */
    return stream->batched_bytes * uct_cuda_rc_stream_outstanding(stream) <=
           num_batched * UCT_CUDA_RC_MAX_COUNTER_BACKLOG;
}

static ucs_status_t uct_cuda_rc_launch_with_host(uct_cuda_rc_stream_t *stream)
{
    ucs_status_t status = UCS_OK;

    if (stream->batch.num_segs > 0) {
        uct_cuda_rc_launch_count_commands(stream, 2 * stream->batch.num_segs);
        status = uct_cuda_rc_engine_launch(
                &stream->batch, stream->path == UCT_CUDA_RC_PATH_UPLOAD,
                stream->handle);
    }
    if (status != UCS_OK) {
        return status;
    }

    if (!stream->has_kernel || !uct_cuda_rc_launch_takes_counter(stream)) {
        return uct_cuda_rc_launch_event(stream);
    }

    uct_cuda_rc_launch_count_commands(stream, 1);
    return uct_cuda_rc_engine_write_counter(&stream->batch, stream->handle);
}

static ucs_status_t uct_cuda_rc_launch_batch(uct_cuda_rc_stream_t *stream,
                                             int *is_probe_p)
{
    const uint32_t gpu_completed = uct_cuda_rc_stream_gpu_completed(stream);
    unsigned detour_commands     = 0;

    if (stream->may_detour && (stream->commands < UCT_CUDA_RC_MAX_COMMANDS)) {
        detour_commands = uct_cuda_rc_detour_choose(
                &stream->detour, stream->context, &stream->batch,
                (uct_cuda_rc_traffic_point_t){stream->batched_at,
                                              stream->launched},
                gpu_completed, UCT_CUDA_RC_MAX_COMMANDS - stream->commands);
    }

    if (detour_commands > 0) {
        uct_cuda_rc_launch_count_commands(stream, detour_commands);
        uct_cuda_rc_count(UCT_CUDA_RC_DETOURS, stream->batch.num_segs);
        return uct_cuda_rc_detour_launch(&stream->detour, &stream->batch,
                                         stream->handle);
    }

    *is_probe_p = stream->may_detour && (gpu_completed == stream->launched);
    uct_cuda_rc_launch_count_commands(
            stream, (stream->batch.num_segs > UCX_CUDA_COPY_MAX_SEGS) ?
                            UCT_CUDA_RC_LARGE_BATCH_COMMANDS :
                            1);
    uct_cuda_rc_count(UCT_CUDA_RC_KERNEL_LAUNCHES, 1);
    if (uct_cuda_rc_replay_prepare(&stream->replay, stream->context,
                                   &stream->batch, gpu_completed,
                                   stream->launched)) {
        uct_cuda_rc_count(UCT_CUDA_RC_GRAPH_LAUNCHES, 1);
        return uct_cuda_rc_replay_launch(&stream->replay, &stream->batch,
                                         stream->handle);
    }

    return ucx_cuda_copy_batch_launch(&stream->batch, &stream->context->kernel,
                                      stream->handle);
}

/* Only cuMemcpyPeerAsync reaches pool and VMM memory to which the stream's GPU
 * has not been granted access */
static ucs_status_t uct_cuda_rc_launch_memcpy(const uct_cuda_rc_copy_t *copy,
                                              CUstream stream)
{
    return (copy->dst_context == NULL) ?
                   UCX_CUDA_CALL(cuMemcpyAsync, copy->dst, copy->src,
                                 copy->length, stream) :
                   UCX_CUDA_CALL(cuMemcpyPeerAsync, copy->dst,
                                 copy->dst_context, copy->src,
                                 copy->src_context, copy->length, stream);
}

static ucs_status_t uct_cuda_rc_launch_slice(uct_cuda_rc_stream_t *stream,
                                             uct_cuda_rc_copy_t *rest)
{
    uct_cuda_rc_copy_t slice;
    const ucs_status_t status = uct_cuda_rc_slice_take(rest, &slice);

    if (status != UCS_OK) {
        return status;
    }

    /* Count only the last slice: a pageable one has left the driver's queue
     * before the next is enqueued */
    uct_cuda_rc_launch_count_commands(stream, rest->length == 0);
    uct_cuda_rc_count(UCT_CUDA_RC_MEMCPY_LAUNCHES, 1);
    return (slice.kernel_side == UCT_CUDA_RC_SIDE_NONE) ?
                   uct_cuda_rc_launch_memcpy(&slice, stream->handle) :
                   uct_cuda_rc_bounce(stream, &slice);
}

static ucs_status_t uct_cuda_rc_launch_memcpys(uct_cuda_rc_stream_t *stream,
                                               const uct_cuda_rc_copy_t *copies,
                                               size_t num_copies)
{
    ucs_status_t status = UCS_OK;

    if (ucs_unlikely(stream->sliced.length > 0)) {
        return uct_cuda_rc_launch_slice(stream, &stream->sliced);
    }

    for (size_t i = 0; i < num_copies; ++i) {
        uct_cuda_rc_copy_t rest = copies[i];

        while (!rest.is_batched && (rest.length > 0) && (status == UCS_OK)) {
            status = uct_cuda_rc_launch_slice(stream, &rest);
        }
    }

    return status;
}

/* Enqueues the batch, if any, and the counter write or event that follows */
static ucs_status_t
uct_cuda_rc_launch_batch_or_event(uct_cuda_rc_stream_t *stream, int *is_probe_p)
{
    stream->batch.comp_value = stream->posted;
    if (uct_cuda_rc_stream_has_host_side(stream)) {
        return uct_cuda_rc_launch_with_host(stream);
    }

    return (stream->batch.num_segs > 0) ?
                   uct_cuda_rc_launch_batch(stream, is_probe_p) :
                   uct_cuda_rc_launch_event(stream);
}

void uct_cuda_rc_launch(uct_cuda_rc_stream_t *stream,
                        const uct_cuda_rc_copy_t *copies, size_t num_copies)
{
    const uint32_t num_ops = stream->posted - stream->launched;
    ucx_cuda_scope_t scope;
    ucs_status_t status;
    int is_probe = 0;

    UCX_CUDA_ASSERT(num_ops > 0);
    /* A pageable memcpy would block this thread until earlier copies
     * complete */
    if (ucs_unlikely(stream->sliced.length > 0) &&
        (uct_cuda_rc_stream_gpu_completed(stream) != stream->launched)) {
        return;
    }

    status = uct_cuda_rc_context_enter(stream->context, &scope);
    if (status == UCS_OK) {
        ucx_cuda_trace_push("cuda_rc batch", num_ops);
        uct_cuda_rc_launch_pin_imports(stream);
        if (uct_cuda_rc_launch_newest(stream)->status == UCS_OK) {
            status = uct_cuda_rc_launch_memcpys(stream, copies, num_copies);
        } else {
            stream->sliced.length = 0;
        }

        if ((status == UCS_OK) && (stream->sliced.length == 0)) {
            status = uct_cuda_rc_launch_batch_or_event(stream, &is_probe);
        }
        uct_cuda_rc_launch_unpin_imports(stream);
        ucx_cuda_trace_pop();
        ucx_cuda_leave(&scope);
    }

    if (status != UCS_OK) {
        uct_cuda_rc_stream_fail(stream, status);
        return;
    }

    if (ucs_unlikely(stream->sliced.length > 0)) {
        return;
    }

    stream->launched_at = ucx_cuda_now();
    if (is_probe) {
        uct_cuda_rc_path_policy_start_probe(
                &stream->detour.policy,
                (uct_cuda_rc_traffic_point_t){stream->launched_at,
                                              stream->launched},
                stream->posted, stream->batched_bytes);
    }
    ucs_trace_req("stream %p: launched operations %u to %u, %" PRIu64 " bytes",
                  stream, stream->launched, stream->posted - 1,
                  stream->batched_bytes);
    stream->launched = stream->posted;
    uct_cuda_rc_stream_assert_order(stream);

    if (uct_cuda_rc_stream_is_staging(stream)) {
        uct_cuda_rc_count(UCT_CUDA_RC_STAGING_COPIES, num_ops);
    } else {
        uct_cuda_rc_count(UCT_CUDA_RC_COPIES, num_ops + stream->num_appended);
        uct_cuda_rc_count(UCT_CUDA_RC_BYTES, stream->batched_bytes);
    }
    stream->batched_bytes = 0;
    stream->num_appended  = 0;
}

/* Querying a completed event takes 1.5 us, ten times as long as a pending one.
 * So start at the newest operation, halve the distance to the oldest at each
 * step, and stop at the first that has completed. That covers at least half of
 * the completed operations. */
static ucs_status_t
uct_cuda_rc_launch_find_completed(uct_cuda_rc_stream_t *stream,
                                  uint32_t gpu_completed, uint32_t *number_p)
{
    const ucs_log_level_t level = (stream->status == UCS_OK) ?
                                          UCS_LOG_LEVEL_ERROR :
                                          UCS_LOG_LEVEL_DEBUG;
    uint32_t distance           = stream->launched - 1 - gpu_completed;
    CUevent event, queried = NULL;
    ucs_status_t status;

    for (;; distance /= 2) {
        event = uct_cuda_rc_stream_op(stream, gpu_completed + distance)->event;
        if ((event != NULL) && (event != queried)) {
            queried = event;
            status  = UCX_CUDA_QUERY(level, UCT_CUDA_RC_FAULT_SUBJECT,
                                     cuEventQuery(event));
            if (status != UCS_INPROGRESS) {
                *number_p = gpu_completed + distance;
                return status;
            }
        }
        if (distance == 0) {
            return UCS_INPROGRESS;
        }
    }
}

/* Returns the first operation after `number` that does not share its event */
static uint32_t uct_cuda_rc_launch_end_of_event(uct_cuda_rc_stream_t *stream,
                                                uint32_t number)
{
    CUevent event = uct_cuda_rc_stream_op(stream, number)->event;

    while ((number != stream->launched) &&
           (uct_cuda_rc_stream_op(stream, number)->event == event)) {
        ++number;
    }

    return number;
}

void uct_cuda_rc_launch_check_events(uct_cuda_rc_stream_t *stream)
{
    uint32_t gpu_completed = uct_cuda_rc_stream_gpu_completed(stream);
    ucx_cuda_scope_t scope;
    ucs_status_t status;
    uint32_t number;

    if ((gpu_completed == stream->launched) ||
        (uct_cuda_rc_stream_op(stream, gpu_completed)->event == NULL)) {
        return;
    }

    /* Querying an event needs its context alive, but not current */
    status = uct_cuda_rc_context_is_alive(stream->context) ?
                     ucx_cuda_relax(&scope) :
                     UCS_ERR_NO_DEVICE;
    if (status != UCS_OK) {
        uct_cuda_rc_stream_fail(stream, status);
        return;
    }

    status = uct_cuda_rc_launch_find_completed(stream, gpu_completed, &number);
    ucx_cuda_unrelax(&scope);
    if (status == UCS_OK) {
        /* This fails only if the GPU has advanced the counter meanwhile */
        atomic_compare_exchange_strong(
                stream->comp_counter->host, &gpu_completed,
                uct_cuda_rc_launch_end_of_event(stream, number));
    } else if (status != UCS_INPROGRESS) {
        uct_cuda_rc_stream_fail(stream, status);
    }
}
