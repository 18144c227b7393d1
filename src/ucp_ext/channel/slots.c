/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "slots.h"
#include "transport.h"

#include <common/invariant.h>
#include <common/clock.h>

#include <inttypes.h>
#include <sched.h>

/* A failure stops a kernel within one block's time. A kernel that still seems
 * to run after this long has died with its process or its context. */
#define UCP_EXT_COPY_GRACE (500 * UCX_CUDA_MSEC)

/* A dying process loses its GPU memory before its sockets close, so wait this
 * long for the hang-up */
#define UCP_EXT_DEATH_TIME_MS 500

/* A transfer's flag value: never zero, nor that of the slot's previous
 * transfer */
static uint32_t ucp_ext_slot_value(uint64_t number)
{
    return ((number / UCP_EXT_QUEUE_SLOTS) % INT32_MAX) + 1;
}

static unsigned ucp_ext_slot_index(unsigned queue, uint64_t number)
{
    return (queue * UCP_EXT_QUEUE_SLOTS) + (number % UCP_EXT_QUEUE_SLOTS);
}

/* In a ring, the owner's stream is the last to use a slot */
static int ucp_ext_slot_is_free(ucp_ext_channel_h channel, unsigned queue,
                                uint64_t number)
{
    const unsigned slot                = ucp_ext_slot_index(queue, number);
    const ucp_ext_transfer_t *previous = &channel->transfers[slot];
    const uint32_t value = ucp_ext_slot_value(number - UCP_EXT_QUEUE_SLOTS);
    int is_retired;

    if (number < UCP_EXT_QUEUE_SLOTS) {
        return 1;
    }
    if (queue >= UCP_EXT_NUM_RINGS) {
        return (channel->link.shared->paired[slot][0] == value) &&
               (channel->link.shared->paired[slot][1] == value);
    }

    ucp_ext_watch_lock();
    ucp_ext_slots_retire(channel);
    is_retired = number - channel->num_retired[queue] < UCP_EXT_QUEUE_SLOTS;
    ucp_ext_watch_unlock();
    return is_retired &&
           (ucp_ext_flag_load(
                    &ucp_ext_transfer_flags(previous)->owner_passed) == value);
}

/* Persistent transfers are freed in any order, so search for a free entry */
static ucp_ext_transfer_t *ucp_ext_slot_find_untaken(ucp_ext_channel_h channel,
                                                     unsigned queue)
{
    for (unsigned i = 0; i < UCP_EXT_QUEUE_SLOTS; ++i) {
        ucp_ext_transfer_t *transfer =
                &channel->transfers[ucp_ext_slot_index(queue, i)];

        if (!transfer->is_taken) {
            return transfer;
        }
    }

    ucs_error("a channel holds at most %d persistent transfers in each "
              "direction; free some with ucp_ext_transfer_free",
              UCP_EXT_QUEUE_SLOTS);
    return NULL;
}

ucs_status_t ucp_ext_slot_take(ucp_ext_channel_h channel, int is_persistent,
                               int is_send, CUdeviceptr buffer, size_t length,
                               ucp_ext_transfer_t **transfer_p)
{
    const unsigned end   = ucp_ext_link_end(&channel->link);
    const unsigned queue = (is_persistent ? UCP_EXT_NUM_RINGS : 0) +
                           (is_send ? end : !end);
    const uint64_t number = channel->num_posted[queue];
    const unsigned slot   = ucp_ext_slot_index(queue, number);
    ucp_ext_desc_t *desc  = &channel->link.shared->descs[slot][end];
    ucp_ext_transfer_t *transfer;
    ucs_status_t status;

    transfer = is_persistent ? ucp_ext_slot_find_untaken(channel, queue) :
                               &channel->transfers[slot];
    if (transfer == NULL) {
        return UCS_ERR_EXCEEDS_LIMIT;
    }
    if (!ucp_ext_slot_is_free(channel, queue, number)) {
        return UCS_ERR_NO_RESOURCE;
    }

    status = ucp_ext_keys_export(&channel->keys, buffer, length, desc,
                                 &transfer->export);
    if (status != UCS_OK) {
        return status;
    }
    if (transfer->export != NULL) {
        ++transfer->export->refs;
    }

    transfer->buffer     = buffer;
    transfer->length     = length;
    transfer->desc_slot  = slot;
    transfer->flags_slot = ucp_ext_transfer_slot(transfer);
    transfer->value      = ucp_ext_slot_value(number);
    transfer->is_send    = is_send;
    transfer->is_taken   = is_persistent;
    desc->flags          = transfer->flags_slot;
    ++channel->num_posted[queue];
    *transfer_p = transfer;
    return UCS_OK;
}

static void ucp_ext_slot_drop_keys(ucp_ext_transfer_t *transfer)
{
    if (transfer->import != NULL) {
        ucp_ext_rc_unpin(transfer->pin);
        --transfer->import->refs;
    }
    if (transfer->export != NULL) {
        --transfer->export->refs;
    }
    transfer->import = NULL;
    transfer->export = NULL;
}

void ucp_ext_slot_give_back(ucp_ext_transfer_t *transfer)
{
    ucp_ext_slot_drop_keys(transfer);
    --transfer->channel->num_posted[transfer->desc_slot / UCP_EXT_QUEUE_SLOTS];
}

void ucp_ext_slot_release_descs(const ucp_ext_transfer_t *transfer)
{
    const ucp_ext_link_t *link = &transfer->channel->link;

    link->shared->paired[transfer->desc_slot][ucp_ext_link_end(link)] =
            transfer->value;
}

void ucp_ext_slot_free(ucp_ext_transfer_t *transfer)
{
    if (!transfer->is_paired) {
        ucp_ext_slot_release_descs(transfer);
    }

    ucp_ext_slot_drop_keys(transfer);
    transfer->channel->num_persistent -= transfer->is_active;
    *transfer = (ucp_ext_transfer_t){.channel = transfer->channel};
}

int ucp_ext_slot_post(ucp_ext_transfer_t *transfer)
{
    return transfer->channel->link.shared->posts[transfer->desc_slot]++ % 2;
}

int ucp_ext_slot_has_both(const ucp_ext_transfer_t *transfer)
{
    return (transfer->channel->link.shared->posts[transfer->desc_slot] % 2) ==
           0;
}

/* Finds the cause of a failed mapping. A peer that has aborted or died takes
 * its memory along, and then that is the error to report. */
static ucs_status_t ucp_ext_slot_explain(ucp_ext_channel_h channel,
                                         ucs_status_t status)
{
    if ((status == UCS_ERR_UNREACHABLE) &&
        (ucp_ext_channel_error(channel) == UCS_OK) &&
        ucp_ext_link_is_broken(&channel->link, UCP_EXT_DEATH_TIME_MS)) {
        ucp_ext_channel_fail(channel, UCS_ERR_CONNECTION_RESET);
    }

    if (ucp_ext_channel_error(channel) != UCS_OK) {
        return ucp_ext_channel_error(channel);
    }

    ucs_error("a channel cannot map its peer's buffer: %s",
              ucs_status_string(status));
    return status;
}

ucs_status_t ucp_ext_slot_match(ucp_ext_transfer_t *transfer)
{
    ucp_ext_channel_h channel = transfer->channel;
    const ucp_ext_desc_t *desc =
            &channel->link.shared->descs[transfer->desc_slot]
                                        [!ucp_ext_link_end(&channel->link)];
    const uint64_t length = __atomic_load_n(&desc->length, __ATOMIC_RELAXED);
    const uint64_t offset = __atomic_load_n(&desc->offset, __ATOMIC_RELAXED);
    ucs_status_t status;

    /* Whatever the peer writes, the index stays within this queue's flags */
    if (ucp_ext_transfer_is_persistent(transfer) && !transfer->is_send) {
        transfer->flags_slot = ucp_ext_slot_index(
                transfer->desc_slot / UCP_EXT_QUEUE_SLOTS, desc->flags);
    }

    if (length != transfer->length) {
        ucs_error("a channel's %s of %zu bytes meets a %s of %" PRIu64 " bytes",
                  transfer->is_send ? "send" : "receive", transfer->length,
                  transfer->is_send ? "receive" : "send", length);
        return UCS_ERR_MESSAGE_TRUNCATED;
    }

    if (!transfer->is_copier || (transfer->length == 0)) {
        return UCS_OK;
    }

    status = ucp_ext_keys_import(&channel->keys, &desc->region,
                                 &transfer->import, &transfer->pin);
    if (status != UCS_OK) {
        return ucp_ext_slot_explain(channel, status);
    }

    if (!ucp_ext_region_holds(transfer->import->size, offset, length)) {
        ucs_error(
                "refusing the buffer of a channel's peer: it lies outside its "
                "key");
        return UCS_ERR_INVALID_ADDR;
    }

    transfer->peer_buffer = transfer->import->base + offset;
    return UCS_OK;
}

int ucp_ext_slot_is_passed(const ucp_ext_transfer_t *transfer)
{
    const ucp_ext_flags_t *flags = ucp_ext_transfer_flags(transfer);

    return ucp_ext_flag_load(transfer->is_copier ?
                                     &flags->copier_passed :
                                     &flags->owner_passed) == transfer->value;
}

void ucp_ext_slots_retire(ucp_ext_channel_h channel)
{
    for (unsigned queue = 0; queue < UCP_EXT_NUM_RINGS; ++queue) {
        for (;; ++channel->num_retired[queue]) {
            ucp_ext_transfer_t *transfer =
                    &channel->transfers[ucp_ext_slot_index(
                            queue, channel->num_retired[queue])];

            if (!transfer->is_active || !ucp_ext_slot_is_passed(transfer)) {
                break;
            }

            ucp_ext_slot_drop_keys(transfer);
            transfer->is_active = 0;
            UCX_CUDA_ASSERT(channel->num_pending > 0);
            --channel->num_pending;
        }
    }
}

unsigned ucp_ext_slots_count(ucp_ext_channel_h channel,
                             unsigned long long stream_id)
{
    unsigned count = 0;

    for (unsigned i = 0; i < UCP_EXT_NUM_RINGS * UCP_EXT_QUEUE_SLOTS; ++i) {
        const ucp_ext_transfer_t *transfer = &channel->transfers[i];

        count += transfer->is_active && (transfer->stream_id == stream_id) &&
                 !ucp_ext_slot_is_passed(transfer);
    }
    return count;
}

/* Sets `ready`. The kernel that waits for it sees the error and copies
 * nothing. */
static int ucp_ext_slot_release_copier(const ucp_ext_transfer_t *transfer)
{
    ucp_ext_flags_t *flags = ucp_ext_transfer_flags(transfer);

    if (ucp_ext_flag_load(&flags->ready) == transfer->value) {
        return 0;
    }

    ucp_ext_flag_store(&flags->ready, transfer->value);
    return 1;
}

static int ucp_ext_slot_release_owner(ucp_ext_transfer_t *transfer,
                                      int is_overdue)
{
    ucp_ext_flags_t *flags = ucp_ext_transfer_flags(transfer);
    const int is_copying   = !is_overdue &&
                           (ucp_ext_flag_load(&flags->copying) != 0);

    if (ucp_ext_flag_load(&flags->done) == transfer->value) {
        return 0;
    }

    /* A persistent transfer may never run again, so it has lost data only once
     * a stream has consumed the `done` that we set */
    if (transfer->is_released || !ucp_ext_transfer_is_persistent(transfer)) {
        ucp_ext_flag_store(&ucp_ext_channel_health(transfer->channel)->has_lost,
                           1);
    }

    if (is_copying) {
        return 0;
    }

    ucp_ext_flag_store(&flags->done, transfer->value);
    transfer->is_released = 1;
    return 1;
}

int ucp_ext_slots_release(ucp_ext_channel_h channel, uint64_t now)
{
    int has_set = 0;

    UCX_CUDA_ASSERT(ucp_ext_channel_error(channel) != UCS_OK);
    if (channel->failure_time == 0) {
        channel->failure_time = now;
    }

    for (unsigned i = 0; i < UCP_EXT_NUM_SLOTS; ++i) {
        ucp_ext_transfer_t *transfer = &channel->transfers[i];

        if (!transfer->is_active ||
            (!ucp_ext_transfer_is_persistent(transfer) &&
             ucp_ext_slot_is_passed(transfer))) {
            continue;
        }

        has_set |= transfer->is_copier ?
                           ucp_ext_slot_release_copier(transfer) :
                           ucp_ext_slot_release_owner(
                                   transfer,
                                   now > channel->failure_time +
                                                   UCP_EXT_COPY_GRACE);
    }
    return has_set;
}

void ucp_ext_slots_await_copies(ucp_ext_channel_h channel)
{
    const uint64_t deadline = ucx_cuda_now() + UCP_EXT_COPY_GRACE;

    for (unsigned i = 0; i < UCP_EXT_NUM_SLOTS; ++i) {
        while ((ucp_ext_flag_load(
                        &channel->link.shared->control.flags[i].copying) !=
                0) &&
               (ucx_cuda_now() < deadline)) {
            sched_yield();
        }
    }
}

void ucp_ext_slots_forget_keys(ucp_ext_channel_h channel)
{
    ucp_ext_watch_lock();
    for (unsigned i = 0; i < UCP_EXT_NUM_SLOTS; ++i) {
        ucp_ext_slot_drop_keys(&channel->transfers[i]);
    }
    ucp_ext_watch_unlock();
}
