/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_PROTOCOL_H_
#define UCP_EXT_LIST_PROTOCOL_H_

/* Matches sends with receives, and takes them through the handshake:
 *
 *     sender                          receiver
 *     its streams are done
 *              --- MANIFEST -->       its streams are done; it starts the gets
 *              <-- REQUEST_DATA ---   if it cannot get some arrays by itself
 *              --- CHUNK -->          for each chunk of those that are staged
 *              <-- CHUNK_DONE ---
 *              <-- DONE ---           all arrays are here
 *     complete --- ACK -->            complete
 */

#include "message.h"

/* Queues a new request behind the others of its tag */
void ucp_ext_list_protocol_post(ucp_ext_list_request_t *request);

/* Gives a new receive the send that the probe holds */
void ucp_ext_list_protocol_post_probed(ucp_ext_list_request_t *request,
                                       ucp_ext_list_request_t *probe);

/* Fails the send that the probe holds */
void ucp_ext_list_protocol_reject(ucp_ext_list_request_t *probe,
                                  const char *reason);

/* Takes a request further whose operations have all completed */
void ucp_ext_list_protocol_advance(ucp_ext_list_request_t *request);

/* Takes the message over */
void ucp_ext_list_protocol_handle(ucp_ext_list_peer_t *peer,
                                  ucp_ext_list_message_t *message);

/* A transfer that has started goes on, unless this `may_close` its peer */
void ucp_ext_list_protocol_cancel(ucp_ext_list_request_t *request,
                                  int may_close);

#endif
