/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_CHANNEL_H_
#define UCP_EXT_CHANNEL_H_

#include "gpu.h"
#include "keys.h"
#include "link.h"

#include <ucp_ext/ucp_ext.h>

/* What an end that is destroyed leaves as the error. It is none for the other
 * end's transfers, if those have all ended. */
#define UCP_EXT_CHANNEL_CLOSED UCS_ERR_NOT_CONNECTED

/* This end's half of a transfer. In a ring, it has the slot of its own index.
 */
typedef struct ucp_ext_transfer {
    ucp_ext_channel_h channel;
    CUdeviceptr buffer;
    size_t length;
    unsigned desc_slot; /* Where the halves meet, in the order of their calls */
    unsigned flags_slot;
    uint32_t value; /* Of its marks */
    int is_taken;   /* A persistent one that has not been freed */
    ucp_ext_export_t *export;
    int is_send;
    int is_copier;
    int is_paired;
    int has_counter;          /* Its word of blocks_done has been cleared */
    ucp_ext_import_t *import; /* These two are the copier's */
    CUdeviceptr peer_buffer;

    /* Under the watch's lock */
    unsigned long long stream_id;
    int is_active;        /* A stream may wait for it */
    int is_released;      /* We have set its `done` */
    uint64_t waits_since; /* When its stream was first seen to wait, or zero */
} ucp_ext_transfer_t;

struct ucp_ext_channel {
    const ucp_ext_gpu_t *gpu;
    ucp_ext_link_t link;
    ucp_ext_keys_t keys;
    ucp_ext_channel_address_t address;
    atomic_int connect_status; /* UCS_INPROGRESS from the start */
    int has_handshake;
    int is_pinned;
    int is_watched;
    CUdeviceptr control;     /* The device's address of it */
    CUdeviceptr blocks_done; /* A counter for each slot */
    uint64_t num_posted[UCP_EXT_NUM_QUEUES];
    ucp_ext_transfer_t transfers[UCP_EXT_NUM_SLOTS];

    /* Under the watch's lock */
    ucs_list_link_t watch_link;
    uint64_t num_retired[UCP_EXT_NUM_RINGS];
    unsigned num_pending;    /* Active transfers of the rings */
    unsigned num_persistent; /* The other active ones */
    uint64_t failure_time;
    uint64_t next_poll;
    uint64_t next_long_wait_check;
    int has_paused;
    int is_destroyed;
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

/* Fails both ends. The first reason stays. */
static inline void ucp_ext_channel_fail(ucp_ext_channel_h channel,
                                        ucs_status_t status)
{
    uint32_t none = 0;

    __atomic_compare_exchange_n(&ucp_ext_channel_health(channel)->error, &none,
                                -status, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

#endif
