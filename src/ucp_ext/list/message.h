/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCX_PY_MESSAGE_H_
#define UCX_PY_MESSAGE_H_

/* The control messages between two peers. They are UCP tag messages, so UCP
 * keeps those that come before the receiver has connected. */

#include "types.h"

typedef enum {
    /* A send's streams are done. The body is in manifest.h. */
    UCX_PY_MESSAGE_MANIFEST,
    /* Asks for arrays as tag messages. The body has their uint32_t indices. */
    UCX_PY_MESSAGE_REQUEST_DATA,
    /* The receiver needs the arrays no more. The body is an error's text. */
    UCX_PY_MESSAGE_DONE,
    /* The sender held the arrays until DONE, so what was read is right */
    UCX_PY_MESSAGE_ACK,
    UCX_PY_MESSAGE_CANCEL,
    /* This side writes no more to the other's arrays. The body is the reason.
     */
    UCX_PY_MESSAGE_CLOSE,
    /* Nor does it read them. The last message. */
    UCX_PY_MESSAGE_CLOSED
} ucx_py_message_type_t;

typedef struct {
    uint32_t type;
    int32_t status;
    uint64_t send_id;
    uint64_t receive_id;
    uint64_t tag;
    uint64_t transfer_time;
} ucx_py_header_t;

struct ucx_py_message {
    ucs_list_link_t link;
    ucx_py_peer_t *peer;
    ucx_py_request_t *request; /* Counts the send among its operations */
    size_t length;             /* Of the body */
    ucx_py_header_t header;
    char body[]; /* A NUL follows, which is not sent */
};

/* NULL for lack of memory. free() it, unless it is sent. */
ucx_py_message_t *ucx_py_message_new(const ucx_py_header_t *header,
                                     size_t length);

/* Takes the message over. A failure, or NULL, fails the peer. */
void ucx_py_message_send(ucx_py_peer_t *peer, ucx_py_message_t *message);

void ucx_py_message_send_text(ucx_py_peer_t *peer,
                              const ucx_py_header_t *header, const char *text);

/* The peer's next message, or NULL if it has not arrived */
ucx_py_message_t *ucx_py_message_receive(ucx_py_peer_t *peer);

/* Drops the messages that no peer will read, which UCP would warn about */
void ucx_py_message_drop_unexpected(ucx_py_worker_t *worker);

#endif
