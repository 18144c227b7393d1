/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "stager_copy.h"
#include "blocking.h"
#include "stager_types.h"
#include "stager_md.h"

#include <common/pointer.h>
#include <uct/cuda_ipc_rc/iface/lifecycle.h>
#include <uct/cuda_ipc_rc/iface/post.h>

#include <stdlib.h>

/* Batching gains nothing for a longer copy, as the GPU is then the
 * bottleneck */
#define UCT_CUDA_RC_STAGER_MAX_BATCHED (256 * UCS_KBYTE)

/* One copy between a staging buffer and the program's */
typedef struct {
    uct_completion_t comp;
    uct_completion_t *ucp_comp;
    uct_cuda_rc_ep_t *ep;
    uct_cuda_rc_direction_t direction;
    uct_cuda_rc_copy_t copy;
    uct_cuda_rc_piece_t piece; /* The program's buffer */
    ucs_list_link_t link;      /* In the stager's failed_jobs */
} uct_cuda_rc_job_t;

static uint64_t uct_cuda_rc_job_staging(const uct_cuda_rc_job_t *job)
{
    return (job->direction == UCT_CUDA_RC_PUT) ? job->copy.src : job->copy.dst;
}

/* Whether to alternate between two streams. One stream idles between memcpys on
 * the GPU, and between short copies of managed memory. For other copies a
 * second stream gains nothing, and delays the first. */
static int uct_cuda_rc_job_takes_turns(const uct_cuda_rc_job_t *job,
                                       uct_cuda_rc_path_t path)
{
    return (path == UCT_CUDA_RC_PATH_OTHER) ?
                   !job->copy.is_batched :
                   (job->copy.is_batched &&
                    !job->piece.allocation.suits_kernel);
}

/* UCP cannot wait for room, so a path gets another stream whenever all are
 * full */
static ucs_status_t uct_cuda_rc_job_find_room(uct_cuda_rc_job_t *job,
                                              uct_cuda_rc_path_t path)
{
    uct_cuda_rc_ep_t *ep       = job->ep;
    uct_cuda_rc_iface_t *iface = uct_cuda_rc_iface_of(ep->super.iface);
    unsigned index             = path;
    ucs_status_t status;

    if (uct_cuda_rc_job_takes_turns(job, path)) {
        index += (iface->next_sn % 2) * UCT_CUDA_RC_NUM_PATHS;
    }

    for (;; index += UCT_CUDA_RC_NUM_PATHS) {
        status = uct_cuda_rc_iface_get_stream(
                iface, job->piece.allocation.context, index, &ep->stream);
        if (status != UCS_OK) {
            return status;
        }

        ep->stream->path = path;
        if (!uct_cuda_rc_stream_is_full(ep->stream)) {
            job->copy.is_batched &= ep->stream->has_kernel;
            return UCS_OK;
        }
    }
}

/* A staging buffer on the GPU can use the kernel and the detour, as a peer's
 * buffer does */
static ucs_status_t uct_cuda_rc_job_try_kernel(uct_cuda_rc_job_t *job)
{
    const uct_cuda_rc_context_t *context = job->piece.allocation.context;
    uct_cuda_rc_piece_t staging = {.address = uct_cuda_rc_job_staging(job),
                                   .length  = job->copy.length};
    uct_cuda_rc_piece_t own     = job->piece;
    ucs_status_t status;

    status = uct_cuda_rc_piece_query(&own);
    if (status != UCS_OK) {
        return status;
    }

    status               = uct_cuda_rc_piece_query(&staging);
    job->copy.is_batched = own.allocation.suits_kernel &&
                           staging.allocation.suits_kernel &&
                           (own.allocation.context == context) &&
                           (staging.allocation.context == context);
    job->copy.is_on_one_gpu = job->copy.is_batched;
    return status;
}

/* Sets ep->stream */
static ucs_status_t uct_cuda_rc_job_route(uct_cuda_rc_job_t *job)
{
    uct_cuda_rc_stager_t *stager = uct_cuda_rc_stager_of(job->ep->super.iface);
    const uct_cuda_rc_iface_t *iface = &stager->super;
    const int is_short = (job->copy.length <= UCT_CUDA_RC_STAGER_MAX_BATCHED);
    const uint64_t staging  = uct_cuda_rc_job_staging(job);
    uct_cuda_rc_path_t path = UCT_CUDA_RC_PATH_OTHER;
    unsigned staging_type;
    ucs_status_t status;

    if (!uct_cuda_rc_piece_lookup(job->ep, &job->piece)) {
        status = uct_cuda_rc_stager_cache_locate(
                &stager->cache, stager->super.ucx, &job->piece);
        if (status != UCS_OK) {
            return status;
        }
    }

    status = uct_cuda_rc_stager_cache_staging_type(
            &stager->cache, iface->super.md, staging, &staging_type);
    if (status != UCS_OK) {
        return status;
    }

    if (staging_type == CU_MEMORYTYPE_HOST) {
        job->copy.is_batched = is_short;
        path = (job->direction == UCT_CUDA_RC_PUT) ? UCT_CUDA_RC_PATH_UPLOAD :
                                                     UCT_CUDA_RC_PATH_DOWNLOAD;
    } else if (staging_type != CU_MEMORYTYPE_DEVICE) {
        uct_cuda_rc_stager_md_pin(iface->super.md,
                                  job->piece.allocation.context, staging,
                                  job->copy.length);
    } else if (is_short &&
               (job->copy.length <= iface->config.kernel_max_size)) {
        status = uct_cuda_rc_job_try_kernel(job);
    }

    return (status == UCS_OK) ? uct_cuda_rc_job_find_room(job, path) : status;
}

static void uct_cuda_rc_job_complete(uct_cuda_rc_job_t *job)
{
    uct_completion_t *comp = job->ucp_comp;

    free(job);
    if (comp != NULL) {
        uct_cuda_rc_complete(comp, UCS_OK);
    }
}

/* Defers the job to the error handler, where it is safe to call UCP back */
static void uct_cuda_rc_job_fail(uct_cuda_rc_job_t *job, ucs_status_t status)
{
    uct_cuda_rc_stager_t *stager = uct_cuda_rc_stager_of(job->ep->super.iface);

    ucs_list_add_tail(&stager->failed_jobs, &job->link);
    uct_cuda_rc_ep_fail(job->ep, status);
    uct_cuda_rc_wakeup_interrupt(&stager->super);
}

static void uct_cuda_rc_job_on_copied(uct_completion_t *comp)
{
    uct_cuda_rc_job_t *job = ucs_container_of(comp, uct_cuda_rc_job_t, comp);

    if (ucs_likely(comp->status == UCS_OK)) {
        uct_cuda_rc_job_complete(job);
    } else if (comp->status == UCS_ERR_CANCELED) {
        free(job);
    } else {
        uct_cuda_rc_job_fail(job, comp->status);
    }
}

/* UCP takes any end of a staging copy for a success, and would deliver stale
 * data. So abort, as UCP does when one of its blocking copies fails. */
static void uct_cuda_rc_stager_copy_or_abort(const uct_cuda_rc_copy_t *copy,
                                             uint64_t owned)
{
    const ucs_status_t status = uct_cuda_rc_blocking_copy(copy->dst, copy->src,
                                                          copy->length, owned);

    if (status != UCS_OK) {
        ucs_error("cannot stage %zu bytes from 0x%llx to 0x%llx: %s; aborting, "
                  "since UCP would deliver stale data",
                  copy->length, copy->src, copy->dst,
                  ucs_status_string(status));
        abort();
    }
}

ucs_status_t uct_cuda_rc_stager_handle_failures(void *arg, uct_ep_h ep,
                                                ucs_status_t status)
{
    uct_cuda_rc_stager_t *stager = uct_cuda_rc_stager_of(ep->iface);

    while (!ucs_list_is_empty(&stager->failed_jobs)) {
        /* A freed job is off the list */
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc) */
        uct_cuda_rc_job_t *job = ucs_list_extract_head(&stager->failed_jobs,
                                                       uct_cuda_rc_job_t, link);

        uct_cuda_rc_stager_copy_or_abort(&job->copy, job->piece.address);
        uct_cuda_rc_job_complete(job);
    }

    /* Revive the endpoint, since the worker has no other to stage with */
    uct_cuda_rc_ep_of(ep)->status = UCS_OK;
    return UCS_OK;
}

static ucs_status_t uct_cuda_rc_stager_start(uct_cuda_rc_ep_t *ep,
                                             uct_cuda_rc_direction_t direction,
                                             const uct_iov_t *iov,
                                             size_t iovcnt, uint64_t address,
                                             uct_completion_t *comp)
{
    const int is_put = (direction == UCT_CUDA_RC_PUT);
    uct_cuda_rc_copy_t copy;
    uct_cuda_rc_job_t *job;
    ucs_status_t status;

    if ((iovcnt != 1) || (iov->count != 1)) {
        ucs_error("cuda_rc stages one contiguous buffer at a time");
        return UCS_ERR_INVALID_PARAM;
    }

    if (iov->length == 0) {
        return UCS_OK;
    }

    copy = (uct_cuda_rc_copy_t){
            .dst    = is_put ? address : (uintptr_t)iov->buffer,
            .src    = is_put ? (uintptr_t)iov->buffer : address,
            .length = iov->length};
    job = malloc(sizeof(*job));
    if (job == NULL) {
        uct_cuda_rc_stager_copy_or_abort(&copy, address);
        return UCS_OK;
    }

    *job = (uct_cuda_rc_job_t){
            .comp      = {.func = uct_cuda_rc_job_on_copied, .count = 1},
            .ucp_comp  = comp,
            .ep        = ep,
            .direction = direction,
            .copy      = copy,
            .piece     = {.address = address, .length = iov->length}};
    status = uct_cuda_rc_job_route(job);
    if (status == UCS_OK) {
        uct_cuda_rc_post(&(uct_cuda_rc_op_t){.ep = ep, .comp = &job->comp},
                         &job->piece, &job->copy, 1);
    } else {
        uct_cuda_rc_job_fail(job, status);
    }

    /* The job's completion frees it */
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc) */
    return UCS_INPROGRESS;
}

ucs_status_t uct_cuda_rc_stager_put_zcopy(uct_ep_h ep, const uct_iov_t *iov,
                                          size_t iovcnt, uint64_t remote_addr,
                                          uct_rkey_t rkey,
                                          uct_completion_t *comp)
{
    return uct_cuda_rc_stager_start(uct_cuda_rc_ep_of(ep), UCT_CUDA_RC_PUT, iov,
                                    iovcnt, remote_addr, comp);
}

ucs_status_t uct_cuda_rc_stager_get_zcopy(uct_ep_h ep, const uct_iov_t *iov,
                                          size_t iovcnt, uint64_t remote_addr,
                                          uct_rkey_t rkey,
                                          uct_completion_t *comp)
{
    return uct_cuda_rc_stager_start(uct_cuda_rc_ep_of(ep), UCT_CUDA_RC_GET, iov,
                                    iovcnt, remote_addr, comp);
}

ucs_status_t uct_cuda_rc_stager_put_short(uct_ep_h ep, const void *buffer,
                                          unsigned length, uint64_t remote_addr,
                                          uct_rkey_t rkey)
{
    return uct_cuda_rc_blocking_copy(remote_addr, (uintptr_t)buffer, length,
                                     remote_addr);
}

ucs_status_t uct_cuda_rc_stager_get_short(uct_ep_h ep, void *buffer,
                                          unsigned length, uint64_t remote_addr,
                                          uct_rkey_t rkey)
{
    return uct_cuda_rc_blocking_copy((uintptr_t)buffer, remote_addr, length,
                                     remote_addr);
}

void uct_cuda_rc_stager_ep_destroy(uct_ep_h ep)
{
    uct_cuda_rc_stager_t *stager = uct_cuda_rc_stager_of(ep->iface);
    uct_cuda_rc_job_t *job, *next;
    uct_cuda_rc_stream_t *stream;

    /* UCP has unmapped its peers' buffers by now, so launch no more copies */
    ucs_list_for_each (stream, &stager->super.streams, link) {
        if (stream->launched != stream->posted) {
            uct_cuda_rc_stream_fail(stream, UCS_ERR_CANCELED);
        }
    }

    uct_cuda_rc_ep_destroy(ep);
    ucs_list_for_each_safe (job, next, &stager->failed_jobs, link) {
        free(job);
    }
    ucs_list_head_init(&stager->failed_jobs);
    stager->is_taken = 0;
}
