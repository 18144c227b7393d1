/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The local sockets between a channel's ends. They carry the shared memory's
 * descriptor, and they hang up when the other process dies. No call blocks
 * unless told to. */

#ifndef UCP_EXT_CHANNEL_LINK_H_
#define UCP_EXT_CHANNEL_LINK_H_

#include "shared.h"

#include <ucs/type/status.h>

typedef struct {
    uint64_t id; /* Random. It names the listener, so any process can see it. */
    uint64_t secret; /* Random, and known only to those who have the address */
    uint64_t peer_id;
    int listener;
    int outgoing;
    int incoming;
    ucp_ext_shared_t *shared;
} ucp_ext_link_t;

/* The caller must close the link even if this fails */
ucs_status_t ucp_ext_link_open(ucp_ext_link_t *link);

/* Connecting takes three steps: dial, handshake and answer. UCS_ERR_UNREACHABLE
 * if the peer's listener cannot be reached. */
ucs_status_t ucp_ext_link_dial(ucp_ext_link_t *link, uint64_t peer_id);

ucs_status_t ucp_ext_link_handshake(ucp_ext_link_t *link, uint64_t peer_secret);

/* UCS_INPROGRESS until the peer has sent its handshake or hung up */
ucs_status_t ucp_ext_link_answer(ucp_ext_link_t *link);

/* Whether the peer has hung up. Waits up to timeout_ms for that. */
int ucp_ext_link_is_broken(const ucp_ext_link_t *link, int timeout_ms);

/* Closes the sockets, and keeps the memory */
void ucp_ext_link_hang_up(ucp_ext_link_t *link);

void ucp_ext_link_close(ucp_ext_link_t *link);

/* This end's number, 0 or 1. End 0 creates the shared memory. */
static inline unsigned ucp_ext_link_end(const ucp_ext_link_t *link)
{
    return link->id > link->peer_id;
}

#endif
