/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "stream.h"
#include "launch.h"
#include "slice.h"

#include <common/invariant.h>
#include <common/clock.h>
#include <ucs/sys/math.h>
#include <uct/cuda_ipc_rc/base/counters.h>
#include <uct/cuda_ipc_rc/base/slow_path.h>

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

/* Limits on a batch, since its oldest copy completes only with the whole
 * batch */
#define UCT_CUDA_RC_MAX_BATCH_BYTES         (64 * UCS_MBYTE)
#define UCT_CUDA_RC_MAX_STAGING_BATCH_BYTES UCS_MBYTE

#define UCT_CUDA_RC_PREFETCH_DISTANCE 8

/* A trickle of copies keeps a batch growing, but no longer than this */
#define UCT_CUDA_RC_MAX_BATCHING_TIME (50 * UCX_CUDA_USEC)

/* A kernel that faults never writes the completion counter, so query the stream
 * after this long */
#define UCT_CUDA_RC_OVERDUE_TIME (10 * UCX_CUDA_MSEC)

#define UCT_CUDA_RC_WARNING_TIME (10 * UCX_CUDA_SEC)

ucs_status_t uct_cuda_rc_stream_create_handle(CUstream *handle_p)
{
    ucs_status_t status;
    CUstream handle;

    /* Run ahead of the program's kernels, since a peer is waiting. CUDA clamps
     * the priority to the highest that the device has. */
    status = UCX_CUDA_CALL(cuStreamCreateWithPriority, &handle,
                           CU_STREAM_NON_BLOCKING, INT16_MIN);
    if (status == UCS_OK) {
        *handle_p = handle;
    }

    return status;
}

static ucs_status_t
uct_cuda_rc_stream_get_comp_counter(uct_cuda_rc_stream_t *stream)
{
    uct_cuda_rc_pinned_t *pinned = &stream->context->pinned;
    ucs_status_t status;

    status = uct_cuda_rc_comp_counter_get(pinned, &stream->comp_counter);
    if (status != UCS_OK) {
        return status;
    }

    status = UCX_CUDA_TRY(cuStreamWriteValue32, stream->handle,
                          stream->comp_counter->blocks_done, 0, 0);
    if (status != UCS_OK) {
        uct_cuda_rc_comp_counter_put(pinned, stream->comp_counter);
    }
    return status;
}

static ucs_status_t uct_cuda_rc_stream_open(uct_cuda_rc_stream_t *stream)
{
    const ucs_status_t status = uct_cuda_rc_stream_create_handle(
            &stream->handle);

    if (status != UCS_OK) {
        return status;
    }

    stream->has_kernel = stream->context->has_kernel &&
                         (uct_cuda_rc_stream_get_comp_counter(stream) ==
                          UCS_OK);
    if (!stream->has_kernel) {
        uct_cuda_rc_slow_path_report_failure(UCT_CUDA_RC_FAILED_KERNEL);
        stream->unpinned.comp_counter.host = &stream->unpinned.word;
        stream->comp_counter               = &stream->unpinned.comp_counter;
    }

    atomic_store(stream->comp_counter->host, 0);
    stream->wakeup.poll_entry.context      = stream->context;
    stream->wakeup.poll_entry.comp_counter = stream->comp_counter;
    ucs_list_head_init(&stream->wakeup.poll_entry.link);
    stream->batch.comp_counter = stream->comp_counter->device;
    stream->batch.blocks_done  = stream->comp_counter->blocks_done;
    return UCS_OK;
}

ucs_status_t uct_cuda_rc_stream_create(uct_cuda_rc_context_t *context,
                                       const uct_cuda_rc_iface_config_t *config,
                                       uct_cuda_rc_stream_t **stream_p)
{
    uct_cuda_rc_stream_t *stream;
    ucx_cuda_scope_t scope;
    ucs_status_t status;
    size_t ring_size = 2 * UCT_CUDA_RC_MAX_SGL;

    while (ring_size < config->max_outstanding + UCT_CUDA_RC_MAX_SGL) {
        ring_size *= 2;
    }

    stream = calloc(1, sizeof(*stream) + (ring_size * sizeof(stream->ops[0])));
    if (stream == NULL) {
        ucs_error("no memory for a stream of %zu operations", ring_size);
        return UCS_ERR_NO_MEMORY;
    }

    stream->ops_mask              = ring_size - 1;
    stream->config                = config;
    stream->context               = context;
    stream->detour.mode           = config->detour;
    stream->replay.launches_to_go = config->graph_after;

    status = uct_cuda_rc_context_enter(context, &scope);
    if (status == UCS_OK) {
        status = uct_cuda_rc_stream_open(stream);
        ucx_cuda_leave(&scope);
    }

    if (status != UCS_OK) {
        free(stream);
        return status;
    }

    stream->queue.handle = stream->handle;
    uct_cuda_rc_context_add_queue(context, &stream->queue);
    uct_cuda_rc_count(UCT_CUDA_RC_STREAMS_OPEN, 1);
    *stream_p = stream;
    return UCS_OK;
}

void uct_cuda_rc_stream_destroy(uct_cuda_rc_stream_t *stream)
{
    UCX_CUDA_ASSERT(uct_cuda_rc_stream_outstanding(stream) == 0);
    ucx_cuda_scope_t scope;

    uct_cuda_rc_context_remove_queue(stream->context, &stream->queue);
    if (uct_cuda_rc_context_enter(stream->context, &scope) == UCS_OK) {
        /* Nothing may still write the counter when another stream reuses it */
        UCX_CUDA_CLEANUP(cuStreamSynchronize, stream->handle);
        UCX_CUDA_CLEANUP(cuStreamDestroy, stream->handle);
        uct_cuda_rc_replay_cleanup(&stream->replay);
        for (size_t i = 0; (i < ucs_static_array_size(stream->events)) &&
                           (stream->events[i] != NULL);
             ++i) {
            UCX_CUDA_CLEANUP(cuEventDestroy, stream->events[i]);
        }
        ucx_cuda_leave(&scope);
    }

    uct_cuda_rc_detour_cleanup(&stream->detour, stream->context);
    if (stream->has_kernel) {
        uct_cuda_rc_comp_counter_put(&stream->context->pinned,
                                     stream->comp_counter);
    }

    uct_cuda_rc_count(UCT_CUDA_RC_STREAMS_OPEN, -1);
    free(stream);
}

void uct_cuda_rc_stream_launch(uct_cuda_rc_stream_t *stream)
{
    if (stream->launched != stream->posted) {
        uct_cuda_rc_launch(stream, NULL, 0);
    }
}

void uct_cuda_rc_stream_flush_soon(uct_cuda_rc_stream_t *stream)
{
    uct_cuda_rc_burst_end(&stream->burst);
    stream->num_flushes += (uct_cuda_rc_stream_outstanding(stream) > 0);
    if ((stream->num_flushes <= 1) ||
        (uct_cuda_rc_stream_gpu_completed(stream) == stream->launched)) {
        uct_cuda_rc_stream_launch(stream);
    }
}

static void uct_cuda_rc_stream_push(uct_cuda_rc_stream_t *stream,
                                    const uct_cuda_rc_op_t *op,
                                    unsigned num_segs)
{
    uct_cuda_rc_op_t *slot     = uct_cuda_rc_stream_op(stream, stream->posted);
    uct_cuda_rc_op_t *previous = uct_cuda_rc_stream_op(stream,
                                                       stream->posted - 1);

    /* Consecutive operations on one import share a reference: the last has
     * it */
    if ((uct_cuda_rc_stream_outstanding(stream) > 0) &&
        (previous->import == op->import)) {
        previous->has_ref = 0;
    } else if (op->import != NULL) {
        uct_cuda_rc_import_ref(op->import);
    }

    /* By fields: a wide load of what narrow stores have just written stalls */
    *slot = (uct_cuda_rc_op_t){.ep        = op->ep,
                               .comp      = op->comp,
                               .import    = op->import,
                               .sn        = op->sn,
                               .epoch     = op->epoch,
                               .num_segs  = num_segs,
                               .is_listed = op->is_listed,
                               .has_ref   = (op->import != NULL)};
    ++stream->posted;
    uct_cuda_rc_stream_assert_order(stream);
}

static uint64_t
uct_cuda_rc_stream_max_batch_bytes(const uct_cuda_rc_stream_t *stream)
{
    return uct_cuda_rc_stream_is_staging(stream) ?
                   UCT_CUDA_RC_MAX_STAGING_BATCH_BYTES :
                   UCT_CUDA_RC_MAX_BATCH_BYTES;
}

/* A large batch saves launches, but holds its first copies back. So it is for a
 * list, or for a caller that has left as many operations uncollected. */
static int
uct_cuda_rc_stream_takes_large_batch(const uct_cuda_rc_stream_t *stream,
                                     const uct_cuda_rc_op_t *op)
{
    return (op->is_listed || (stream->launched - stream->completed >=
                              UCX_CUDA_COPY_MAX_LARGE_SEGS)) &&
           stream->has_kernel && !uct_cuda_rc_stream_is_staging(stream);
}

void uct_cuda_rc_stream_post(uct_cuda_rc_stream_t *stream,
                             const uct_cuda_rc_op_t *op,
                             const uct_cuda_rc_copy_t *copies,
                             size_t num_copies)
{
    const int is_large      = uct_cuda_rc_stream_takes_large_batch(stream, op);
    const uint32_t max_segs = is_large ? stream->context->kernel.max_segs :
                                         UCX_CUDA_COPY_MAX_SEGS;
    const uint32_t batch_size = is_large ? max_segs :
                                           stream->config->batch_size;
    uint32_t num_memcpys      = 0;
    int is_first, is_lone;

    for (size_t i = 0; i < num_copies; ++i) {
        num_memcpys += !copies[i].is_batched;
    }

    /* The copies of one kernel run in no order, so a fence ends the batch. A
     * memcpy ends it too, since the batched copies would wait behind it. */
    if ((num_memcpys > 0) || (stream->batch.num_segs + num_copies > max_segs) ||
        (uct_cuda_rc_stream_op(stream, stream->posted - 1)->epoch !=
         op->epoch)) {
        uct_cuda_rc_stream_launch(stream);
    }

    is_first = (stream->launched == stream->posted);
    is_lone  = is_first &&
              (uct_cuda_rc_stream_gpu_completed(stream) == stream->posted);
    uct_cuda_rc_stream_push(stream, op, num_copies - num_memcpys);
    if (ucs_unlikely(stream->status != UCS_OK)) {
        uct_cuda_rc_stream_fail(stream, stream->status);
        return;
    }

    stream->may_detour |= is_first;
    for (size_t i = 0; i < num_copies; ++i) {
        ucs_trace_data("stream %p: posted operation %u: %zu bytes from 0x%llx "
                       "to 0x%llx",
                       stream, stream->posted - 1, copies[i].length,
                       copies[i].src, copies[i].dst);
        stream->batched_bytes += copies[i].length;
        stream->may_detour &= copies[i].is_batched && copies[i].is_on_one_gpu;
        if (copies[i].is_batched) {
            ucx_cuda_copy_batch_add(&stream->batch, copies[i].dst,
                                    copies[i].src, copies[i].length);
        }
    }

    if (is_first) {
        stream->batched_at = ucx_cuda_now();
        uct_cuda_rc_burst_measure(&stream->burst, stream->posted,
                                  stream->batched_at);
    } else if (stream->posted - stream->burst.first >=
               UCT_CUDA_RC_BURST_LENGTH) {
        uct_cuda_rc_burst_measure(&stream->burst, stream->posted,
                                  ucx_cuda_now());
    }
    if (is_lone) {
        stream->moved_at = stream->batched_at;
    }

    if (ucs_unlikely(copies[0].pageable_side != UCT_CUDA_RC_SIDE_NONE) &&
        (copies[0].length > UCT_CUDA_RC_SLICE_SIZE) && (num_copies == 1) &&
        !op->is_listed) {
        stream->sliced = copies[0];
        uct_cuda_rc_stream_launch(stream);
    } else if ((num_memcpys > 0) ||
               (stream->batched_bytes >=
                uct_cuda_rc_stream_max_batch_bytes(stream)) ||
               (!op->is_listed &&
                (is_lone || (stream->batch.num_segs >= batch_size)))) {
        uct_cuda_rc_launch(stream, copies, num_copies);
    }
}

int uct_cuda_rc_stream_append(uct_cuda_rc_stream_t *stream, CUdeviceptr dst,
                              CUdeviceptr src, size_t length)
{
    uct_cuda_rc_op_t *op = uct_cuda_rc_stream_op(stream, stream->posted - 1);

    UCX_CUDA_ASSERT((stream->launched != stream->posted) && op->is_listed);
    if (stream->batched_bytes + length >= UCT_CUDA_RC_MAX_BATCH_BYTES) {
        return 0;
    }

    if (!ucx_cuda_copy_batch_join(&stream->batch, dst, src, length)) {
        if (stream->batch.num_segs == stream->context->kernel.max_segs) {
            return 0;
        }

        ucx_cuda_copy_batch_add(&stream->batch, dst, src, length);
        ++op->num_segs;
    }

    ucs_trace_data("stream %p: appended to operation %u: %zu bytes from 0x%llx "
                   "to 0x%llx",
                   stream, stream->posted - 1, length, src, dst);
    stream->batched_bytes += length;
    ++stream->num_appended;
    return 1;
}

/* UCS_INPROGRESS while the GPU still has work of this stream */
static ucs_status_t uct_cuda_rc_stream_query(const uct_cuda_rc_stream_t *stream,
                                             ucs_log_level_t level)
{
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    status = uct_cuda_rc_context_enter(stream->context, &scope);
    if (status != UCS_OK) {
        return status;
    }

    status = UCX_CUDA_QUERY(level, UCT_CUDA_RC_FAULT_SUBJECT,
                            cuStreamQuery(stream->handle));
    ucx_cuda_leave(&scope);
    return status;
}

/* Fails the stream if the driver reports a fault, or if the stream is idle but
 * its completion counter is behind. Returns whether work is still running. */
static int uct_cuda_rc_stream_check(uct_cuda_rc_stream_t *stream,
                                    ucs_log_level_t level)
{
    const ucs_status_t status = uct_cuda_rc_stream_query(stream, level);
    uint32_t gpu_completed;

    if (status == UCS_INPROGRESS) {
        return 1;
    }

    if (status != UCS_OK) {
        uct_cuda_rc_stream_fail(stream, status);
        return 0;
    }

    do {
        gpu_completed = uct_cuda_rc_stream_gpu_completed(stream);
        uct_cuda_rc_launch_check_events(stream);
    } while (gpu_completed != uct_cuda_rc_stream_gpu_completed(stream));

    if ((gpu_completed != stream->launched) && (stream->status == UCS_OK)) {
        ucs_error("a stream is idle, but its copies have not reported "
                  "completion");
        uct_cuda_rc_stream_fail(stream, UCS_ERR_IO_ERROR);
    }
    return 0;
}

int uct_cuda_rc_stream_observe(uct_cuda_rc_stream_t *stream, uint64_t now)
{
    uint32_t gpu_completed;

    uct_cuda_rc_launch_check_events(stream);
    gpu_completed = uct_cuda_rc_stream_gpu_completed(stream);
    uct_cuda_rc_path_policy_observe(&stream->detour.policy, now, gpu_completed);
    return gpu_completed != stream->completed;
}

int uct_cuda_rc_stream_poll(uct_cuda_rc_stream_t *stream)
{
    const uint64_t now = ucx_cuda_now();
    /* A flush waits for the batch, or the peer that stages the other half */
    const int is_awaited = (stream->num_flushes > 1) ||
                           uct_cuda_rc_stream_is_staging(stream);

    uct_cuda_rc_stream_observe(stream, now);
    if ((stream->posted == stream->posted_at_progress) || is_awaited ||
        (now - stream->batched_at > UCT_CUDA_RC_MAX_BATCHING_TIME)) {
        uct_cuda_rc_stream_launch(stream);
    }
    stream->posted_at_progress = stream->posted;
    stream->num_flushes        = 0;

    if ((stream->status == UCS_OK) &&
        ((now - stream->moved_at > UCT_CUDA_RC_OVERDUE_TIME) ||
         stream->wakeup.saw_error)) {
        stream->moved_at         = now;
        stream->wakeup.saw_error = 0;
        (void)uct_cuda_rc_stream_check(stream, UCS_LOG_LEVEL_ERROR);
    }

    return stream->launched != stream->posted;
}

int uct_cuda_rc_stream_pop(uct_cuda_rc_stream_t *stream, uct_cuda_rc_op_t *op,
                           ucs_status_t *status_p)
{
    *status_p = UCS_OK;
    if (uct_cuda_rc_stream_outstanding(stream) == 0) {
        return 0;
    }

    if (uct_cuda_rc_stream_gpu_completed(stream) == stream->completed) {
        /* Copies launched before a failure may still be using their buffers */
        if ((stream->status == UCS_OK) ||
            (uct_cuda_rc_stream_query(stream, UCS_LOG_LEVEL_DEBUG) ==
             UCS_INPROGRESS)) {
            return 0;
        }

        uct_cuda_rc_launch_check_events(stream);
        if (uct_cuda_rc_stream_gpu_completed(stream) == stream->completed) {
            atomic_store(stream->comp_counter->host, stream->completed + 1);
            *status_p = stream->status;
        }
    }

    /* After a long burst, the caller's requests have left the CPU cache */
    ucs_write_prefetch(
            uct_cuda_rc_stream_op(stream, stream->completed +
                                                  UCT_CUDA_RC_PREFETCH_DISTANCE)
                    ->comp);

    *op = *uct_cuda_rc_stream_op(stream, stream->completed++);
    uct_cuda_rc_stream_assert_order(stream);
    UCX_CUDA_ASSERT(stream->commands >= op->commands);
    stream->commands -= op->commands;
    *status_p = (op->status != UCS_OK) ? op->status : *status_p;
    ucs_trace_req("stream %p: completed operation %u: %s", stream,
                  stream->completed - 1, ucs_status_string(*status_p));
    if (uct_cuda_rc_stream_outstanding(stream) == 0) {
        /* Not every CUDA error is sticky, so let the next operation try */
        stream->status = UCS_OK;
    }

    return 1;
}

/* There is no timeout: a copy that still runs could write a freed buffer */
void uct_cuda_rc_stream_wait(uct_cuda_rc_stream_t *stream, uint32_t end)
{
    const uint64_t since = ucx_cuda_now();
    int has_warned       = 0;

    while (UCS_CIRCULAR_COMPARE32(uct_cuda_rc_stream_gpu_completed(stream), <,
                                  end)) {
        /* A single failed query does not prove that the copies have stopped */
        const int had_failed  = (stream->status != UCS_OK);
        const uint64_t waited = ucx_cuda_now() - since;

        uct_cuda_rc_stream_launch(stream);

        /* The counter of a failed stream will not advance any further */
        if (!uct_cuda_rc_stream_check(stream, UCS_LOG_LEVEL_DIAG) &&
            had_failed) {
            return;
        }

        if ((waited > UCT_CUDA_RC_WARNING_TIME) && !has_warned) {
            ucs_warn("closing an endpoint or interface has waited 10 s for "
                     "cuda_rc's copies; other GPU work of this process holds "
                     "them up");
            has_warned = 1;
        }

        uct_cuda_rc_launch_check_events(stream);
        if ((waited > UCT_CUDA_RC_OVERDUE_TIME) &&
            (stream->sliced.length == 0)) {
            usleep(1000);
        } else {
            sched_yield();
        }
    }
}
