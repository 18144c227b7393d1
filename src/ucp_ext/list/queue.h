/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_QUEUE_H_
#define UCP_EXT_LIST_QUEUE_H_

/* A peer's queues, one for each tag that has something waiting */

#include "types.h"

ucp_ext_list_queue_t *ucp_ext_list_queue_find(ucp_ext_list_peer_t *peer,
                                              uint64_t tag);

/* Creates the queue if need be. NULL for lack of memory. */
ucp_ext_list_queue_t *ucp_ext_list_queue_get(ucp_ext_list_peer_t *peer,
                                             uint64_t tag);

void ucp_ext_list_queue_free_if_empty(ucp_ext_list_peer_t *peer, uint64_t tag);

/* Frees the queues and their manifests, and leaves the requests alone */
void ucp_ext_list_queue_free_all(ucp_ext_list_peer_t *peer);

#endif
