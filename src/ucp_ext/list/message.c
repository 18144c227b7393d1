/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "message.h"
#include "address.h"
#include "operation.h"

#include <stdlib.h>
#include <string.h>

/* Naming the type spares UCP a query of the driver */
static const ucp_request_param_t ucp_ext_list_host_param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE,
        .memory_type  = UCS_MEMORY_TYPE_HOST};

ucp_ext_list_message_t *
ucp_ext_list_message_new(const ucp_ext_list_header_t *header, size_t length)
{
    ucp_ext_list_message_t *message = malloc(sizeof(*message) + length + 1);

    if (message != NULL) {
        *message              = (ucp_ext_list_message_t){.header = *header,
                                                         .length = length};
        message->body[length] = '\0';
    }
    return message;
}

ucp_ext_list_message_t *
ucp_ext_list_message_copy(const ucp_ext_list_message_t *message)
{
    ucp_ext_list_message_t *copy = ucp_ext_list_message_new(&message->header,
                                                            message->length);

    if (copy != NULL) {
        memcpy(copy->body, message->body, message->length);
    }
    return copy;
}

static void ucp_ext_list_message_sent(void *operation, ucs_status_t status,
                                      void *arg)
{
    ucp_ext_list_message_t *message = arg;

    --message->peer->num_messages;
    ucp_ext_list_note_loss(message->peer, status);
    if (message->request != NULL) {
        ucp_ext_list_note_completion(message->request);
    }

    free(message);
    if (operation != NULL) {
        ucp_ext_own_ucx.ucp_request_free(operation);
    }
}

void ucp_ext_list_message_send(ucp_ext_list_peer_t *peer,
                               ucp_ext_list_message_t *message)
{
    ucp_request_param_t param = ucp_ext_list_host_param;
    ucs_status_ptr_t result;

    if (message == NULL) {
        ucp_ext_list_note_failure(peer, UCS_ERR_NO_MEMORY);
        return;
    }

    param.op_attr_mask |= UCP_OP_ATTR_FIELD_CALLBACK |
                          UCP_OP_ATTR_FIELD_USER_DATA;
    param.cb.send   = ucp_ext_list_message_sent;
    param.user_data = message;
    message->peer   = peer;
    ++peer->num_messages;
    if (message->request != NULL) {
        ++message->request->num_operations;
    }

    result = ucp_ext_own_ucx.ucp_tag_send_nbx(
            peer->control_ep, &message->header,
            sizeof(message->header) + message->length,
            (message->header.type == UCP_EXT_LIST_MESSAGE_GREETING) ?
                    ucp_ext_list_address_greeting_tag(peer->remote_id) :
                    peer->send_tag,
            &param);
    if (!UCS_PTR_IS_PTR(result)) {
        ucp_ext_list_message_sent(NULL, UCS_PTR_STATUS(result), message);
    }
}

void ucp_ext_list_message_send_text(ucp_ext_list_peer_t *peer,
                                    const ucp_ext_list_header_t *header,
                                    const char *text)
{
    ucp_ext_list_message_t *message = ucp_ext_list_message_new(header,
                                                               strlen(text));

    if (message != NULL) {
        memcpy(message->body, text, message->length);
    }
    ucp_ext_list_message_send(peer, message);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the completion frees it */
}

static void ucp_ext_list_message_drop(ucp_worker_h worker,
                                      ucp_tag_message_h match)
{
    ucs_status_ptr_t result = ucp_ext_own_ucx.ucp_tag_msg_recv_nbx(
            worker, NULL, 0, match, &ucp_ext_list_host_param);

    if (UCS_PTR_IS_PTR(result)) {
        ucp_ext_own_ucx.ucp_request_free(result);
    }
}

static ucs_status_t ucp_ext_list_inbox_start(ucp_ext_list_inbox_t *inbox,
                                             ucp_worker_h worker, ucp_tag_t tag)
{
    ucp_tag_recv_info_t info;
    ucp_tag_message_h match;
    ucs_status_ptr_t result;

    match = ucp_ext_own_ucx.ucp_tag_probe_nb(worker, tag, UINT64_MAX, 1, &info);
    if (match == NULL) {
        return UCS_OK;
    }

    if (info.length >= sizeof(ucp_ext_list_header_t)) {
        inbox->message = ucp_ext_list_message_new(
                &(ucp_ext_list_header_t){0},
                info.length - sizeof(ucp_ext_list_header_t));
    }
    if (inbox->message == NULL) {
        ucp_ext_list_message_drop(worker, match);
        return (info.length < sizeof(ucp_ext_list_header_t)) ?
                       UCS_ERR_MESSAGE_TRUNCATED :
                       UCS_ERR_NO_MEMORY;
    }

    result = ucp_ext_own_ucx.ucp_tag_msg_recv_nbx(
            worker, &inbox->message->header, info.length, match,
            &ucp_ext_list_host_param);
    inbox->operation = UCS_PTR_IS_PTR(result) ? result : NULL;
    return UCS_PTR_STATUS(result);
}

/* Takes the message out if it is whole. The status is that of its start. */
static ucp_ext_list_message_t *
ucp_ext_list_inbox_take(ucp_ext_list_inbox_t *inbox, ucs_status_t *status_p)
{
    ucp_ext_list_message_t *message = inbox->message;

    if (inbox->operation != NULL) {
        *status_p = ucp_ext_own_ucx.ucp_request_check_status(inbox->operation);
        if (*status_p == UCS_INPROGRESS) {
            return NULL;
        }
        ucp_ext_own_ucx.ucp_request_free(inbox->operation);
    }

    *inbox = (ucp_ext_list_inbox_t){0};
    if (*status_p != UCS_OK) {
        free(message);
        return NULL;
    }
    return message;
}

/* One at a time, as a long manifest must not be overtaken */
ucp_ext_list_message_t *ucp_ext_list_message_receive(ucp_ext_list_peer_t *peer)
{
    ucs_status_t status = UCS_OK;
    ucp_ext_list_message_t *message;

    /* A close ignores the messages whose order matters */
    if ((peer->inbox.message == NULL) &&
        (peer->state != UCP_EXT_LIST_PEER_CLOSED) &&
        (!peer->has_lost_message || (peer->state != UCP_EXT_LIST_PEER_OPEN))) {
        status = ucp_ext_list_inbox_start(&peer->inbox, peer->worker->worker,
                                          peer->receive_tag);
    }

    message = ucp_ext_list_inbox_take(&peer->inbox, &status);
    if (UCS_STATUS_IS_ERR(status)) {
        /* The later messages would be matched in this one's place */
        peer->has_lost_message = 1;
        ucp_ext_list_note_failure(peer, status);
    }
    return message;
}

ucp_ext_list_message_t *
ucp_ext_list_message_receive_greeting(ucp_ext_list_worker_t *worker)
{
    ucp_ext_list_message_t *message;
    ucs_status_t status;

    do {
        status = UCS_OK;
        if (worker->greetings.message == NULL) {
            status = ucp_ext_list_inbox_start(
                    &worker->greetings, worker->worker,
                    ucp_ext_list_address_greeting_tag(worker->id));
        }
        message = ucp_ext_list_inbox_take(&worker->greetings, &status);
    } while (UCS_STATUS_IS_ERR(status));
    return message;
}

void ucp_ext_list_message_drop_unexpected(ucp_ext_list_worker_t *worker)
{
    ucp_tag_recv_info_t info;
    ucp_tag_message_h match;

    while ((match = ucp_ext_own_ucx.ucp_tag_probe_nb(worker->worker, 0, 0, 1,
                                                     &info)) != NULL) {
        ucp_ext_list_message_drop(worker->worker, match);
    }
}
