/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "peer.h"
#include "error.h"
#include "manifest.h"
#include "message.h"
#include "operation.h"
#include "queue.h"
#include "request.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* For the other side's CLOSE. It may be stopped, or not have connected. */
#define UCX_PY_CLOSE_TIMEOUT UCX_CUDA_SEC

static void ucx_py_peer_ep_failed(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    ucx_py_note_failure(arg, status);
}

static ucs_status_t ucx_py_peer_create_ep(ucx_py_peer_t *peer, ucp_ep_h *ep_p)
{
    const ucp_ep_params_t params = {
            .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                          UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                          UCP_EP_PARAM_FIELD_ERR_HANDLER,
            .address     = (const ucp_address_t *)peer->address,
            .err_mode    = UCP_ERR_HANDLING_MODE_PEER,
            .err_handler = {.cb = ucx_py_peer_ep_failed, .arg = peer}};

    return ucp_ep_create(peer->worker->worker, &params, ep_p);
}

ucs_status_t ucx_py_peer_create(ucx_py_worker_t *worker, const void *address,
                                size_t address_length, ucp_tag_t send_tag,
                                ucp_tag_t receive_tag, ucx_py_peer_t **peer_p)
{
    ucx_py_peer_t *peer = calloc(1, sizeof(*peer) + address_length);
    ucs_status_t status;

    if (peer == NULL) {
        return ucx_py_no_memory();
    }

    peer->worker = worker;
    memcpy(peer->address, address, address_length);
    status = ucx_py_peer_create_ep(peer, &peer->ep);
    if (status != UCS_OK) {
        ucs_error("cannot reach the peer: %s", ucs_status_string(status));
        free(peer);
        return UCS_ERR_CONNECTION_RESET;
    }

    peer->refcount    = 2;
    peer->send_tag    = send_tag;
    peer->receive_tag = receive_tag;
    ucs_list_add_tail(&worker->peers, &peer->link);
    *peer_p = peer;
    return UCS_OK;
}

static int ucx_py_peer_is_gone(const ucx_py_peer_t *peer)
{
    return (peer->failure == UCS_ERR_CONNECTION_RESET) ||
           (peer->failure == UCS_ERR_ENDPOINT_TIMEOUT) ||
           (peer->failure == UCS_ERR_NOT_CONNECTED) ||
           (peer->failure == UCS_ERR_UNREACHABLE);
}

/* A failed copy fails its endpoint, and UCP tells the other side nothing. So
 * CLOSE takes a new endpoint. Returns false if there is none. */
static int ucx_py_peer_replace_ep(ucx_py_peer_t *peer)
{
    ucp_ep_h ep;

    if (peer->failed_ep != NULL) {
        return 1;
    }
    if (ucx_py_peer_create_ep(peer, &ep) != UCS_OK) {
        return 0;
    }

    peer->failed_ep = peer->ep;
    peer->ep        = ep;
    return 1;
}

void ucx_py_peer_close(ucx_py_peer_t *peer, const char *format, ...)
{
    const ucx_py_header_t header = {.type   = UCX_PY_MESSAGE_CLOSE,
                                    .status = peer->failure};
    ucx_py_request_t *request;
    va_list args;

    if (peer->state != UCX_PY_PEER_OPEN) {
        return;
    }

    va_start(args, format);
    vsnprintf(peer->reason, sizeof(peer->reason), format, args);
    va_end(args);

    peer->state    = UCX_PY_PEER_CLOSING;
    peer->deadline = ucx_cuda_now() + UCX_PY_CLOSE_TIMEOUT;
    ucx_py_queue_free_all(peer);
    kh_foreach_value (&peer->requests, request, {
        if (request->state != UCX_PY_REQUEST_ENDED) {
            ucx_py_request_end(request, UCS_ERR_CONNECTION_RESET, peer->reason);
        }
        ucx_py_request_report(request);
    })
        ;

    if ((peer->failure == UCS_OK) ||
        (!ucx_py_peer_is_gone(peer) && ucx_py_peer_replace_ep(peer))) {
        ucx_py_message_send_text(peer, &header, peer->reason);
    }
}

void ucx_py_peer_handle_close(ucx_py_peer_t *peer,
                              const ucx_py_message_t *message)
{
    /* UCP pairs endpoints by their count, so both sides replace theirs */
    if ((message->header.status != UCS_OK) &&
        (peer->state <= UCX_PY_PEER_CLOSING)) {
        ucx_py_peer_replace_ep(peer);
    }

    peer->has_remote_closed = 1;
    ucx_py_peer_close(peer, "on the other side, %s", message->body);
}

static void ucx_py_peer_close_failed(ucx_py_peer_t *peer)
{
    ucx_py_peer_close(peer, "%s: %s",
                      ucx_py_peer_is_gone(peer) ?
                              "the peer has died or cannot be reached" :
                              "a transfer failed, which closed the peer",
                      ucs_status_string(peer->failure));
}

static void ucx_py_peer_close_ep(ucx_py_peer_t *peer)
{
    const ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags        = UCP_EP_CLOSE_FLAG_FORCE};
    ucs_status_ptr_t result         = ucp_ep_close_nbx(peer->ep, &param);

    /* The endpoint is gone whatever the status */
    peer->close_request = UCS_PTR_IS_PTR(result) ? result : NULL;
    peer->state         = UCX_PY_PEER_EP_CLOSING;
}

/* Until now UCP could still have served the other side's gets */
static void ucx_py_peer_ep_closed(ucx_py_peer_t *peer)
{
    ucx_py_request_t *request;

    if (peer->close_request != NULL) {
        ucp_request_free(peer->close_request);
    }

    if (peer->failed_ep != NULL) {
        peer->ep        = peer->failed_ep;
        peer->failed_ep = NULL;
        ucx_py_peer_close_ep(peer);
        return;
    }

    peer->state = UCX_PY_PEER_EP_CLOSED;
    kh_foreach_value (&peer->requests, request, {
        /* UCP completes a failed rendezvous only once its buffer is unmapped */
        ucx_py_manifest_unmap(request);
        for (uint32_t i = 0; i < request->count; ++i) {
            if (request->arrays[i].tag_receive != NULL) {
                ucp_request_cancel(peer->worker->worker,
                                   request->arrays[i].tag_receive);
            }
        }
        ucx_py_note_ready(request);
    })
        ;
}

unsigned ucx_py_peer_progress(ucx_py_peer_t *peer, int is_idle)
{
    switch (peer->state) {
    case UCX_PY_PEER_OPEN:
        if ((peer->failure == UCS_OK) ||
            (!is_idle && (ucx_cuda_now() < peer->deadline))) {
            return 0;
        }
        ucx_py_peer_close_failed(peer);
        return 1;

    case UCX_PY_PEER_CLOSING:
        if (!(peer->has_remote_closed && (peer->num_sends == 0)) &&
            !ucx_py_peer_is_gone(peer) && (ucx_cuda_now() < peer->deadline)) {
            return 0;
        }
        ucx_py_peer_close_ep(peer);
        return 1;

    case UCX_PY_PEER_EP_CLOSING:
        if ((peer->close_request != NULL) &&
            (ucp_request_check_status(peer->close_request) == UCS_INPROGRESS)) {
            return 0;
        }
        ucx_py_peer_ep_closed(peer);
        return 1;

    default:
        if ((kh_size(&peer->requests) > 0) || (peer->num_sends > 0) ||
            (peer->incoming != NULL)) {
            return 0;
        }
        ucs_list_del(&peer->link);
        ucx_py_peer_free(peer);
        return 1;
    }
}

void ucx_py_peer_free(ucx_py_peer_t *peer)
{
    if (--peer->refcount == 0) {
        kh_destroy_inplace(ucx_py_queues, &peer->queues);
        kh_destroy_inplace(ucx_py_requests, &peer->requests);
        free(peer);
    }
}
