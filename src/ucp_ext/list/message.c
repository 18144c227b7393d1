/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "message.h"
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
            sizeof(message->header) + message->length, peer->send_tag, &param);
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

static ucs_status_t
ucp_ext_list_message_start_receive(ucp_ext_list_peer_t *peer)
{
    ucp_worker_h worker = peer->worker->worker;
    ucp_tag_recv_info_t info;
    ucp_tag_message_h match;
    ucs_status_ptr_t result;

    if (ucp_ext_own_ucx.ucp_tag_probe_nb(worker, peer->receive_tag, UINT64_MAX,
                                         0, &info) == NULL) {
        return UCS_OK;
    }
    if (info.length < sizeof(ucp_ext_list_header_t)) {
        return UCS_ERR_MESSAGE_TRUNCATED;
    }

    peer->incoming = ucp_ext_list_message_new(
            &(ucp_ext_list_header_t){0},
            info.length - sizeof(ucp_ext_list_header_t));
    if (peer->incoming == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    match  = ucp_ext_own_ucx.ucp_tag_probe_nb(worker, peer->receive_tag,
                                              UINT64_MAX, 1, &info);
    result = ucp_ext_own_ucx.ucp_tag_msg_recv_nbx(
            worker, &peer->incoming->header, info.length, match,
            &ucp_ext_list_host_param);
    peer->incoming_request = UCS_PTR_IS_PTR(result) ? result : NULL;
    return UCS_PTR_STATUS(result);
}

/* One at a time, as a long manifest must not be overtaken */
ucp_ext_list_message_t *ucp_ext_list_message_receive(ucp_ext_list_peer_t *peer)
{
    ucs_status_t status = UCS_OK;
    ucp_ext_list_message_t *message;

    /* A close ignores the messages whose order matters */
    if ((peer->incoming == NULL) && (peer->state != UCP_EXT_LIST_PEER_CLOSED) &&
        (!peer->has_lost_message || (peer->state != UCP_EXT_LIST_PEER_OPEN))) {
        status = ucp_ext_list_message_start_receive(peer);
    }

    if (peer->incoming_request != NULL) {
        status = ucp_ext_own_ucx.ucp_request_check_status(
                peer->incoming_request);
        if (status == UCS_INPROGRESS) {
            return NULL;
        }
        ucp_ext_own_ucx.ucp_request_free(peer->incoming_request);
        peer->incoming_request = NULL;
    }

    message        = peer->incoming;
    peer->incoming = NULL;
    if (status != UCS_OK) {
        /* The later messages would be matched in this one's place */
        peer->has_lost_message = 1;
        ucp_ext_list_note_failure(peer, status);
        free(message);
        return NULL;
    }

    return message;
}

void ucp_ext_list_message_drop_unexpected(ucp_ext_list_worker_t *worker)
{
    ucp_tag_recv_info_t info;
    ucp_tag_message_h match;
    ucs_status_ptr_t result;

    while ((match = ucp_ext_own_ucx.ucp_tag_probe_nb(worker->worker, 0, 0, 1,
                                                     &info)) != NULL) {
        result = ucp_ext_own_ucx.ucp_tag_msg_recv_nbx(
                worker->worker, NULL, 0, match, &ucp_ext_list_host_param);
        if (UCS_PTR_IS_PTR(result)) {
            ucp_ext_own_ucx.ucp_request_free(result);
        }
    }
}
