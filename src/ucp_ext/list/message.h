/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_MESSAGE_H_
#define UCP_EXT_LIST_MESSAGE_H_

/* The control messages between two peers. They are UCP tag messages, so UCP
 * keeps those that come before the receiver has connected. */

#include "types.h"

typedef enum {
    /* A send's streams are done. The body is in manifest.h. */
    UCP_EXT_LIST_MESSAGE_MANIFEST,
    /* Asks for the arrays that the receiver does not get by itself. The body
     * has a step of staging.h for each. */
    UCP_EXT_LIST_MESSAGE_REQUEST_DATA,
    /* The next of the staged bytes. The body is in staging.h. */
    UCP_EXT_LIST_MESSAGE_CHUNK,
    /* The receiver has read the oldest chunk */
    UCP_EXT_LIST_MESSAGE_CHUNK_DONE,
    /* The receiver needs the arrays no more. The body is an error's text. */
    UCP_EXT_LIST_MESSAGE_DONE,
    /* The sender held the arrays until DONE, so what was read is right */
    UCP_EXT_LIST_MESSAGE_ACK,
    /* Takes a send back. If it has started, only a CANCEL closes the peer. */
    UCP_EXT_LIST_MESSAGE_CANCEL,
    UCP_EXT_LIST_MESSAGE_WITHDRAW,
    /* This side writes no more to the other's arrays. The body is the reason.
     */
    UCP_EXT_LIST_MESSAGE_CLOSE,
    /* Nor does it read them. The last message. */
    UCP_EXT_LIST_MESSAGE_CLOSED,
    /* From a client to a listener's worker, which has no peer for it yet. The
     * tag is the listener's id, the send id the connection's generation, and
     * the body the client's address. */
    UCP_EXT_LIST_MESSAGE_GREETING
} ucp_ext_list_message_type_t;

typedef struct {
    uint32_t type;
    int32_t status;
    uint64_t send_id;
    uint64_t receive_id;
    uint64_t tag;
    uint64_t transfer_time;
} ucp_ext_list_header_t;

struct ucp_ext_list_message {
    ucs_list_link_t link;
    ucp_ext_list_peer_t *peer;
    ucp_ext_list_request_t *request; /* Counts the send among its operations */
    size_t length;                   /* Of the body */
    ucp_ext_list_header_t header;
    char body[]; /* A NUL follows, which is not sent */
};

/* NULL for lack of memory. free() it, unless it is sent. */
ucp_ext_list_message_t *
ucp_ext_list_message_new(const ucp_ext_list_header_t *header, size_t length);

/* NULL for lack of memory */
ucp_ext_list_message_t *
ucp_ext_list_message_copy(const ucp_ext_list_message_t *message);

/* Takes the message over. A failure, or NULL, fails the peer. */
void ucp_ext_list_message_send(ucp_ext_list_peer_t *peer,
                               ucp_ext_list_message_t *message);

void ucp_ext_list_message_send_text(ucp_ext_list_peer_t *peer,
                                    const ucp_ext_list_header_t *header,
                                    const char *text);

/* The peer's next message, or NULL if it has not arrived */
ucp_ext_list_message_t *ucp_ext_list_message_receive(ucp_ext_list_peer_t *peer);

/* The same for the messages that come without a peer. It skips failed ones. */
ucp_ext_list_message_t *
ucp_ext_list_message_receive_greeting(ucp_ext_list_worker_t *worker);

/* Drops the messages that no peer will read, which UCP would warn about */
void ucp_ext_list_message_drop_unexpected(ucp_ext_list_worker_t *worker);

#endif
