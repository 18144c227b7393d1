/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The life of a slot: offered, posted, passed or released, and retired */

#ifndef UCP_EXT_CHANNEL_SLOTS_H_
#define UCP_EXT_CHANNEL_SLOTS_H_

#include "channel.h"

/* Takes the next slot of a lane, and describes the buffer there. The peer sees
 * nothing yet. The watch must not be locked. */
ucs_status_t ucp_ext_slot_take(ucp_ext_channel_h channel, int is_persistent,
                               int is_send, CUdeviceptr buffer, size_t length,
                               ucp_ext_transfer_t **transfer_p);

/* Undoes the lane's latest take */
void ucp_ext_slot_give_back(ucp_ext_transfer_t *transfer);

/* Shows the offer to the peer. Returns whether the peer's is there already. */
int ucp_ext_slot_post(ucp_ext_transfer_t *transfer);

int ucp_ext_slot_has_both(const ucp_ext_transfer_t *transfer);

/* Checks the peer's offer, and the copier maps it */
ucs_status_t ucp_ext_slot_match(ucp_ext_transfer_t *transfer);

/* Of a persistent transfer: this end will not read the offers again */
void ucp_ext_slot_release_descs(const ucp_ext_transfer_t *transfer);

/* Of a transfer in a ring: whether this end's stream has gone on */
int ucp_ext_slot_is_passed(const ucp_ext_transfer_t *transfer);

/* Of a failed channel: returns once no kernel touches a buffer any more */
void ucp_ext_slots_await_copies(ucp_ext_channel_h channel);

/* Before the keys are cleaned up */
void ucp_ext_slots_forget_keys(ucp_ext_channel_h channel);

/* The rest needs the watch's lock */

void ucp_ext_slot_free(ucp_ext_transfer_t *transfer);

void ucp_ext_slots_retire(ucp_ext_channel_h channel);

/* The ring transfers that this stream has yet to pass */
unsigned ucp_ext_slots_count(ucp_ext_channel_h channel,
                             unsigned long long stream_id);

/* Of a failed channel: sets the marks that this end's streams wait for. Returns
 * whether it set any. */
int ucp_ext_slots_release(ucp_ext_channel_h channel, uint64_t now);

#endif
