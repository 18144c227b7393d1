/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "stager_copy.h"
#include "pointer.h"
#include "post.h"
#include "progress.h"
#include "stager.h"
#include "stager_md.h"

#include <stdlib.h>


/* A longer copy takes the GPU more time than its own calls take the host */
#define UCT_CUDA_RC_STAGER_MAX_BATCHED (128 * UCS_KBYTE)

#define UCT_CUDA_RC_STAGER_ATTEMPTS 2

/* One copy between a staging buffer and the program's */
typedef struct {
    uct_completion_t comp; /* Of the current attempt */
    uct_completion_t *ucp_comp;
    uct_cuda_rc_ep_t *ep;
    uct_cuda_rc_direction_t direction;
    uint64_t staging;
    uct_cuda_rc_piece_t piece;
    unsigned attempts;
    ucs_list_link_t link; /* In the stager's failed_jobs */
} uct_cuda_rc_job_t;

/* The program may have named host memory as managed */
static ucs_status_t uct_cuda_rc_job_context(uct_cuda_rc_job_t *job,
                                            uct_cuda_rc_context_t **context_p)
{
    ucs_status_t status = uct_cuda_rc_piece_locate(job->ep, &job->piece);

    *context_p = job->piece.allocation.context;
    if ((status == UCS_OK) && (*context_p == NULL)) {
        status = uct_cuda_rc_context_get_any(context_p);
    }

    return status;
}

static uct_cuda_rc_way_t uct_cuda_rc_job_way(const uct_cuda_rc_job_t *job,
                                             unsigned staging_type)
{
    if ((staging_type != CU_MEMORYTYPE_HOST) ||
        (job->piece.allocation.context == NULL)) {
        return UCT_CUDA_RC_WAY_OTHER;
    }

    return (job->direction == UCT_CUDA_RC_PUT) ? UCT_CUDA_RC_WAY_UPLOAD :
                                                 UCT_CUDA_RC_WAY_DOWNLOAD;
}

/* UCP cannot wait for room, so a way gets as many streams as it fills */
static ucs_status_t uct_cuda_rc_job_find_room(uct_cuda_rc_job_t *job,
                                              uct_cuda_rc_context_t *context,
                                              uct_cuda_rc_way_t way)
{
    uct_cuda_rc_ep_t *ep = job->ep;
    ucs_status_t status;

    for (unsigned index = way;; index += UCT_CUDA_RC_NUM_WAYS) {
        status = uct_cuda_rc_iface_get_stream(
                uct_cuda_rc_iface_of(ep->super.iface), context, index,
                &ep->stream);
        if (status != UCS_OK) {
            return status;
        }

        ep->stream->way = way;
        if (!uct_cuda_rc_stream_is_full(ep->stream)) {
            return UCS_OK;
        }
    }
}

/* Sets ep->stream */
static ucs_status_t uct_cuda_rc_job_route(uct_cuda_rc_job_t *job,
                                          uct_cuda_rc_copy_t *copy)
{
    uct_cuda_rc_iface_t *iface = uct_cuda_rc_iface_of(job->ep->super.iface);
    const int is_put           = (job->direction == UCT_CUDA_RC_PUT);
    uct_cuda_rc_context_t *context;
    uct_cuda_rc_way_t way;
    unsigned staging_type;
    ucs_status_t status;

    status = uct_cuda_rc_job_context(job, &context);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_cuda_rc_pointer_memory_type(job->staging, &staging_type);
    if (status != UCS_OK) {
        return status;
    }

    if (staging_type == 0) {
        uct_cuda_rc_stager_md_pin(iface->super.md, context, job->staging,
                                  job->piece.length);
    }

    way    = uct_cuda_rc_job_way(job, staging_type);
    status = uct_cuda_rc_job_find_room(job, context, way);
    if (status != UCS_OK) {
        return status;
    }

    *copy = (uct_cuda_rc_copy_t){
            .dst        = is_put ? job->piece.address : job->staging,
            .src        = is_put ? job->staging : job->piece.address,
            .length     = job->piece.length,
            .is_batched = (way != UCT_CUDA_RC_WAY_OTHER) &&
                          (job->piece.length <=
                           UCT_CUDA_RC_STAGER_MAX_BATCHED)};
    return UCS_OK;
}

static void uct_cuda_rc_job_end(uct_cuda_rc_job_t *job, ucs_status_t status)
{
    uct_completion_t *comp = job->ucp_comp;

    free(job);
    if (comp != NULL) {
        uct_cuda_rc_complete(comp, status);
    }
}

/* What is to become of it is decided in the error handler, which unlike a put
 * or a get may call UCP's */
static void uct_cuda_rc_job_fail(uct_cuda_rc_job_t *job, ucs_status_t status)
{
    uct_cuda_rc_stager_t *stager = uct_cuda_rc_stager_of(job->ep->super.iface);

    job->comp.status = status;
    ucs_list_add_tail(&stager->failed_jobs, &job->link);
    uct_cuda_rc_ep_fail(job->ep, status);
    uct_cuda_rc_wakeup_interrupt(&stager->super);
}

static void uct_cuda_rc_job_on_copied(uct_completion_t *comp)
{
    uct_cuda_rc_job_t *job = ucs_container_of(comp, uct_cuda_rc_job_t, comp);

    if (ucs_likely(comp->status == UCS_OK)) {
        uct_cuda_rc_job_end(job, UCS_OK);
    } else if (comp->status == UCS_ERR_CANCELED) {
        free(job);
    } else {
        uct_cuda_rc_job_fail(job, comp->status);
    }
}

static void uct_cuda_rc_job_attempt(uct_cuda_rc_job_t *job)
{
    uct_cuda_rc_op_t op = {.ep = job->ep, .comp = &job->comp};
    uct_cuda_rc_copy_t copy;
    ucs_status_t status;

    ++job->attempts;
    job->comp = (uct_completion_t){
            .func = uct_cuda_rc_job_on_copied, .count = 1, .status = UCS_OK};
    status = uct_cuda_rc_job_route(job, &copy);
    if (status == UCS_OK) {
        uct_cuda_rc_post(&op, &job->piece, &copy, 1);
    } else {
        uct_cuda_rc_job_fail(job, status);
    }
}

/* UCP takes any completion of a staging copy for a success, and would send on
 * whatever the buffer holds. Nothing tells to whom, so all the endpoints that
 * the worker has with us fail first. Outside peer error mode, UCP then aborts a
 * sender, as it does when a blocking copy fails. */
static void uct_cuda_rc_job_give_up(uct_cuda_rc_job_t *job)
{
    const uct_cuda_rc_iface_t *stager = uct_cuda_rc_iface_of(
            job->ep->super.iface);
    uct_cuda_rc_iface_t *iface = uct_cuda_rc_ep_fail_siblings(stager,
                                                              job->comp.status);

    ucs_error("cannot stage %zu bytes at 0x%llx: %s", job->piece.length,
              (unsigned long long)job->piece.address,
              ucs_status_string(job->comp.status));
    if (iface != NULL) {
        uct_cuda_rc_progress_failures(iface);
    }
    uct_cuda_rc_job_end(job, job->comp.status);
}

ucs_status_t uct_cuda_rc_stager_handle_failures(void *arg, uct_ep_h ep,
                                                ucs_status_t status)
{
    uct_cuda_rc_stager_t *stager = uct_cuda_rc_stager_of(ep->iface);

    while (!ucs_list_is_empty(&stager->failed_jobs)) {
        uct_cuda_rc_job_t *job = ucs_list_extract_head(&stager->failed_jobs,
                                                       uct_cuda_rc_job_t, link);

        if (job->attempts < UCT_CUDA_RC_STAGER_ATTEMPTS) {
            uct_cuda_rc_job_attempt(job);
        } else {
            uct_cuda_rc_job_give_up(job);
        }
    }

    /* The worker has no other endpoint to stage with */
    uct_cuda_rc_ep_of(ep)->status = UCS_OK;
    return UCS_OK;
}

static uct_cuda_rc_job_t uct_cuda_rc_job_make(uct_ep_h ep,
                                              uct_cuda_rc_direction_t direction,
                                              const void *staging,
                                              size_t length, uint64_t address)
{
    return (uct_cuda_rc_job_t){.ep        = uct_cuda_rc_ep_of(ep),
                               .direction = direction,
                               .staging   = (uintptr_t)staging,
                               .piece = {.address = address, .length = length}};
}

static ucs_status_t uct_cuda_rc_stager_start(uct_ep_h ep,
                                             uct_cuda_rc_direction_t direction,
                                             const uct_iov_t *iov,
                                             size_t iovcnt, uint64_t address,
                                             uct_completion_t *comp)
{
    uct_cuda_rc_job_t *job;

    if ((iovcnt != 1) || (iov->count != 1)) {
        ucs_error("cuda_rc stages one contiguous buffer at a time");
        return UCS_ERR_INVALID_PARAM;
    }

    if (iov->length == 0) {
        return UCS_OK;
    }

    job = malloc(sizeof(*job));
    if (job == NULL) {
        ucs_error("no memory to stage a copy");
        return UCS_ERR_NO_MEMORY;
    }

    *job = uct_cuda_rc_job_make(ep, direction, iov->buffer, iov->length,
                                address);
    job->ucp_comp = comp;
    uct_cuda_rc_job_attempt(job);
    return UCS_INPROGRESS;
}

ucs_status_t uct_cuda_rc_stager_put_zcopy(uct_ep_h ep, const uct_iov_t *iov,
                                          size_t iovcnt, uint64_t remote_addr,
                                          uct_rkey_t rkey,
                                          uct_completion_t *comp)
{
    return uct_cuda_rc_stager_start(ep, UCT_CUDA_RC_PUT, iov, iovcnt,
                                    remote_addr, comp);
}

ucs_status_t uct_cuda_rc_stager_get_zcopy(uct_ep_h ep, const uct_iov_t *iov,
                                          size_t iovcnt, uint64_t remote_addr,
                                          uct_rkey_t rkey,
                                          uct_completion_t *comp)
{
    return uct_cuda_rc_stager_start(ep, UCT_CUDA_RC_GET, iov, iovcnt,
                                    remote_addr, comp);
}

static ucs_status_t uct_cuda_rc_job_run_blocking(uct_cuda_rc_job_t *job)
{
    const uct_cuda_rc_stream_t *stream;
    uct_cuda_rc_copy_t copy;
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    if (job->piece.length == 0) {
        return UCS_OK;
    }

    status = uct_cuda_rc_job_route(job, &copy);
    if (status != UCS_OK) {
        return status;
    }

    stream = job->ep->stream;
    status = uct_cuda_rc_context_enter(stream->context, &scope);
    if (status != UCS_OK) {
        return status;
    }

    status = UCX_CUDA_CALL(cuMemcpyAsync, copy.dst, copy.src, copy.length,
                           stream->handle);
    if (status == UCS_OK) {
        status = UCX_CUDA_CALL(cuStreamSynchronize, stream->handle);
    }
    ucx_cuda_leave(&scope);
    return status;
}

ucs_status_t uct_cuda_rc_stager_put_short(uct_ep_h ep, const void *buffer,
                                          unsigned length, uint64_t remote_addr,
                                          uct_rkey_t rkey)
{
    uct_cuda_rc_job_t job = uct_cuda_rc_job_make(ep, UCT_CUDA_RC_PUT, buffer,
                                                 length, remote_addr);

    return uct_cuda_rc_job_run_blocking(&job);
}

ucs_status_t uct_cuda_rc_stager_get_short(uct_ep_h ep, void *buffer,
                                          unsigned length, uint64_t remote_addr,
                                          uct_rkey_t rkey)
{
    uct_cuda_rc_job_t job = uct_cuda_rc_job_make(ep, UCT_CUDA_RC_GET, buffer,
                                                 length, remote_addr);

    return uct_cuda_rc_job_run_blocking(&job);
}

void uct_cuda_rc_stager_ep_destroy(uct_ep_h ep)
{
    uct_cuda_rc_stager_t *stager = uct_cuda_rc_stager_of(ep->iface);

    uct_cuda_rc_stream_t *stream;

    /* UCP has unmapped its peers' buffers by now, so start no more */
    ucs_list_for_each (stream, &stager->super.streams, link) {
        if (stream->launched != stream->posted) {
            uct_cuda_rc_stream_fail(stream, UCS_ERR_CANCELED);
        }
    }

    uct_cuda_rc_ep_destroy(ep);
    while (!ucs_list_is_empty(&stager->failed_jobs)) {
        free(ucs_list_extract_head(&stager->failed_jobs, uct_cuda_rc_job_t,
                                   link));
    }
    stager->is_taken = 0;
}
