/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "peer.h"
#include "access.h"
#include "address.h"
#include "error.h"
#include "manifest.h"
#include "message.h"
#include "operation.h"
#include "queue.h"
#include "request.h"

#include <ucs/sys/math.h>

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* For the other side's CLOSED, if no array depends on it. That side may be
 * stopped, or not have connected. */
#define UCP_EXT_LIST_CLOSE_TIMEOUT UCX_CUDA_SEC

#define UCP_EXT_LIST_MAX_LANES 64

static void ucp_ext_list_peer_ep_failed(void *arg, ucp_ep_h ep,
                                        ucs_status_t status)
{
    ucp_ext_list_peer_t *peer = arg;

    if (ep == peer->control_ep) {
        ucp_ext_list_note_loss(peer, status);
    } else {
        ucp_ext_list_note_failure(peer, status);
    }
}

static ucs_status_t ucp_ext_list_peer_create_ep(ucp_ext_list_peer_t *peer,
                                                const void *address,
                                                ucp_ep_h *ep_p)
{
    const ucp_ep_params_t params = {
            .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                          UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                          UCP_EP_PARAM_FIELD_ERR_HANDLER,
            .address     = address,
            .err_mode    = UCP_ERR_HANDLING_MODE_PEER,
            .err_handler = {.cb = ucp_ext_list_peer_ep_failed, .arg = peer}};

    return ucp_ext_own_ucx.ucp_ep_create(peer->worker->worker, &params, ep_p);
}

/* The endpoint is gone whatever the status */
static void ucp_ext_list_peer_ep_closed(void *operation, ucs_status_t status,
                                        void *arg)
{
    --((ucp_ext_list_peer_t *)arg)->num_ep_closes;
    ucp_ext_own_ucx.ucp_request_free(operation);
}

static void ucp_ext_list_peer_close_ep(ucp_ext_list_peer_t *peer,
                                       ucp_ep_h *ep_p)
{
    const ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS |
                            UCP_OP_ATTR_FIELD_CALLBACK |
                            UCP_OP_ATTR_FIELD_USER_DATA,
            .flags     = UCP_EP_CLOSE_FLAG_FORCE,
            .cb.send   = ucp_ext_list_peer_ep_closed,
            .user_data = peer};

    if (*ep_p != NULL) {
        peer->num_ep_closes += UCS_PTR_IS_PTR(
                ucp_ext_own_ucx.ucp_ep_close_nbx(*ep_p, &param));
        *ep_p = NULL;
    }
}

/* Both transports name their lane for GPU memory "cuda" */
static void ucp_ext_list_peer_find_lanes(ucp_ext_list_peer_t *peer)
{
    ucp_transport_entry_t lanes[UCP_EXT_LIST_MAX_LANES];
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                          .transports = {.entries     = lanes,
                                         .num_entries = UCP_EXT_LIST_MAX_LANES,
                                         .entry_size  = sizeof(lanes[0])}};

    if (ucp_ext_own_ucx.ucp_ep_query(peer->data_ep, &attr) != UCS_OK) {
        return;
    }

    for (unsigned i = 0; i < attr.transports.num_entries; ++i) {
        if (strcmp(lanes[i].device_name, "cuda") == 0) {
            peer->has_cuda_rc |= !strcmp(lanes[i].transport_name, "cuda_rc");
            peer->has_gpu_lane |= peer->has_cuda_rc ||
                                  !strcmp(lanes[i].transport_name, "cuda_ipc");
        }
    }
}

static ucs_status_t ucp_ext_list_peer_create(ucp_ext_list_worker_t *worker,
                                             uint64_t id, uint64_t generation,
                                             const void *address,
                                             ucp_ext_list_peer_t **peer_p)
{
    ucp_ext_list_peer_t *peer = calloc(1, sizeof(*peer));
    ucs_status_t status;

    if (peer == NULL) {
        return ucp_ext_list_no_memory();
    }

    peer->worker      = worker;
    peer->refcount    = 1;
    peer->generation  = generation;
    peer->remote_id   = id;
    peer->send_tag    = ucp_ext_list_address_tag(worker->id, id, generation);
    peer->receive_tag = ucp_ext_list_address_tag(id, worker->id, generation);
    ucs_list_head_init(&peer->staged_sends);
    ++worker->refcount;
    ucs_list_add_tail(&worker->peers, &peer->link);

    /* UCP pairs the two sides' endpoints by the order of their creation */
    status = ucp_ext_list_peer_create_ep(peer, address, &peer->control_ep);
    if (status == UCS_OK) {
        status = ucp_ext_list_peer_create_ep(peer, address, &peer->data_ep);
    }
    if (status != UCS_OK) {
        ucp_ext_list_peer_close_ep(peer, &peer->control_ep);
        peer->state = UCP_EXT_LIST_PEER_CLOSED;
        return ucp_ext_fail(UCS_ERR_CONNECTION_RESET,
                            "cannot reach the peer: %s",
                            ucs_status_string(status));
    }

    ucp_ext_list_peer_find_lanes(peer);
    ++peer->refcount;
    *peer_p = peer;
    return UCS_OK;
}

ucs_status_t ucp_ext_list_peer_get(ucp_ext_list_worker_t *worker, uint64_t id,
                                   const void *ucp_address,
                                   uint64_t least_generation,
                                   ucp_ext_list_peer_t **peer_p)
{
    ucp_ext_list_peer_t *peer;
    uint64_t *generation;
    ucs_status_t status;
    khiter_t slot;
    int result;

    ucs_list_for_each (peer, &worker->peers, link) {
        if ((peer->remote_id != id) ||
            (peer->state != UCP_EXT_LIST_PEER_OPEN)) {
            continue;
        }
        if (peer->generation >= least_generation) {
            ++peer->refcount;
            *peer_p = peer;
            return UCS_OK;
        }
        ucp_ext_list_peer_shut(peer, "the other side has connected anew");
    }

    /* Both sides count their connections, so none reads an earlier one's tags
     */
    slot = kh_put(ucp_ext_list_generations, &worker->generations, id, &result);
    if (result == UCS_KH_PUT_FAILED) {
        return ucp_ext_list_no_memory();
    }

    generation = &kh_value(&worker->generations, slot);
    if (result != UCS_KH_PUT_KEY_PRESENT) {
        *generation = 0;
    }

    *generation = ucs_max(*generation, least_generation);
    status      = ucp_ext_list_peer_create(worker, id, *generation, ucp_address,
                                           peer_p);
    *generation += (status == UCS_OK);
    return status;
}

void ucp_ext_list_peer_shut(ucp_ext_list_peer_t *peer, const char *format, ...)
{
    ucp_ext_list_request_t *request;
    va_list args;

    if (peer->state != UCP_EXT_LIST_PEER_OPEN) {
        return;
    }

    va_start(args, format);
    vsnprintf(peer->reason, sizeof(peer->reason), format, args);
    va_end(args);

    peer->state = UCP_EXT_LIST_PEER_WRITING;
    ucp_ext_list_queue_free_all(peer);
    kh_foreach_value (&peer->requests, request, {
        if (request->state != UCP_EXT_LIST_REQUEST_ENDED) {
            ucp_ext_list_request_end(request, UCS_ERR_CONNECTION_RESET,
                                     peer->reason);
        }
        ucp_ext_list_request_report(request, 0);
    })
        ;
}

static void ucp_ext_list_peer_shut_failed(ucp_ext_list_peer_t *peer)
{
    ucp_ext_list_peer_shut(
            peer, "%s: %s",
            (peer->is_gone || (peer->failure == UCS_ERR_CONNECTION_RESET)) ?
                    "the peer has died or cannot be reached" :
                    "a transfer failed, which closed the peer",
            ucs_status_string(peer->failure));
}

/* UCP ignores this for those that have their match */
static void ucp_ext_list_peer_cancel_receives(ucp_ext_list_peer_t *peer)
{
    ucp_ext_list_request_t *request;

    kh_foreach_value (&peer->requests, request, {
        for (uint32_t i = 0; i < request->count; ++i) {
            if (request->arrays[i].tag_receive != NULL) {
                ucp_ext_own_ucx.ucp_request_cancel(
                        peer->worker->worker, request->arrays[i].tag_receive);
            }
        }
    })
        ;
}

void ucp_ext_list_peer_shut_remote(ucp_ext_list_peer_t *peer,
                                   const char *reason)
{
    peer->has_remote_close = 1;
    ucp_ext_list_peer_shut(peer, "on the other side, %s", reason);
    ucp_ext_list_peer_cancel_receives(peer);
}

/* Returns false while a failure has yet to stop the copies */
static int ucp_ext_list_peer_settle_failure(ucp_ext_list_peer_t *peer)
{
    ucp_ext_list_request_t *request;

    if ((peer->failure == UCS_OK) || peer->is_data_ep_closed) {
        return 1;
    }

    ucp_ext_list_peer_close_ep(peer, &peer->data_ep);
    if (peer->num_ep_closes > 0) {
        return 0;
    }

    /* UCP completes a failed rendezvous only once its buffer is unmapped */
    peer->is_data_ep_closed = 1;
    kh_foreach_value (&peer->requests, request,
                      ucp_ext_list_manifest_unmap(request))
        ;
    ucp_ext_list_peer_cancel_receives(peer);
    return 1;
}

static void ucp_ext_list_peer_say(ucp_ext_list_peer_t *peer,
                                  ucp_ext_list_message_type_t type,
                                  const char *text)
{
    const ucp_ext_list_header_t header = {.type   = type,
                                          .status = peer->failure};

    if (!peer->is_gone) {
        ucp_ext_list_message_send_text(peer, &header, text);
    }
}

/* The other side needs our CLOSED too, unless the worker's end tells it */
static int ucp_ext_list_peer_may_give_up(const ucp_ext_list_peer_t *peer)
{
    return (kh_size(&peer->requests) == 0) &&
           ((peer->num_messages == 0) || peer->worker->is_closed);
}

static int ucp_ext_list_peer_is_over(const ucp_ext_list_peer_t *peer)
{
    return peer->is_gone ||
           (peer->has_remote_closed && (peer->num_messages == 0)) ||
           (ucp_ext_list_peer_may_give_up(peer) &&
            (ucx_cuda_now() >= peer->deadline));
}

static void ucp_ext_list_peer_end(ucp_ext_list_peer_t *peer)
{
    ucp_ext_list_request_t *request;

    ucp_ext_list_peer_close_ep(peer, &peer->data_ep);
    ucp_ext_list_peer_close_ep(peer, &peer->control_ep);

    peer->state = UCP_EXT_LIST_PEER_CLOSED;
    kh_foreach_value (&peer->requests, request,
                      ucp_ext_list_note_ready(request))
        ;
}

unsigned ucp_ext_list_peer_progress(ucp_ext_list_peer_t *peer, int is_idle)
{
    switch (peer->state) {
    case UCP_EXT_LIST_PEER_OPEN:
        if ((peer->failure == UCS_OK) ||
            (!is_idle && (ucx_cuda_now() < peer->deadline))) {
            return 0;
        }
        ucp_ext_list_peer_shut_failed(peer);
        return 1;

    case UCP_EXT_LIST_PEER_WRITING:
        if (!ucp_ext_list_peer_settle_failure(peer) ||
            (peer->num_tag_sends > 0)) {
            return 0;
        }
        ucp_ext_list_peer_say(peer, UCP_EXT_LIST_MESSAGE_CLOSE, peer->reason);
        peer->state = UCP_EXT_LIST_PEER_READING;
        return 1;

    case UCP_EXT_LIST_PEER_READING:
        if (!ucp_ext_list_peer_settle_failure(peer) || (peer->num_gets > 0) ||
            (peer->num_tag_receives > 0)) {
            return 0;
        }
        ucp_ext_list_peer_say(peer, UCP_EXT_LIST_MESSAGE_CLOSED, "");
        peer->state    = UCP_EXT_LIST_PEER_IDLE;
        peer->deadline = ucx_cuda_now() + UCP_EXT_LIST_CLOSE_TIMEOUT;
        return 1;

    case UCP_EXT_LIST_PEER_IDLE:
        if (!ucp_ext_list_peer_settle_failure(peer) ||
            !ucp_ext_list_peer_is_over(peer)) {
            return 0;
        }
        ucp_ext_list_peer_end(peer);
        return 1;

    default:
        if ((kh_size(&peer->requests) > 0) || (peer->num_messages > 0) ||
            (peer->num_ep_closes > 0) || (peer->inbox.message != NULL)) {
            return 0;
        }
        ucs_list_del(&peer->link);
        ucp_ext_list_peer_free(peer);
        return 1;
    }
}

/* UCP closes an endpoint in steps that signal no descriptor */
int ucp_ext_list_peer_needs_polling(const ucp_ext_list_peer_t *peer)
{
    switch (peer->state) {
    case UCP_EXT_LIST_PEER_OPEN:
        return peer->failure != UCS_OK;
    case UCP_EXT_LIST_PEER_IDLE:
        return (peer->failure != UCS_OK) || ucp_ext_list_peer_may_give_up(peer);
    default:
        return (peer->failure != UCS_OK) || (peer->data_ep == NULL);
    }
}

void ucp_ext_list_peer_free(ucp_ext_list_peer_h peer)
{
    if ((peer != NULL) && (--peer->refcount == 0)) {
        ucp_ext_list_worker_put(peer->worker);
        kh_destroy_inplace(ucp_ext_list_queues, &peer->queues);
        kh_destroy_inplace(ucp_ext_list_requests, &peer->requests);
        free(peer);
    }
}
