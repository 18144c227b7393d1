/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_DATA_H_
#define UCP_EXT_LIST_DATA_H_

/* Moves the arrays of a matched send and receive. Between GPUs the receiver
 * reads them by get. It asks for the others as tag messages. */

#include "message.h"

/* A failure of either is noted in the peer */
void ucp_ext_list_data_receive(ucp_ext_list_request_t *request,
                               const ucp_ext_list_message_t *manifest);

void ucp_ext_list_data_send(ucp_ext_list_request_t *request,
                            const ucp_ext_list_message_t *data_request);

#endif
