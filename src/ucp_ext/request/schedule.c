/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "schedule.h"
#include "am.h"
#include "transfer.h"

#include <common/clock.h>
#include <ucp_ext/base/check.h>
#include <ucp_ext/base/prefetch.h>
#include <ucp_ext/waiter/sleep.h>

#define UCP_EXT_STARTS_PER_PROGRESS 256

static ucp_ext_request_t *ucp_ext_request_of(ucp_ext_ticket_t *ticket)
{
    return ucs_container_of(ticket, ucp_ext_request_t, ticket);
}

/* Two operations keep their order if a receiver could not tell them apart. A
 * flush or a close comes after all the operations that it covers. */
static void ucp_ext_schedule_set_places(ucp_ext_request_t *request)
{
    ucp_ext_ticket_t *ticket = &request->ticket;
    const ucp_ext_op_t *op   = &request->op;
    const int is_ordered     = request->ext->is_ordered;
    const uintptr_t ep       = (uintptr_t)op->ep;

    if (is_ordered && (op->kind == UCP_EXT_OP_TAG_SEND)) {
        ucp_ext_ticket_add_place(ticket, UCP_EXT_QUEUE_TAG_SEND, ep,
                                 op->tag.value, 1);
    } else if (is_ordered && (op->kind == UCP_EXT_OP_AM_SEND)) {
        ucp_ext_ticket_add_place(ticket, UCP_EXT_QUEUE_AM_SEND, ep, op->am.id,
                                 1);
    } else if (is_ordered && (op->kind == UCP_EXT_OP_TAG_RECV)) {
        ucp_ext_ticket_add_receive(ticket, op->tag.value, op->tag.mask);
    }

    if (op->ep != NULL) {
        ucp_ext_ticket_add_place(ticket, UCP_EXT_QUEUE_EP, ep, 0,
                                 (op->kind == UCP_EXT_OP_EP_FLUSH) ||
                                         (op->kind == UCP_EXT_OP_EP_CLOSE));
    }
    if ((op->ep != NULL) || (op->kind == UCP_EXT_OP_WORKER_FLUSH)) {
        ucp_ext_ticket_add_place(ticket, UCP_EXT_QUEUE_ALL_EPS, 0, 0,
                                 op->kind == UCP_EXT_OP_WORKER_FLUSH);
    }
}

/* Wakes the sleeper if operations are startable, as only progress starts
 * them */
static void ucp_ext_schedule_wake(ucp_ext_worker_h ext)
{
    /* The analyzer takes the head of a list for a request */
    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Branch) */
    if (ext->has_startable) {
        ucp_ext_sleep_interrupt(ext->waiter);
    }
}

/* Fails a waiting request. The caller must call ucp_ext_schedule_abandon()
 * after unlocking. */
static void ucp_ext_schedule_withdraw(ucp_ext_request_t *request,
                                      ucs_status_t result)
        UCX_CUDA_REQUIRES(request->ext->lock)
{
    if (request->wait != NULL) {
        request->wait->is_abandoned = 1;
    }

    ucp_ext_order_leave(&request->ext->order, &request->ticket);
    ucp_ext_transfer_set_completed(request, result);
}

static void ucp_ext_schedule_abandon(ucp_ext_request_t *request)
        UCX_CUDA_EXCLUDES(request->ext->lock)
{
    if (request->op.kind == UCP_EXT_OP_AM_RECV) {
        ucp_ext_am_discard(request->ext, request->op.data_desc);
    }

    ucp_ext_schedule_wake(request->ext);
    ucp_ext_request_complete(request);
}

static void ucp_ext_schedule_on_stream(void *arg, ucs_status_t status)
{
    ucp_ext_request_t *request = arg;
    int has_failed             = 0;

    ucp_ext_worker_lock(request->ext);
    request->wait = NULL;
    if (request->state != UCP_EXT_REQUEST_WAITING) {
        /* The request was cancelled */
    } else if (status == UCS_OK) {
        ucp_ext_order_set_ready(&request->ext->order, &request->ticket);
    } else {
        ucp_ext_schedule_withdraw(request, status);
        has_failed = 1;
    }
    ucp_ext_worker_unlock(request->ext);

    if (has_failed) {
        ucp_ext_schedule_abandon(request);
    }
    ucp_ext_request_release(request);
}

/* The endpoint's close, if one waits */
static ucp_ext_request_t *ucp_ext_schedule_find_close(ucp_ext_worker_h ext,
                                                      ucp_ep_h ep)
        UCX_CUDA_REQUIRES(ext->lock)
{
    ucp_ext_ticket_t *ticket = (ep != NULL) ? ucp_ext_order_previous_on_ep(
                                                      &ext->order, ep, NULL) :
                                              NULL;
    ucp_ext_request_t *last  = (ticket != NULL) ? ucp_ext_request_of(ticket) :
                                                  NULL;

    return ((last != NULL) && (last->op.kind == UCP_EXT_OP_EP_CLOSE) &&
            (last->state == UCP_EXT_REQUEST_WAITING)) ?
                   last :
                   NULL;
}

/* UCS_OK if the request is to start now, or UCS_INPROGRESS if it now waits */
static ucs_status_t ucp_ext_schedule_admit(ucp_ext_request_t *request,
                                           int is_ready)
        UCX_CUDA_REQUIRES(request->ext->lock)
{
    ucp_ext_worker_h ext     = request->ext;
    ucp_ext_ticket_t *ticket = &request->ticket;
    ucs_status_t status;

    if (ucp_ext_schedule_find_close(ext, request->op.ep) != NULL) {
        return UCS_ERR_NOT_CONNECTED;
    }

    status = ucp_ext_order_join(&ext->order, ticket);
    if (status != UCS_OK) {
        return status;
    }

    if (is_ready) {
        ucp_ext_order_set_ready(&ext->order, ticket);
    }

    if (ticket->is_released) {
        ucp_ext_order_claim(ticket);
        return UCS_OK;
    }

    if (request->param.op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) {
        ucp_ext_order_leave(&ext->order, ticket);
        return UCS_ERR_NO_RESOURCE;
    }

    return UCS_INPROGRESS;
}

static ucs_status_ptr_t ucp_ext_schedule_start_now(ucp_ext_request_t *request)
{
    /* Read first: once started, another thread's callback may free the
     * request */
    ucp_ext_worker_h ext    = request->ext;
    const int has_completed = ucp_ext_transfer_start(request,
                                                     request->posted_at);

    ucp_ext_schedule_wake(ext);
    if (!has_completed) {
        return request;
    }

    --request->refs;
    return ucp_ext_request_complete_at_once(request);
}

ucs_status_ptr_t ucp_ext_schedule(ucp_ext_worker_h ext, const ucp_ext_op_t *op,
                                  CUstream stream,
                                  const ucp_request_param_t *param)
{
    unsigned long long stream_id = 0;
    ucp_ext_wait_t *wait         = NULL;
    ucp_ext_request_t *request;
    ucs_status_t status;

    /* A callback of an operation that outlived the worker may still post */
    if (ext->is_destroyed) {
        return UCS_STATUS_PTR(UCS_ERR_CANCELED);
    }

    request = ucp_ext_request_create(ext, op, param);
    if (request == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }

    ucp_ext_schedule_set_places(request);
    if (ext->has_queued) {
        /* The prefetch overlaps with the driver calls below */
        ucp_ext_worker_lock(ext);
        ucp_ext_order_prefetch(&ext->order, &request->ticket);
        ucp_ext_worker_unlock(ext);
    }

    status = ucp_ext_wait_for_stream(&ext->waiter->pool, stream, &wait);
    if (UCS_STATUS_IS_ERR(status)) {
        goto err_release;
    }

    /* With nothing to overtake, the common case skips the queues */
    if ((wait == NULL) && !ext->has_queued) {
        atomic_store_explicit(&request->refs, 2, memory_order_relaxed);
        request->state = UCP_EXT_REQUEST_STARTING;
        return ucp_ext_schedule_start_now(request);
    }

    if (wait != NULL) {
        stream_id = wait->stream_id;
    } else if ((stream != UCP_EXT_STREAM_NONE) &&
               ((status = UCX_CUDA_CALL(cuStreamGetId, stream, &stream_id)) !=
                UCS_OK)) {
        goto err_release;
    }

    if (stream != UCP_EXT_STREAM_NONE) {
        ucp_ext_ticket_add_place(&request->ticket, UCP_EXT_QUEUE_STREAM,
                                 stream_id, 0, 1);
    }

    ucp_ext_worker_lock(ext);
    status = ucp_ext_schedule_admit(request, wait == NULL);
    if (!UCS_STATUS_IS_ERR(status)) {
        /* Other threads can reach the request from here on */
        atomic_store_explicit(&request->refs, (wait != NULL) ? 3 : 2,
                              memory_order_relaxed);
        request->state = (status == UCS_OK) ? UCP_EXT_REQUEST_STARTING :
                                              UCP_EXT_REQUEST_WAITING;
        request->wait  = wait;
        ucs_list_add_tail(&ext->requests, &request->link);
    }
    ucp_ext_worker_unlock(ext);

    if (status == UCS_OK) {
        return ucp_ext_schedule_start_now(request);
    }

    if (status == UCS_INPROGRESS) {
        if (wait != NULL) {
            ucp_ext_waiter_enqueue(ext->waiter, wait,
                                   ucp_ext_schedule_on_stream, request);
        }
        return request;
    }

    if (status == UCS_ERR_NOT_CONNECTED) {
        ucs_error("endpoint %p is being closed", op->ep);
    }
    if (wait != NULL) {
        ucp_ext_wait_release(&ext->waiter->pool, wait);
    }
err_release:
    ucp_ext_request_release(request);
    return UCS_STATUS_PTR(status);
}

static ucp_ext_request_t *ucp_ext_schedule_claim_next(ucp_ext_worker_h ext)
{
    ucp_ext_request_t *request = NULL;

    ucp_ext_worker_lock(ext);
    if (!ucs_list_is_empty(&ext->order.startable) && !ext->is_destroyed) {
        request = ucp_ext_request_of(
                ucs_list_head(&ext->order.startable, ucp_ext_ticket_t, link));
        request->state = UCP_EXT_REQUEST_STARTING;
        ucp_ext_order_claim(&request->ticket);
        ucp_ext_order_prefetch(&ext->order, &request->ticket);
        __builtin_prefetch(request->link.prev, 1);
        __builtin_prefetch(request->link.next, 1);
        ucp_ext_prefetch(
                ucp_ext_request_of(ucs_list_head(&ext->order.startable,
                                                 ucp_ext_ticket_t, link)),
                sizeof(*request));
    }
    ucp_ext_worker_unlock(ext);
    return request;
}

unsigned ucp_ext_schedule_progress(ucp_ext_worker_h ext)
{
    ucp_ext_request_t *request;
    unsigned count = 0;

    /* Bounded, so that UCP is progressed even if other threads keep posting */
    while ((count < UCP_EXT_STARTS_PER_PROGRESS) && ext->has_startable &&
           ((request = ucp_ext_schedule_claim_next(ext)) != NULL)) {
        if (ucp_ext_transfer_start(request, ucx_cuda_now())) {
            /* UCP has refused the receive, and the caller no longer owns the
             * descriptor */
            if ((request->op.kind == UCP_EXT_OP_AM_RECV) &&
                (request->ucp_request == NULL)) {
                ucp_ext_am_discard(ext, request->op.data_desc);
            }
            ucp_ext_request_complete(request);
        }
        ++count;
    }

    ucp_ext_schedule_wake(ext);
    return count;
}

static void ucp_ext_schedule_cancel(ucp_ext_request_t *request)
{
    int is_waiting;

    ucp_ext_worker_lock(request->ext);
    is_waiting = (request->state == UCP_EXT_REQUEST_WAITING);
    if (is_waiting) {
        ucp_ext_schedule_withdraw(request, UCS_ERR_CANCELED);
    }
    ucp_ext_worker_unlock(request->ext);

    if (is_waiting) {
        ucp_ext_schedule_abandon(request);
    } else {
        ucp_ext_transfer_cancel(request);
    }
}

void ucp_ext_request_cancel(ucp_ext_worker_h ext, void *request)
{
    ucp_ext_request_t *self = request;

    if (UCP_EXT_REQUIRE(UCS_PTR_IS_PTR(request)) &&
        UCP_EXT_REQUIRE(self->ext == ext) &&
        (self->op.kind != UCP_EXT_OP_EP_CLOSE)) {
        /* The request's callback may free it */
        ++self->refs;
        ucp_ext_schedule_cancel(self);
        ucp_ext_request_release(self);
    }
}

static void ucp_ext_schedule_withdraw_ep(ucp_ext_worker_h ext, ucp_ep_h ep,
                                         ucs_list_link_t *withdrawn)
        UCX_CUDA_REQUIRES(ext->lock)
{
    ucp_ext_ticket_t *ticket, *earlier;

    for (ticket = ucp_ext_order_previous_on_ep(&ext->order, ep, NULL);
         ticket != NULL; ticket = earlier) {
        ucp_ext_request_t *request = ucp_ext_request_of(ticket);

        earlier = ucp_ext_order_previous_on_ep(&ext->order, ep, ticket);
        if ((request->state == UCP_EXT_REQUEST_WAITING) &&
            (request->op.kind != UCP_EXT_OP_EP_CLOSE)) {
            ucp_ext_schedule_withdraw(request, UCS_ERR_CANCELED);
            ucs_list_add_head(withdrawn, &request->link);
        }
    }
}

/* Starts a request that has joined the order, if nothing holds it back */
static ucs_status_ptr_t ucp_ext_schedule_set_ready(ucp_ext_request_t *request)
{
    ucp_ext_worker_h ext = request->ext;
    int starts;

    ucp_ext_worker_lock(ext);
    ucp_ext_order_set_ready(&ext->order, &request->ticket);
    starts = request->ticket.is_released;
    if (starts) {
        ucp_ext_order_claim(&request->ticket);
        request->state = UCP_EXT_REQUEST_STARTING;
    }
    ucp_ext_worker_unlock(ext);
    return starts ? ucp_ext_schedule_start_now(request) : request;
}

ucs_status_ptr_t ucp_ext_schedule_forced_close(ucp_ext_worker_h ext,
                                               const ucp_ext_op_t *op,
                                               const ucp_request_param_t *param)
{
    ucp_ext_request_t *request, *earlier_close;
    UCS_LIST_HEAD(withdrawn);
    ucs_status_t status = UCS_OK;
    int has_joined      = 0;

    request = ucp_ext_request_create(ext, op, param);
    if (request == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }

    ucp_ext_schedule_set_places(request);

    /* The close takes its place first, so that the callbacks below can neither
     * post on the endpoint nor close it again */
    ucp_ext_worker_lock(ext);
    earlier_close = ucp_ext_schedule_find_close(ext, op->ep);
    if (ext->is_destroyed) {
        status = UCS_ERR_CANCELED;
    } else if (earlier_close != NULL) {
        earlier_close->param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        earlier_close->param.flags = UCP_EP_CLOSE_FLAG_FORCE;
    } else if ((status = ucp_ext_order_join(&ext->order, &request->ticket)) ==
               UCS_OK) {
        has_joined = 1;
        ++request->refs;
        ucs_list_add_tail(&ext->requests, &request->link);
    }
    if (status == UCS_OK) {
        ucp_ext_schedule_withdraw_ep(ext, op->ep, &withdrawn);
    }
    ucp_ext_worker_unlock(ext);

    while (!ucs_list_is_empty(&withdrawn)) {
        ucp_ext_schedule_abandon(
                ucs_list_extract_head(&withdrawn, ucp_ext_request_t, link));
    }

    if (has_joined) {
        return ucp_ext_schedule_set_ready(request);
    }

    request->result = status;
    return ucp_ext_request_complete_at_once(request);
}

void ucp_ext_schedule_shut_down(ucp_ext_worker_h ext)
{
    ucp_ext_worker_lock(ext);
    ext->is_destroyed = 1;
    while (!ucs_list_is_empty(&ext->requests)) {
        ucp_ext_request_t *request = ucs_list_extract_head(
                &ext->requests, ucp_ext_request_t, link);

        ucs_list_head_init(&request->link);
        ++request->refs;
        ucp_ext_worker_unlock(ext);
        ucp_ext_schedule_cancel(request);
        ucp_ext_request_release(request);
        ucp_ext_worker_lock(ext);
    }
    ucp_ext_worker_unlock(ext);
}
