/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_ROUTE_H_
#define UCP_EXT_LIST_ROUTE_H_

/* Chooses how each array of a matched send and receive moves, and starts that.
 * UCP is given GPU memory only in the receiver's gets. So no process writes to
 * another's GPU, and UCP stages nothing, where it would ignore a fault. */

#include "message.h"

/* A failure is noted in the peer */
void ucp_ext_list_route_receive(ucp_ext_list_request_t *request,
                                const ucp_ext_list_message_t *manifest);

/* Returns false if the send cannot take the routes that it is asked to */
int ucp_ext_list_route_send(ucp_ext_list_request_t *request,
                            const ucp_ext_list_message_t *data_request);

#endif
