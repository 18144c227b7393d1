/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "protocol.h"
#include "data.h"
#include "error.h"
#include "manifest.h"
#include "operation.h"
#include "peer.h"
#include "queue.h"
#include "request.h"

#include <ucs/sys/math.h>

#include <stdlib.h>

#define UCX_PY_CANCELED "the request was cancelled"
#define UCX_PY_CANCELED_LATE \
    "a transfer was cancelled or timed out after it had started, which " \
    "closed the peer"

static void ucx_py_protocol_answer(ucx_py_peer_t *peer, uint64_t send_id,
                                   ucs_status_t status, const char *text)
{
    const ucx_py_header_t header = {
            .type = UCX_PY_MESSAGE_DONE, .status = status, .send_id = send_id};

    ucx_py_message_send_text(peer, &header, text);
}

static void ucx_py_protocol_start_receive(ucx_py_request_t *request,
                                          const ucx_py_message_t *manifest)
{
    char text[UCX_PY_TEXT_SIZE];

    request->remote_id = manifest->header.send_id;
    if (!ucx_py_manifest_fits(manifest, request, text)) {
        ucx_py_protocol_answer(request->peer, request->remote_id,
                               UCS_ERR_INVALID_PARAM, text);
        ucx_py_request_end(request, UCS_ERR_INVALID_PARAM, text);
        return;
    }

    request->state      = UCX_PY_REQUEST_RECEIVING;
    request->started_at = ucx_cuda_now();
    ucx_py_data_receive(request, manifest);
    ucx_py_note_ready(request);
}

/* Takes the oldest request out of the list, if its streams are done */
static ucx_py_request_t *ucx_py_protocol_next(ucs_list_link_t *list)
{
    ucx_py_request_t *request;

    if (ucs_list_is_empty(list)) {
        return NULL;
    }

    request = ucs_list_head(list, ucx_py_request_t, queue_link);
    if ((request->num_operations > 0) || (request->stream_status != UCS_OK)) {
        return NULL;
    }

    ucs_list_del(&request->queue_link);
    return request;
}

static void ucx_py_protocol_match(ucx_py_peer_t *peer, uint64_t tag)
{
    ucx_py_queue_t *queue = ucx_py_queue_find(peer, tag);
    ucx_py_message_t *manifest;
    ucx_py_request_t *request;

    while ((request = ucx_py_protocol_next(&queue->sends)) != NULL) {
        request->state      = UCX_PY_REQUEST_ANNOUNCED;
        request->is_exposed = 1;
        ucx_py_message_send(peer, request->manifest);
        request->manifest = NULL;
    }

    while (!ucs_list_is_empty(&queue->manifests) &&
           ((request = ucx_py_protocol_next(&queue->receives)) != NULL)) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses the unlink */
        manifest = ucs_list_extract_head(&queue->manifests, ucx_py_message_t,
                                         link);
        ucx_py_protocol_start_receive(request, manifest);
        free(manifest);
    }

    ucx_py_queue_free_if_empty(peer, tag);
}

void ucx_py_protocol_post(ucx_py_request_t *request)
{
    ucx_py_queue_t *queue = ucx_py_queue_get(request->peer, request->tag);

    if (queue == NULL) {
        ucx_py_request_end(request, UCS_ERR_NO_MEMORY, "out of host memory");
        return;
    }

    ucs_list_add_tail(request->is_send ? &queue->sends : &queue->receives,
                      &request->queue_link);
    ucx_py_protocol_match(request->peer, request->tag);
}

static void ucx_py_protocol_received(ucx_py_request_t *request)
{
    const ucx_py_header_t header = {.type          = UCX_PY_MESSAGE_DONE,
                                    .send_id       = request->remote_id,
                                    .receive_id    = request->id,
                                    .transfer_time = ucx_cuda_now() -
                                                     request->started_at};

    request->state      = UCX_PY_REQUEST_RECEIVED;
    request->is_exposed = 0;
    ucx_py_message_send_text(request->peer, &header, "");
}

void ucx_py_protocol_advance(ucx_py_request_t *request)
{
    ucx_py_peer_t *peer = request->peer;

    switch (request->state) {
    case UCX_PY_REQUEST_QUEUED:
        if (request->stream_status == UCS_OK) {
            ucx_py_protocol_match(peer, request->tag);
        } else {
            /* Otherwise the next message would be matched in its place */
            ucx_py_peer_close(peer,
                              "the GPU work ahead of a transfer failed, which "
                              "closed the peer: %s",
                              ucs_status_string(request->stream_status));
        }
        break;

    case UCX_PY_REQUEST_RECEIVING:
        /* After a failure, some of the data may be missing */
        if (peer->failure == UCS_OK) {
            ucx_py_protocol_received(request);
        }
        break;

    case UCX_PY_REQUEST_ENDED:
        if (!request->is_exposed || (peer->state == UCX_PY_PEER_CLOSED)) {
            ucx_py_request_release(request);
        }
        break;

    default:
        break;
    }
}

static ucx_py_request_t *ucx_py_protocol_find(ucx_py_peer_t *peer, uint64_t id,
                                              ucx_py_request_state_t state)
{
    const khiter_t slot = kh_get(ucx_py_requests, &peer->requests, id);

    return ((slot != kh_end(&peer->requests)) &&
            (kh_value(&peer->requests, slot)->state == state)) ?
                   kh_value(&peer->requests, slot) :
                   NULL;
}

static void ucx_py_protocol_on_manifest(ucx_py_peer_t *peer,
                                        ucx_py_message_t *manifest)
{
    const uint64_t tag    = manifest->header.tag;
    ucx_py_queue_t *queue = ucx_py_queue_get(peer, tag);

    if (queue == NULL) {
        ucx_py_peer_close(peer, "out of host memory, which closed the peer");
        free(manifest);
        return;
    }

    ucs_list_add_tail(&queue->manifests, &manifest->link);
    ucx_py_protocol_match(peer, tag);
}

static void ucx_py_protocol_on_done(ucx_py_request_t *request,
                                    const ucx_py_message_t *done)
{
    const ucx_py_header_t header = {.type       = UCX_PY_MESSAGE_ACK,
                                    .receive_id = done->header.receive_id};
    const uint64_t now           = ucx_cuda_now();
    ucx_py_message_t *ack;

    if (done->header.status == UCS_OK) {
        /* The send waits for the ACK to leave, as the process may exit next */
        ack = ucx_py_message_new(&header, 0);
        if (ack != NULL) {
            ack->request = request;
        }
        ucx_py_message_send(request->peer, ack);
    }

    request->is_exposed = 0;
    request->started_at = now - ucs_min(now, done->header.transfer_time);
    ucx_py_request_end(request, done->header.status, done->body);
}

/* If DONE has left already, the sender takes that for the answer */
static void ucx_py_protocol_on_cancel(ucx_py_peer_t *peer,
                                      const ucx_py_header_t *header)
{
    ucx_py_queue_t *queue = ucx_py_queue_find(peer, header->tag);
    ucx_py_message_t *manifest;
    ucx_py_request_t *request;

    if (queue != NULL) {
        ucs_list_for_each (manifest, &queue->manifests, link) {
            if (manifest->header.send_id == header->send_id) {
                ucs_list_del(&manifest->link);
                free(manifest);
                ucx_py_queue_free_if_empty(peer, header->tag);
                ucx_py_protocol_answer(peer, header->send_id, UCS_ERR_CANCELED,
                                       UCX_PY_CANCELED);
                return;
            }
        }
    }

    kh_foreach_value (&peer->requests, request, {
        if ((request->state == UCX_PY_REQUEST_RECEIVING) &&
            (request->remote_id == header->send_id)) {
            ucx_py_peer_close(peer, UCX_PY_CANCELED_LATE);
        }
    })
        ;
}

/* Returns false if the message makes no sense here */
static int ucx_py_protocol_dispatch(ucx_py_peer_t *peer,
                                    const ucx_py_message_t *message)
{
    const ucx_py_header_t *header = &message->header;
    ucx_py_request_t *request;

    switch (header->type) {
    case UCX_PY_MESSAGE_CANCEL:
        ucx_py_protocol_on_cancel(peer, header);
        return 1;

    case UCX_PY_MESSAGE_ACK:
        request = ucx_py_protocol_find(peer, header->receive_id,
                                       UCX_PY_REQUEST_RECEIVED);
        if (request != NULL) {
            ucx_py_request_end(request, UCS_OK, "");
        }
        return request != NULL;

    case UCX_PY_MESSAGE_DONE:
    case UCX_PY_MESSAGE_REQUEST_DATA:
        request = ucx_py_protocol_find(peer, header->send_id,
                                       UCX_PY_REQUEST_ANNOUNCED);
        if (request == NULL) {
            return 0;
        }
        if (header->type == UCX_PY_MESSAGE_DONE) {
            ucx_py_protocol_on_done(request, message);
        } else {
            ucx_py_data_send(request, message);
        }
        return 1;

    default:
        return 0;
    }
}

void ucx_py_protocol_handle(ucx_py_peer_t *peer, ucx_py_message_t *message)
{
    const ucx_py_message_type_t type = message->header.type;

    if (type == UCX_PY_MESSAGE_CLOSE) {
        ucx_py_peer_close_remote(peer, message->body);
        ucx_py_note_failure(peer, message->header.status);
    } else if ((type == UCX_PY_MESSAGE_CLOSED) && peer->has_remote_close) {
        peer->has_remote_closed = 1;
        ucx_py_note_failure(peer, message->header.status);
    } else if (peer->state != UCX_PY_PEER_OPEN) {
        /* The requests have ended */
    } else if ((type == UCX_PY_MESSAGE_MANIFEST) &&
               ucx_py_manifest_is_valid(message)) {
        ucx_py_protocol_on_manifest(peer, message);
        return;
    } else if (!ucx_py_protocol_dispatch(peer, message)) {
        ucx_py_peer_close(peer, "a malformed message closed the peer");
    }

    free(message);
}

void ucx_py_protocol_cancel(ucx_py_request_t *request)
{
    const ucx_py_header_t header = {.type    = UCX_PY_MESSAGE_CANCEL,
                                    .send_id = request->id,
                                    .tag     = request->tag};

    switch (request->state) {
    case UCX_PY_REQUEST_QUEUED:
        ucs_list_del(&request->queue_link);
        ucx_py_request_end(request, UCS_ERR_CANCELED, UCX_PY_CANCELED);
        ucx_py_protocol_match(request->peer, request->tag);
        break;

    case UCX_PY_REQUEST_ANNOUNCED:
        ucx_py_message_send_text(request->peer, &header, "");
        break;

    case UCX_PY_REQUEST_RECEIVING:
        ucx_py_peer_close(request->peer, UCX_PY_CANCELED_LATE);
        break;

    default:
        /* It is one message away from completion */
        break;
    }
}
