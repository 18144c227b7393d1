/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The calls that post transfers: single, grouped or persistent */

#include "commands.h"
#include "transport.h"
#include "slots.h"
#include "watch.h"
#include "lifecycle.h"

#include <ucp_ext/base/check.h>

#include <stdlib.h>

/* One enqueue call */
typedef struct {
    ucp_ext_channel_h channel;
    ucp_ext_transfer_t *persistent; /* If set, the fields below are unused */
    CUdeviceptr buffer;
    size_t length;
    int is_send;
} ucp_ext_post_t;

typedef struct {
    CUstream stream;
    unsigned count;
    ucp_ext_post_t posts[UCP_EXT_MAX_PER_STREAM];
} ucp_ext_group_t;

/* NULL outside a group */
static __thread ucp_ext_group_t *ucp_ext_group;

static ucs_status_t ucp_ext_post_check_channel(ucp_ext_channel_h channel)
{
    if (!UCP_EXT_REQUIRE(channel != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    if (channel->connect_status != UCS_OK) {
        ucs_error("the channel is not connected");
        return UCS_ERR_NOT_CONNECTED;
    }

    (void)ucp_ext_watch_check(channel);
    return ucp_ext_channel_error(channel);
}

/* The id is zero for a capturing stream, on which CUDA allows few queries */
static ucs_status_t ucp_ext_post_check_stream(CUstream stream,
                                              CUcontext expected,
                                              unsigned num_in_rings,
                                              unsigned long long *id_p)
{
    CUstreamCaptureStatus capture;
    ucs_status_t status;
    CUcontext context;

    *id_p  = 0;
    status = UCX_CUDA_CALL(cuStreamIsCapturing, stream, &capture);
    if (status != UCS_OK) {
        return status;
    }

    if (capture != CU_STREAM_CAPTURE_STATUS_NONE) {
        if (num_in_rings == 0) {
            return UCS_OK;
        }
        ucs_error("stream %p is being captured, so it takes only transfers "
                  "from ucp_ext_send_init and ucp_ext_recv_init",
                  stream);
        return UCS_ERR_UNSUPPORTED;
    }

    status = UCX_CUDA_CALL(cuStreamGetCtx, stream, &context);
    if (status != UCS_OK) {
        return status;
    }

    if (context != expected) {
        ucs_error("stream %p is not of the channel's CUDA context", stream);
        return UCS_ERR_INVALID_PARAM;
    }

    status = UCX_CUDA_CALL(cuStreamGetId, stream, id_p);
    if (status != UCS_OK) {
        return status;
    }

    return ucp_ext_watch_has_room(*id_p, num_in_rings) ? UCS_OK :
                                                         UCS_ERR_NO_RESOURCE;
}

/* Takes a slot for every post, or for none */
static ucs_status_t ucp_ext_post_take_slots(const ucp_ext_post_t *posts,
                                            unsigned count,
                                            ucp_ext_transfer_t **transfers)
{
    for (unsigned i = 0; i < count; ++i) {
        ucs_status_t status;

        transfers[i] = posts[i].persistent;
        if (posts[i].persistent != NULL) {
            continue;
        }

        ucp_ext_keys_sweep(&posts[i].channel->keys);
        status = ucp_ext_slot_take(posts[i].channel, 0, posts[i].is_send,
                                   posts[i].buffer, posts[i].length,
                                   &transfers[i]);
        if (status != UCS_OK) {
            while (i-- > 0) {
                if (posts[i].persistent == NULL) {
                    ucp_ext_slot_give_back(transfers[i]);
                }
            }
            return status;
        }
    }

    return UCS_OK;
}

/* The end that posts second copies, so neither host has to act afterwards */
static ucs_status_t ucp_ext_post_commit(ucp_ext_transfer_t *const *transfers,
                                        unsigned count, CUstream stream,
                                        unsigned long long stream_id)
{
    ucs_status_t status;

    for (unsigned i = 0; i < count; ++i) {
        if (ucp_ext_transfer_is_persistent(transfers[i])) {
            continue;
        }

        transfers[i]->is_copier = ucp_ext_slot_post(transfers[i]);
        if (transfers[i]->is_copier) {
            status = ucp_ext_slot_match(transfers[i]);
            if (status != UCS_OK) {
                return status;
            }
        }
    }

    ucp_ext_watch_activate(transfers, count, stream_id);
    status = ucp_ext_commands_enqueue(transfers, count, stream);

    /* Captured copies are not counted, as the number of replays is unknown */
    for (unsigned i = 0; (status == UCS_OK) && (stream_id != 0) && (i < count);
         ++i) {
        if (transfers[i]->is_copier && transfers[i]->channel->keys.has_rc) {
            ucp_ext_rc_count_copy(transfers[i]->length);
        }
    }
    return status;
}

static ucs_status_t ucp_ext_post_all(const ucp_ext_post_t *posts,
                                     unsigned count, CUstream stream)
{
    const ucp_ext_gpu_t *gpu = posts[0].channel->gpu;
    ucp_ext_transfer_t *transfers[UCP_EXT_MAX_PER_STREAM];
    unsigned long long stream_id;
    unsigned num_in_rings = 0;
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    for (unsigned i = 0; i < count; ++i) {
        num_in_rings += (posts[i].persistent == NULL);
    }

    status = ucx_cuda_context_enter(&gpu->super, &scope);
    if (status != UCS_OK) {
        return status;
    }

    status = ucp_ext_post_check_stream(stream, gpu->super.handle, num_in_rings,
                                       &stream_id);
    if (status != UCS_OK) {
        goto out;
    }

    status = ucp_ext_post_take_slots(posts, count, transfers);
    if (status != UCS_OK) {
        goto out;
    }

    /* The peers can see the transfers from here on, so an error is fatal to
     * their channels */
    status = ucp_ext_post_commit(transfers, count, stream, stream_id);
    for (unsigned i = 0; (status != UCS_OK) && (i < count); ++i) {
        ucp_ext_channel_fail(posts[i].channel, status);
    }

out:
    ucx_cuda_leave(&scope);
    return status;
}

/* Checks a grouped buffer now, so that the call that names it gets the error */
static ucs_status_t ucp_ext_post_check_buffer(const ucp_ext_post_t *post)
{
    ucx_cuda_scope_t scope;
    ucp_ext_export_t *export;
    ucp_ext_desc_t desc;
    ucs_status_t status;

    status = ucx_cuda_context_enter(&post->channel->gpu->super, &scope);
    if (status == UCS_OK) {
        status = ucp_ext_keys_export(&post->channel->keys, post->buffer,
                                     post->length, &desc, &export);
        ucx_cuda_leave(&scope);
    }
    return status;
}

static ucs_status_t ucp_ext_group_add(ucp_ext_group_t *group,
                                      const ucp_ext_post_t *post,
                                      CUstream stream)
{
    unsigned in_same_ring = 0;
    ucs_status_t status;

    if ((group->count > 0) &&
        ((stream != group->stream) ||
         (post->channel->gpu != group->posts[0].channel->gpu))) {
        ucs_error("a group's transfers must have one stream and one context");
        return UCS_ERR_INVALID_PARAM;
    }

    for (const ucp_ext_post_t *other = group->posts;
         other < group->posts + group->count; ++other) {
        if ((post->persistent != NULL) &&
            (other->persistent == post->persistent)) {
            ucs_error("the transfer is in this group already");
            return UCS_ERR_INVALID_PARAM;
        }
        in_same_ring += (post->persistent == NULL) &&
                        (other->persistent == NULL) &&
                        (other->channel == post->channel) &&
                        (other->is_send == post->is_send);
    }

    if ((group->count == UCP_EXT_MAX_PER_STREAM) ||
        (in_same_ring == UCP_EXT_QUEUE_SLOTS)) {
        ucs_error("a group holds at most %d transfers, and %d in one direction "
                  "of a channel",
                  UCP_EXT_MAX_PER_STREAM, UCP_EXT_QUEUE_SLOTS);
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    status = (post->persistent == NULL) ? ucp_ext_post_check_buffer(post) :
                                          UCS_OK;
    if (status == UCS_OK) {
        group->stream                = stream;
        group->posts[group->count++] = *post;
    }
    return status;
}

static ucs_status_t ucp_ext_post(const ucp_ext_post_t *post, CUstream stream)
{
    const ucs_status_t status = ucp_ext_post_check_channel(post->channel);

    if (status != UCS_OK) {
        return status;
    }
    if (!UCP_EXT_REQUIRE(stream != UCP_EXT_STREAM_NONE)) {
        return UCS_ERR_INVALID_PARAM;
    }

    stream = (stream == NULL) ? CU_STREAM_LEGACY : stream;
    return (ucp_ext_group != NULL) ?
                   ucp_ext_group_add(ucp_ext_group, post, stream) :
                   ucp_ext_post_all(post, 1, stream);
}

ucs_status_t ucp_ext_send_enqueue(ucp_ext_channel_h channel, const void *buffer,
                                  size_t length, CUstream stream)
{
    return ucp_ext_post(&(ucp_ext_post_t){.channel = channel,
                                          .buffer  = (CUdeviceptr)buffer,
                                          .length  = length,
                                          .is_send = 1},
                        stream);
}

ucs_status_t ucp_ext_recv_enqueue(ucp_ext_channel_h channel, void *buffer,
                                  size_t length, CUstream stream)
{
    return ucp_ext_post(&(ucp_ext_post_t){.channel = channel,
                                          .buffer  = (CUdeviceptr)buffer,
                                          .length  = length},
                        stream);
}

ucs_status_t ucp_ext_group_begin(void)
{
    if (ucp_ext_group != NULL) {
        ucs_error("this thread has begun a group already");
        return UCS_ERR_INVALID_PARAM;
    }

    ucp_ext_group = malloc(sizeof(*ucp_ext_group));
    if (ucp_ext_group == NULL) {
        ucs_error("no memory for a group");
        return UCS_ERR_NO_MEMORY;
    }

    ucp_ext_group->count = 0;
    return UCS_OK;
}

ucs_status_t ucp_ext_group_end(void)
{
    ucp_ext_group_t *group = ucp_ext_group;
    ucs_status_t status    = UCS_OK;

    if (group == NULL) {
        ucs_error("this thread has begun no group");
        return UCS_ERR_INVALID_PARAM;
    }

    ucp_ext_group = NULL;
    if (group->count > 0) {
        status = ucp_ext_post_all(group->posts, group->count, group->stream);
    }
    free(group);
    return status;
}

static ucs_status_t ucp_ext_transfer_init(ucp_ext_channel_h channel,
                                          int is_send, const void *buffer,
                                          size_t length,
                                          ucp_ext_transfer_h *transfer_p)
{
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    if (!UCP_EXT_REQUIRE(transfer_p != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    status = ucp_ext_post_check_channel(channel);
    if (status == UCS_OK) {
        status = ucx_cuda_context_enter(&channel->gpu->super, &scope);
    }
    if (status != UCS_OK) {
        return status;
    }

    ucp_ext_keys_sweep(&channel->keys);
    status = ucp_ext_slot_take(channel, 1, is_send, (CUdeviceptr)buffer, length,
                               transfer_p);
    ucx_cuda_leave(&scope);

    /* A graph fixes the roles at capture, so the receiver always copies */
    if (status == UCS_OK) {
        (*transfer_p)->is_copier = !is_send;
        (void)ucp_ext_slot_post(*transfer_p);
    }
    return status;
}

ucs_status_t ucp_ext_send_init(ucp_ext_channel_h channel, const void *buffer,
                               size_t length, ucp_ext_transfer_h *transfer_p)
{
    return ucp_ext_transfer_init(channel, 1, buffer, length, transfer_p);
}

ucs_status_t ucp_ext_recv_init(ucp_ext_channel_h channel, void *buffer,
                               size_t length, ucp_ext_transfer_h *transfer_p)
{
    return ucp_ext_transfer_init(channel, 0, buffer, length, transfer_p);
}

ucs_status_t ucp_ext_transfer_pair(ucp_ext_transfer_h transfer)
{
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    if (!UCP_EXT_REQUIRE(transfer != NULL) ||
        !UCP_EXT_REQUIRE(transfer->is_taken)) {
        return UCS_ERR_INVALID_PARAM;
    }

    status = ucp_ext_post_check_channel(transfer->channel);
    if ((status != UCS_OK) || transfer->is_paired) {
        return status;
    }
    if (!ucp_ext_slot_has_both(transfer)) {
        return UCS_INPROGRESS;
    }

    status = ucx_cuda_context_enter(&transfer->channel->gpu->super, &scope);
    if (status == UCS_OK) {
        status = ucp_ext_slot_match(transfer);
        ucx_cuda_leave(&scope);
    }

    transfer->is_paired = (status == UCS_OK);
    if (status == UCS_OK) {
        ucp_ext_slot_release_descs(transfer);
    } else {
        ucp_ext_channel_fail(transfer->channel, status);
    }
    return status;
}

ucs_status_t ucp_ext_transfer_enqueue(ucp_ext_transfer_h transfer,
                                      CUstream stream)
{
    if (!UCP_EXT_REQUIRE(transfer != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    if (!transfer->is_paired) {
        ucs_error("ucp_ext_transfer_pair has not succeeded for this transfer");
        return UCS_ERR_INVALID_PARAM;
    }

    return ucp_ext_post(&(ucp_ext_post_t){.channel    = transfer->channel,
                                          .persistent = transfer},
                        stream);
}

void ucp_ext_transfer_free(ucp_ext_transfer_h transfer)
{
    if (!UCP_EXT_REQUIRE(transfer != NULL) ||
        !UCP_EXT_REQUIRE(transfer->is_taken)) {
        return;
    }

    ucp_ext_watch_lock();
    ucp_ext_slot_free(transfer);
    ucp_ext_watch_unlock();

    (void)ucp_ext_watch_check(transfer->channel);
    ucp_ext_channels_collect();
}
