/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "long_wait.h"
#include "slots.h"

#include <common/clock.h>

#define UCP_EXT_LONG_WAIT_PERIOD (500 * UCX_CUDA_MSEC)
#define UCP_EXT_LONG_WAIT_TIME   (10 * UCX_CUDA_SEC)

/* Whether this end's stream seems to wait for the peer. Only the owner's stream
 * announces its arrival, by `ready`. All runs of a persistent transfer use one
 * value, so the owner clears copier_passed to see whether runs still
 * complete. */
static int ucp_ext_long_wait_is_waiting(const ucp_ext_transfer_t *transfer)
{
    ucp_ext_flags_t *flags = ucp_ext_transfer_flags(transfer);
    const int is_ready = (ucp_ext_flag_load(&flags->ready) == transfer->value);

    if (!ucp_ext_transfer_is_persistent(transfer)) {
        return (transfer->is_copier != is_ready) &&
               !ucp_ext_slot_is_passed(transfer);
    }

    return !transfer->is_copier &&
           (__atomic_exchange_n(&flags->copier_passed, 0, __ATOMIC_SEQ_CST) ==
            0) &&
           is_ready;
}

static const char *ucp_ext_long_wait_guess(const ucp_ext_transfer_t *transfer)
{
    if (ucp_ext_transfer_is_persistent(transfer)) {
        return "The peer has not run its half; both ends must run it equally "
               "often";
    }

    if (ucp_ext_slot_has_both(transfer)) {
        return "Both ends have posted it, but the peer's stream has not come "
               "to it; post in one order on both sides, or in a group (rule 2)";
    }

    return "The peer has not posted its half. If it first needs more from this "
           "process, this one may be stalled in a free, a kernel's first "
           "launch or a library's first call, such as cuBLAS's; warm those up "
           "before posting (rule 1)";
}

void ucp_ext_long_wait_check(ucp_ext_channel_h channel, uint64_t now)
{
    if ((now < channel->next_long_wait_check) ||
        (ucp_ext_channel_error(channel) != UCS_OK)) {
        return;
    }

    channel->next_long_wait_check = now + UCP_EXT_LONG_WAIT_PERIOD;
    for (unsigned i = 0; i < UCP_EXT_NUM_SLOTS; ++i) {
        ucp_ext_transfer_t *transfer = &channel->transfers[i];

        if (!transfer->is_active || !ucp_ext_long_wait_is_waiting(transfer)) {
            transfer->waits_since = 0;
        } else if (transfer->waits_since == 0) {
            transfer->waits_since = now;
        } else if (now - transfer->waits_since >= UCP_EXT_LONG_WAIT_TIME) {
            ucs_warn("a stream has waited 10 s for channel %p's %s of %zu "
                     "bytes at 0x%llx. %s. See ucp_ext_channel(7).",
                     channel, transfer->is_send ? "send" : "receive",
                     transfer->length, transfer->buffer,
                     ucp_ext_long_wait_guess(transfer));
            channel->next_long_wait_check = UINT64_MAX;
            return;
        }
    }
}
