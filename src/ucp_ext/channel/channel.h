/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_CHANNEL_H_
#define UCP_EXT_CHANNEL_H_

#include "gpu.h"
#include "keys.h"
#include "link.h"
#include "lock.h"

#include <ucp_ext/ucp_ext.h>

/* The error that destroying an end sets. The other end's status check ignores
 * it, unless a transfer has lost its data. */
#define UCP_EXT_CHANNEL_CLOSED UCS_ERR_NOT_CONNECTED

/* This end's half of a transfer. In a ring, its slot is its index in
 * `transfers`. The channel's user writes the first group of fields while the
 * transfer is inactive. The watch reads them while it is active, and drops the
 * keys. */
typedef struct ucp_ext_transfer {
    ucp_ext_channel_h channel;
    CUdeviceptr buffer;
    size_t length;
    unsigned desc_slot; /* Slot of both ends' descriptors, in call order */
    unsigned flags_slot;
    uint32_t value; /* What its flags hold when they are set */
    int is_taken;   /* A persistent transfer that has not been freed */
    ucp_ext_export_t *export;
    int is_send;
    int is_copier;
    int is_paired;
    int has_counter; /* Its word in blocks_done has been cleared */
    ucp_ext_import_t
            *import; /* This and the next two are for the copier only */
    void *pin;
    CUdeviceptr peer_buffer;

    /* Under ucp_ext_watch_mutex */
    unsigned long long stream_id;
    int is_active;        /* A stream may be waiting for the transfer */
    int is_released;      /* The host has set `done`, after a failure */
    uint64_t waits_since; /* When its stream was first seen to wait, or zero */
} ucp_ext_transfer_t;

/* The first group of fields belongs to the one thread that uses the channel.
 * The watch also reads `link`, which is constant from connection to
 * destruction. */
struct ucp_ext_channel {
    const ucp_ext_gpu_t *gpu;
    ucp_ext_link_t link;
    ucp_ext_keys_t keys;
    ucp_ext_channel_address_t address;
    atomic_int connect_status; /* UCS_INPROGRESS until connected or failed */
    int has_handshake;
    int is_pinned;
    int is_watched;
    CUdeviceptr control;     /* Device address of the control block */
    CUdeviceptr blocks_done; /* A counter for each slot */
    uint64_t num_posted[UCP_EXT_NUM_QUEUES];
    ucp_ext_transfer_t transfers[UCP_EXT_NUM_SLOTS];

    ucs_list_link_t watch_link UCP_EXT_WATCHED;
    uint64_t num_retired[UCP_EXT_NUM_RINGS] UCP_EXT_WATCHED;
    unsigned num_pending UCP_EXT_WATCHED;    /* Active transfers of the rings */
    unsigned num_persistent UCP_EXT_WATCHED; /* And persistent ones */
    uint64_t failure_time UCP_EXT_WATCHED;
    uint64_t next_poll UCP_EXT_WATCHED;
    uint64_t next_long_wait_check UCP_EXT_WATCHED;
    int is_destroyed UCP_EXT_WATCHED;
};

static inline unsigned ucp_ext_transfer_slot(const ucp_ext_transfer_t *transfer)
{
    return transfer - transfer->channel->transfers;
}

static inline int
ucp_ext_transfer_is_persistent(const ucp_ext_transfer_t *transfer)
{
    return ucp_ext_transfer_slot(transfer) >=
           UCP_EXT_NUM_RINGS * UCP_EXT_QUEUE_SLOTS;
}

static inline ucp_ext_flags_t *
ucp_ext_transfer_flags(const ucp_ext_transfer_t *transfer)
{
    return &transfer->channel->link.shared->control.flags[transfer->flags_slot];
}

static inline ucp_ext_health_t *
ucp_ext_channel_health(ucp_ext_channel_h channel)
{
    return &channel->link.shared->control.health;
}

static inline ucs_status_t ucp_ext_channel_error(ucp_ext_channel_h channel)
{
    return -(int)ucp_ext_flag_load(&ucp_ext_channel_health(channel)->error);
}

/* Fails both ends. Only the first status is kept. */
static inline void ucp_ext_channel_fail(ucp_ext_channel_h channel,
                                        ucs_status_t status)
{
    uint32_t none = 0;

    __atomic_compare_exchange_n(&ucp_ext_channel_health(channel)->error, &none,
                                -status, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

#endif
