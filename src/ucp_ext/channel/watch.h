/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The watch knows all connected channels. Its thread notices a failure and
 * releases the streams. */

#ifndef UCP_EXT_CHANNEL_WATCH_H_
#define UCP_EXT_CHANNEL_WATCH_H_

#include "channel.h"
#include "lock.h"

/* The driver blocks an enqueue behind about 1,000 commands. A transfer takes up
 * to three, and the rest is left to the program. */
#define UCP_EXT_MAX_PER_STREAM 128

ucs_status_t ucp_ext_watch_add(ucp_ext_channel_h channel);

/* Does now what the thread would, and returns the channel's status */
ucs_status_t ucp_ext_watch_check(ucp_ext_channel_h channel);

int ucp_ext_watch_has_room(unsigned long long stream_id, unsigned count);

/* Call it before a stream waits for these transfers. It waits for any close
 * that is under way, and puts off later ones. */
void ucp_ext_watch_activate(ucp_ext_transfer_t *const *transfers,
                            unsigned count, unsigned long long stream_id);

/* Takes over a failed channel, whose streams may not have drained yet */
void ucp_ext_watch_abandon(ucp_ext_channel_h channel);

/* Frees all such channels, unless a stream may be waiting for a live one. Each
 * is watched until `drain` has returned, and then goes to `release`. */
void ucp_ext_watch_collect(void (*drain)(ucp_ext_channel_h),
                           void (*release)(ucp_ext_channel_h));

#endif
