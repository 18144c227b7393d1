/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_PEER_H_
#define UCP_EXT_LIST_PEER_H_

/* A peer's endpoints, from their creation to their close. A request that the
 * other side may touch keeps its arrays until that side says CLOSED, or dies.
 * Each side takes these steps:
 *
 * 1. It fails its requests, and sends CLOSE once its tag sends have ended.
 * 2. At the other's CLOSE, it cancels the tag receives that have no match.
 * 3. It sends CLOSED once all its copies have ended.
 * 4. After the other's CLOSED, it closes its endpoints.
 *
 * Copies run to their end, because UCX's TCP can crash if both sides close a
 * busy endpoint. Only after a failure, which both messages pass on, does a side
 * stop its copies by closing the data endpoint.
 */

#include "types.h"

/* Takes a reference to the open peer with this worker id, or to a new one. An
 * open one of an earlier generation is closed, as its other side has been. */
ucs_status_t ucp_ext_list_peer_get(ucp_ext_list_worker_t *worker, uint64_t id,
                                   const void *ucp_address,
                                   uint64_t least_generation,
                                   ucp_ext_list_peer_t **peer_p);

/* Begins the close, and fails the requests. Later calls do nothing. */
void ucp_ext_list_peer_shut(ucp_ext_list_peer_t *peer, const char *format, ...)
        __attribute__((format(printf, 2, 3)));

/* For the other side's CLOSE */
void ucp_ext_list_peer_shut_remote(ucp_ext_list_peer_t *peer,
                                   const char *reason);

/* Acts on a failure, and takes a close further, at last out of the worker's
 * list. Returns whether it did anything. */
unsigned ucp_ext_list_peer_progress(ucp_ext_list_peer_t *peer, int is_idle);

/* Whether it needs progress even if no descriptor becomes readable */
int ucp_ext_list_peer_needs_polling(const ucp_ext_list_peer_t *peer);

#endif
