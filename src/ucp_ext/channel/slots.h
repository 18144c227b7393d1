/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The life of a slot: taken, posted, passed by the stream (or released by the
 * host after a failure), and retired */

#ifndef UCP_EXT_CHANNEL_SLOTS_H_
#define UCP_EXT_CHANNEL_SLOTS_H_

#include "channel.h"

/* Takes the next slot of a queue, and writes the buffer's descriptor there. The
 * peer sees nothing yet. */
ucs_status_t ucp_ext_slot_take(ucp_ext_channel_h channel, int is_persistent,
                               int is_send, CUdeviceptr buffer, size_t length,
                               ucp_ext_transfer_t **transfer_p)
        UCX_CUDA_EXCLUDES(ucp_ext_watch_mutex);

/* Undoes the latest ucp_ext_slot_take() on the transfer's queue */
void ucp_ext_slot_give_back(ucp_ext_transfer_t *transfer);

/* Publishes the descriptor. Returns whether the peer has posted its own. */
int ucp_ext_slot_post(ucp_ext_transfer_t *transfer);

int ucp_ext_slot_has_both(const ucp_ext_transfer_t *transfer);

/* Checks the peer's descriptor. The copier also maps the peer's buffer. */
ucs_status_t ucp_ext_slot_match(ucp_ext_transfer_t *transfer);

/* For a persistent transfer: this end will not read the descriptors again */
void ucp_ext_slot_release_descs(const ucp_ext_transfer_t *transfer);

/* For a transfer in a ring: whether this end's stream has passed it */
int ucp_ext_slot_is_passed(const ucp_ext_transfer_t *transfer);

/* For a failed channel: waits, up to 500 ms, until no kernel is copying */
void ucp_ext_slots_await_copies(ucp_ext_channel_h channel);

/* Drops all transfers' references to keys, before the keys are cleaned up */
void ucp_ext_slots_forget_keys(ucp_ext_channel_h channel);

void ucp_ext_slot_free(ucp_ext_transfer_t *transfer)
        UCX_CUDA_REQUIRES(ucp_ext_watch_mutex);

void ucp_ext_slots_retire(ucp_ext_channel_h channel)
        UCX_CUDA_REQUIRES(ucp_ext_watch_mutex);

/* Counts the ring transfers that this stream has yet to pass */
unsigned ucp_ext_slots_count(ucp_ext_channel_h channel,
                             unsigned long long stream_id)
        UCX_CUDA_REQUIRES(ucp_ext_watch_mutex);

/* For a failed channel: sets the flags that this end's streams wait for.
 * Returns whether it set any. */
int ucp_ext_slots_release(ucp_ext_channel_h channel, uint64_t now)
        UCX_CUDA_REQUIRES(ucp_ext_watch_mutex);

#endif
