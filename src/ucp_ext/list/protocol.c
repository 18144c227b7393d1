/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "protocol.h"
#include "error.h"
#include "match.h"
#include "operation.h"
#include "peer.h"
#include "queue.h"
#include "request.h"
#include "route.h"
#include "staging.h"

#include <common/cuda_call.h>
#include <ucs/sys/math.h>

#include <stdlib.h>

#define UCP_EXT_LIST_MALFORMED "a malformed message closed the peer"
#define UCP_EXT_LIST_CANCELED  "the request was cancelled"
#define UCP_EXT_LIST_NEEDS_PROBE \
    "the send is an object or has a header, which a plain receive would lose"
#define UCP_EXT_LIST_CANCELED_LATE \
    "a transfer was cancelled or timed out after it had started, which " \
    "closed the peer"

static void ucp_ext_list_protocol_answer(ucp_ext_list_peer_t *peer,
                                         uint64_t send_id, ucs_status_t status,
                                         const char *text)
{
    const ucp_ext_list_header_t header = {.type    = UCP_EXT_LIST_MESSAGE_DONE,
                                          .status  = status,
                                          .send_id = send_id};

    ucp_ext_list_message_send_text(peer, &header, text);
}

static void ucp_ext_list_protocol_refuse(ucp_ext_list_request_t *request,
                                         ucs_status_t status, const char *text)
{
    ucp_ext_list_protocol_answer(request->peer, request->remote_id, status,
                                 text);
    ucp_ext_list_request_end(request, status, text);
}

/* Takes the manifest over */
static void
ucp_ext_list_protocol_start_receive(ucp_ext_list_request_t *request,
                                    ucp_ext_list_message_t *manifest)
{
    char text[UCP_EXT_LIST_TEXT_SIZE];
    const ucs_status_t status = ucp_ext_list_match(
            ucp_ext_list_manifest_of(manifest), request, text);

    if (status == UCS_OK) {
        request->state      = UCP_EXT_LIST_REQUEST_RECEIVING;
        request->started_at = ucx_cuda_now();
        ucp_ext_list_route_receive(request, manifest);
        ucp_ext_list_note_ready(request);
    } else {
        ucp_ext_list_protocol_refuse(request, status, text);
    }
    free(manifest);
}

/* Takes the manifest over */
static void ucp_ext_list_protocol_meet(ucp_ext_list_request_t *request,
                                       ucp_ext_list_message_t *manifest)
{
    request->remote_id = manifest->header.send_id;
    if (request->is_probe) {
        if (ucp_ext_list_request_claim(request, manifest) == UCS_OK) {
            return;
        }
        ucp_ext_list_protocol_refuse(request, UCS_ERR_NO_MEMORY,
                                     "the receiver is out of host memory");
    } else if (ucp_ext_list_manifest_of(manifest)->header_size == 0) {
        ucp_ext_list_protocol_start_receive(request, manifest);
        return;
    } else {
        ucp_ext_list_protocol_refuse(request, UCS_ERR_INVALID_PARAM,
                                     UCP_EXT_LIST_NEEDS_PROBE);
    }
    free(manifest);
}

/* Takes the oldest request out of the list, if its streams are done */
static ucp_ext_list_request_t *ucp_ext_list_protocol_next(ucs_list_link_t *list)
{
    ucp_ext_list_request_t *request;

    if (ucs_list_is_empty(list)) {
        return NULL;
    }

    request = ucs_list_head(list, ucp_ext_list_request_t, queue_link);
    if ((request->num_operations > 0) || (request->stream_status != UCS_OK)) {
        return NULL;
    }

    ucs_list_del(&request->queue_link);
    return request;
}

static void ucp_ext_list_protocol_match(ucp_ext_list_peer_t *peer, uint64_t tag)
{
    ucp_ext_list_queue_t *queue = ucp_ext_list_queue_find(peer, tag);
    ucp_ext_list_message_t *manifest;
    ucp_ext_list_request_t *request;

    while ((request = ucp_ext_list_protocol_next(&queue->sends)) != NULL) {
        request->state      = UCP_EXT_LIST_REQUEST_ANNOUNCED;
        request->is_exposed = 1;
        ucp_ext_list_message_send(peer, request->manifest);
        request->manifest = NULL;
    }

    while (!ucs_list_is_empty(&queue->manifests) &&
           ((request = ucp_ext_list_protocol_next(&queue->receives)) != NULL)) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses the unlink */
        manifest = ucs_list_extract_head(&queue->manifests,
                                         ucp_ext_list_message_t, link);
        ucp_ext_list_protocol_meet(request, manifest);
    }

    ucp_ext_list_queue_free_if_empty(peer, tag);
}

void ucp_ext_list_protocol_post(ucp_ext_list_request_t *request)
{
    ucp_ext_list_queue_t *queue = ucp_ext_list_queue_get(request->peer,
                                                         request->tag);

    if (queue == NULL) {
        ucp_ext_list_request_end(request, UCS_ERR_NO_MEMORY,
                                 "out of host memory");
        return;
    }

    ucs_list_add_tail(request->is_send ? &queue->sends : &queue->receives,
                      &request->queue_link);
    ucp_ext_list_protocol_match(request->peer, request->tag);
}

void ucp_ext_list_protocol_post_probed(ucp_ext_list_request_t *request,
                                       ucp_ext_list_request_t *probe)
{
    request->state     = UCP_EXT_LIST_REQUEST_MATCHED;
    request->tag       = probe->tag;
    request->remote_id = probe->remote_id;
    request->manifest  = ucp_ext_list_message_copy(probe->manifest);
    ucp_ext_list_request_end(probe, UCS_OK, "");
    if (request->manifest == NULL) {
        ucp_ext_list_protocol_refuse(request, UCS_ERR_NO_MEMORY,
                                     "the receiver is out of host memory");
    } else if (request->num_operations == 0) {
        ucp_ext_list_protocol_advance(request);
    }
}

void ucp_ext_list_protocol_reject(ucp_ext_list_request_t *probe,
                                  const char *reason)
{
    ucp_ext_list_protocol_refuse(probe, UCS_ERR_INVALID_PARAM, reason);
}

static void ucp_ext_list_protocol_received(ucp_ext_list_request_t *request)
{
    const ucp_ext_list_header_t header = {.type    = UCP_EXT_LIST_MESSAGE_DONE,
                                          .send_id = request->remote_id,
                                          .receive_id    = request->id,
                                          .transfer_time = ucx_cuda_now() -
                                                           request->started_at};

    request->state      = UCP_EXT_LIST_REQUEST_RECEIVED;
    request->is_exposed = 0;
    ucp_ext_list_message_send_text(request->peer, &header, "");
}

/* Returns whether all its data has moved. After a failure, some may not have.
 */
static int ucp_ext_list_protocol_stage(ucp_ext_list_request_t *request)
{
    ucp_ext_list_peer_t *peer = request->peer;
    ucs_status_t status       = UCS_OK;

    if ((request->staging != NULL) && (peer->failure == UCS_OK)) {
        status = ucp_ext_list_staging_advance(request);
    }

    if (status == UCS_ERR_OUT_OF_RANGE) {
        ucp_ext_list_peer_shut(peer, UCP_EXT_LIST_MALFORMED);
    } else if (status != UCS_OK) {
        ucp_ext_list_peer_shut(peer,
                               "a transfer failed, which closed the peer: %s",
                               ucp_ext_last_error());
    }
    return (request->staging == NULL) && (peer->failure == UCS_OK);
}

void ucp_ext_list_protocol_advance(ucp_ext_list_request_t *request)
{
    ucp_ext_list_peer_t *peer = request->peer;
    ucp_ext_list_message_t *manifest;

    /* Otherwise the next message would be matched in its place */
    if ((request->stream_status != UCS_OK) &&
        (request->state != UCP_EXT_LIST_REQUEST_ENDED)) {
        ucp_ext_list_peer_shut(peer, "%s failed, which closed the peer: %s",
                               (request->staging != NULL) ?
                                       "a transfer" :
                                       "the GPU work ahead of a transfer",
                               ucs_status_string(request->stream_status));
        return;
    }

    switch (request->state) {
    case UCP_EXT_LIST_REQUEST_QUEUED:
        ucp_ext_list_protocol_match(peer, request->tag);
        break;

    case UCP_EXT_LIST_REQUEST_ANNOUNCED:
        ucp_ext_list_protocol_stage(request);
        break;

    case UCP_EXT_LIST_REQUEST_MATCHED:
        manifest          = request->manifest;
        request->manifest = NULL;
        ucp_ext_list_protocol_start_receive(request, manifest);
        break;

    case UCP_EXT_LIST_REQUEST_RECEIVING:
        if (ucp_ext_list_protocol_stage(request)) {
            ucp_ext_list_protocol_received(request);
        }
        break;

    case UCP_EXT_LIST_REQUEST_ENDED:
        if (!request->is_exposed || (peer->state == UCP_EXT_LIST_PEER_CLOSED)) {
            ucp_ext_list_staging_cleanup(request);
            ucp_ext_list_request_release(request);
        }
        break;

    default:
        break;
    }
}

static ucp_ext_list_request_t *
ucp_ext_list_protocol_find(ucp_ext_list_peer_t *peer, uint64_t id,
                           ucp_ext_list_request_state_t state)
{
    const khiter_t slot = kh_get(ucp_ext_list_requests, &peer->requests, id);

    return ((slot != kh_end(&peer->requests)) &&
            (kh_value(&peer->requests, slot)->state == state)) ?
                   kh_value(&peer->requests, slot) :
                   NULL;
}

static void ucp_ext_list_protocol_on_manifest(ucp_ext_list_peer_t *peer,
                                              ucp_ext_list_message_t *manifest)
{
    const uint64_t tag          = manifest->header.tag;
    ucp_ext_list_queue_t *queue = ucp_ext_list_queue_get(peer, tag);
    ucs_list_link_t *older;

    if (queue == NULL) {
        ucp_ext_list_peer_shut(peer,
                               "out of host memory, which closed the peer");
        free(manifest);
        return;
    }

    /* One that was claimed and given back may be older than those that wait */
    for (older = queue->manifests.prev;
         (older != &queue->manifests) &&
         (ucs_container_of(older, ucp_ext_list_message_t, link)
                  ->header.send_id > manifest->header.send_id);
         older = older->prev) {
    }
    ucs_list_insert_after(older, &manifest->link);
    ucp_ext_list_protocol_match(peer, tag);
}

static void ucp_ext_list_protocol_on_done(ucp_ext_list_request_t *request,
                                          const ucp_ext_list_message_t *done)
{
    const ucp_ext_list_header_t header = {
            .type       = UCP_EXT_LIST_MESSAGE_ACK,
            .receive_id = done->header.receive_id};
    const uint64_t now = ucx_cuda_now();
    ucp_ext_list_message_t *ack;

    if (done->header.status == UCS_OK) {
        /* The send waits for the ACK to leave, as the process may exit next */
        ack = ucp_ext_list_message_new(&header, 0);
        if (ack != NULL) {
            ack->request = request;
        }
        ucp_ext_list_message_send(request->peer, ack);
    }

    request->is_exposed = 0;
    request->started_at = now - ucs_min(now, done->header.transfer_time);
    ucp_ext_list_request_end(request, done->header.status, done->body);
}

/* If DONE has left already, the sender takes that for the answer */
static void ucp_ext_list_protocol_on_cancel(ucp_ext_list_peer_t *peer,
                                            const ucp_ext_list_header_t *header)
{
    ucp_ext_list_queue_t *queue = ucp_ext_list_queue_find(peer, header->tag);
    ucp_ext_list_message_t *manifest;
    ucp_ext_list_request_t *request;

    if (queue != NULL) {
        ucs_list_for_each (manifest, &queue->manifests, link) {
            if (manifest->header.send_id == header->send_id) {
                ucs_list_del(&manifest->link);
                free(manifest);
                ucp_ext_list_queue_free_if_empty(peer, header->tag);
                ucp_ext_list_protocol_answer(peer, header->send_id,
                                             UCS_ERR_CANCELED,
                                             UCP_EXT_LIST_CANCELED);
                return;
            }
        }
    }

    if (header->type == UCP_EXT_LIST_MESSAGE_WITHDRAW) {
        return;
    }

    kh_foreach_value (&peer->requests, request, {
        if ((request->state >= UCP_EXT_LIST_REQUEST_CLAIMED) &&
            (request->state <= UCP_EXT_LIST_REQUEST_RECEIVING) &&
            (request->remote_id == header->send_id)) {
            ucp_ext_list_peer_shut(peer, UCP_EXT_LIST_CANCELED_LATE);
        }
    })
        ;
}

/* Returns false if the message makes no sense here */
static int ucp_ext_list_protocol_dispatch(ucp_ext_list_peer_t *peer,
                                          const ucp_ext_list_message_t *message)
{
    const ucp_ext_list_header_t *header = &message->header;
    ucp_ext_list_request_t *request;

    switch (header->type) {
    case UCP_EXT_LIST_MESSAGE_CANCEL:
    case UCP_EXT_LIST_MESSAGE_WITHDRAW:
        ucp_ext_list_protocol_on_cancel(peer, header);
        return 1;

    case UCP_EXT_LIST_MESSAGE_ACK:
        request = ucp_ext_list_protocol_find(peer, header->receive_id,
                                             UCP_EXT_LIST_REQUEST_RECEIVED);
        if (request != NULL) {
            ucp_ext_list_request_end(request, UCS_OK, "");
        }
        return request != NULL;

    case UCP_EXT_LIST_MESSAGE_DONE:
    case UCP_EXT_LIST_MESSAGE_REQUEST_DATA:
    case UCP_EXT_LIST_MESSAGE_CHUNK_DONE:
        request = ucp_ext_list_protocol_find(peer, header->send_id,
                                             UCP_EXT_LIST_REQUEST_ANNOUNCED);
        if (request == NULL) {
            return 0;
        }
        if (header->type == UCP_EXT_LIST_MESSAGE_DONE) {
            ucp_ext_list_protocol_on_done(request, message);
            return 1;
        }
        return (header->type == UCP_EXT_LIST_MESSAGE_REQUEST_DATA) ?
                       ucp_ext_list_route_send(request, message) :
                       ucp_ext_list_staging_on_chunk_done(request);

    default:
        return 0;
    }
}

void ucp_ext_list_protocol_handle(ucp_ext_list_peer_t *peer,
                                  ucp_ext_list_message_t *message)
{
    const ucp_ext_list_message_type_t type = message->header.type;

    if ((message->header.status > UCS_OK) ||
        (message->header.status <= UCS_ERR_LAST)) {
        ucp_ext_list_peer_shut(peer, UCP_EXT_LIST_MALFORMED);
    } else if (type == UCP_EXT_LIST_MESSAGE_CLOSE) {
        ucp_ext_list_peer_shut_remote(peer, message->body);
        ucp_ext_list_note_failure(peer, message->header.status);
    } else if ((type == UCP_EXT_LIST_MESSAGE_CLOSED) &&
               peer->has_remote_close) {
        peer->has_remote_closed = 1;
        ucp_ext_list_note_failure(peer, message->header.status);
    } else if (peer->state != UCP_EXT_LIST_PEER_OPEN) {
        /* The requests have ended */
    } else if ((type == UCP_EXT_LIST_MESSAGE_MANIFEST) &&
               ucp_ext_list_manifest_is_valid(message)) {
        ucp_ext_list_protocol_on_manifest(peer, message);
        return;
    } else if ((type == UCP_EXT_LIST_MESSAGE_CHUNK) &&
               ucp_ext_list_staging_on_chunk(
                       ucp_ext_list_protocol_find(
                               peer, message->header.receive_id,
                               UCP_EXT_LIST_REQUEST_RECEIVING),
                       message)) {
        return;
    } else if (!ucp_ext_list_protocol_dispatch(peer, message)) {
        ucp_ext_list_peer_shut(peer, UCP_EXT_LIST_MALFORMED);
    }

    free(message);
}

/* The send is then the next that a receive or a probe of its tag meets */
static void ucp_ext_list_protocol_give_back(ucp_ext_list_request_t *request)
{
    ucp_ext_list_message_t *manifest = ucp_ext_list_message_copy(
            request->manifest);

    ucp_ext_list_request_end(request, UCS_ERR_CANCELED, UCP_EXT_LIST_CANCELED);
    if (manifest != NULL) {
        ucp_ext_list_protocol_on_manifest(request->peer, manifest);
    } else {
        ucp_ext_list_peer_shut(request->peer,
                               "out of host memory, which closed the peer");
    }
}

void ucp_ext_list_protocol_cancel(ucp_ext_list_request_t *request,
                                  int may_close)
{
    const ucp_ext_list_header_t header = {
            .type    = may_close ? UCP_EXT_LIST_MESSAGE_CANCEL :
                                   UCP_EXT_LIST_MESSAGE_WITHDRAW,
            .send_id = request->id,
            .tag     = request->tag};

    switch (request->state) {
    case UCP_EXT_LIST_REQUEST_QUEUED:
        ucs_list_del(&request->queue_link);
        ucp_ext_list_request_end(request, UCS_ERR_CANCELED,
                                 UCP_EXT_LIST_CANCELED);
        ucp_ext_list_protocol_match(request->peer, request->tag);
        break;

    case UCP_EXT_LIST_REQUEST_ANNOUNCED:
        ucp_ext_list_message_send_text(request->peer, &header, "");
        break;

    case UCP_EXT_LIST_REQUEST_CLAIMED:
    case UCP_EXT_LIST_REQUEST_MATCHED:
        ucp_ext_list_protocol_give_back(request);
        break;

    case UCP_EXT_LIST_REQUEST_RECEIVING:
        if (may_close) {
            ucp_ext_list_peer_shut(request->peer, UCP_EXT_LIST_CANCELED_LATE);
        }
        break;

    default:
        /* It has ended, or is one message away from that */
        break;
    }
}
