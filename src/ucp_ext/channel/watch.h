/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The *watch* is the list of all connected channels, and a thread that notices
 * when one fails and releases the streams that wait for it */

#ifndef UCP_EXT_CHANNEL_WATCH_H_
#define UCP_EXT_CHANNEL_WATCH_H_

#include "channel.h"

/* The driver blocks an enqueue behind about 1,000 commands. A transfer takes up
 * to three, and the rest is left to the program. */
#define UCP_EXT_MAX_PER_STREAM 128

ucs_status_t ucp_ext_watch_add(ucp_ext_channel_h channel);

/* Runs the thread's checks on the channel now, and returns its status */
ucs_status_t ucp_ext_watch_check(ucp_ext_channel_h channel);

int ucp_ext_watch_has_room(unsigned long long stream_id, unsigned count);

/* Must be called before a stream waits for these transfers. */
void ucp_ext_watch_activate(ucp_ext_transfer_t *const *transfers,
                            unsigned count, unsigned long long stream_id);

/* Takes over a destroyed channel, whose streams may not have drained yet */
void ucp_ext_watch_abandon(ucp_ext_channel_h channel);

/* Frees the abandoned channels, unless a stream may be waiting for a live
 * channel. Each stays watched until `drain` returns, and then goes to
 * `release`. */
void ucp_ext_watch_collect(void (*drain)(ucp_ext_channel_h),
                           void (*release)(ucp_ext_channel_h));

#endif
