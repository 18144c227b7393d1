/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A channel's life: made, connected, failed and destroyed */

#include "slots.h"
#include "transport.h"
#include "watch.h"
#include "lifecycle.h"

#include <ucp_ext/base/check.h>
#include <ucp_ext/base/ucx.h>

#include <stdlib.h>

/* The id of this process's first link. A pid is not unique among containers. */
static _Atomic uint64_t ucp_ext_process_id;

static ucs_status_t ucp_ext_channel_make_address(ucp_ext_channel_h channel)
{
    ucp_ext_channel_address_t *address = &channel->address;
    uint64_t none                      = 0;
    ucp_ext_export_t *export;
    ucs_status_t status;

    /* Go on without a key: both ends then find each other unreachable */
    status = ucp_ext_keys_export(&channel->keys, channel->gpu->probe, 1,
                                 &address->probe, &export);
    if ((status != UCS_OK) && (status != UCS_ERR_UNSUPPORTED)) {
        return status;
    }

    atomic_compare_exchange_strong(&ucp_ext_process_id, &none,
                                   channel->link.id);
    address->link_id     = channel->link.id;
    address->link_secret = channel->link.secret;
    address->process_id  = ucp_ext_process_id;
    address->context_id  = channel->gpu->super.id;
    ucp_ext_address_seal(address);
    return UCS_OK;
}

ucs_status_t ucp_ext_channel_create(ucp_context_h context, ucp_ep_h ep,
                                    const ucp_ext_channel_params_t *params,
                                    ucp_ext_channel_h *channel_p)
{
    ucp_ext_channel_h channel;
    const ucp_ext_gpu_t *gpu;
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    status = ucp_ext_ucx_bind(&ucp_ext_ucx);
    if (status != UCS_OK) {
        return status;
    }

    if (!UCP_EXT_REQUIRE(context != NULL) || !UCP_EXT_REQUIRE(ep != NULL) ||
        !UCP_EXT_REQUIRE(channel_p != NULL) ||
        !UCP_EXT_REQUIRE((params == NULL) || (params->field_mask == 0))) {
        return UCS_ERR_INVALID_PARAM;
    }

    status = ucp_ext_gpu_get(&gpu);
    if (status != UCS_OK) {
        return status;
    }

    channel = calloc(1, sizeof(*channel));
    if (channel == NULL) {
        ucs_error("no memory for a channel");
        return UCS_ERR_NO_MEMORY;
    }

    channel->gpu            = gpu;
    channel->connect_status = UCS_INPROGRESS;
    ucp_ext_keys_init(&channel->keys, &ucp_ext_ucx, context, ep, &gpu->super);
    for (unsigned i = 0; i < UCP_EXT_NUM_SLOTS; ++i) {
        channel->transfers[i].channel = channel;
    }

    status = ucp_ext_link_open(&channel->link);
    if (status == UCS_OK) {
        status = ucx_cuda_relax(&scope);
    }
    if (status == UCS_OK) {
        status = ucp_ext_channel_make_address(channel);
        ucx_cuda_unrelax(&scope);
    }
    if (status != UCS_OK) {
        ucp_ext_channel_destroy(channel);
        return status;
    }

    *channel_p = channel;
    return UCS_OK;
}

ucs_status_t ucp_ext_channel_get_address(ucp_ext_channel_h channel,
                                         const void **address_p,
                                         size_t *length_p)
{
    if (!UCP_EXT_REQUIRE(channel != NULL) ||
        !UCP_EXT_REQUIRE(address_p != NULL) ||
        !UCP_EXT_REQUIRE(length_p != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    *address_p = &channel->address;
    *length_p  = sizeof(channel->address);
    return UCS_OK;
}

/* Returns what is wrong with the address, or NULL */
static const char *ucp_ext_channel_read_peer(ucp_ext_channel_h channel,
                                             const void *bytes, size_t length,
                                             ucp_ext_channel_address_t *address)
{
    const char *flaw = ucp_ext_address_read(bytes, length, address);

    if (flaw != NULL) {
        return flaw;
    }
    if (address->link_id == channel->link.id) {
        return "it is this end's own";
    }
    if (channel->has_handshake && (address->link_id != channel->link.peer_id)) {
        return "an earlier call named a different peer";
    }
    return NULL;
}

/* An end sends its handshake only if it can map the other's memory, so both
 * ends reach the same result */
static ucs_status_t
ucp_ext_channel_handshake(ucp_ext_channel_h channel,
                          const ucp_ext_channel_address_t *peer)
{
    ucp_ext_import_t *probe;
    void *pin = NULL;
    ucs_status_t status;

    if ((peer->process_id == channel->address.process_id) &&
        (peer->context_id != channel->address.context_id)) {
        ucs_diag("a channel cannot join two CUDA contexts of one process");
        return UCS_ERR_UNREACHABLE;
    }

    if (peer->probe.region.key_length == 0) {
        ucs_diag("a channel's other end has no key for its GPU memory");
        return UCS_ERR_UNREACHABLE;
    }

    status = ucp_ext_link_dial(&channel->link, peer->link_id);
    if (status == UCS_OK) {
        status = ucp_ext_keys_import(&channel->keys, &peer->probe.region,
                                     &probe, &pin);
    }
    ucp_ext_rc_unpin(pin);
    return (status == UCS_OK) ?
                   ucp_ext_link_handshake(&channel->link, peer->link_secret) :
                   status;
}

static ucs_status_t ucp_ext_channel_pin(ucp_ext_channel_h channel)
{
    ucp_ext_shared_t *shared = channel->link.shared;
    ucs_status_t status;

    status = UCX_CUDA_CALL(cuMemHostRegister, shared->pinned,
                           sizeof(shared->pinned),
                           CU_MEMHOSTREGISTER_DEVICEMAP);
    if (status != UCS_OK) {
        return status;
    }

    channel->is_pinned = 1;
    status = UCX_CUDA_CALL(cuMemHostGetDevicePointer, &channel->control,
                           shared->pinned, 0);
    if (status != UCS_OK) {
        return status;
    }

    return UCX_CUDA_CALL(cuMemAlloc, &channel->blocks_done,
                         UCP_EXT_NUM_SLOTS * sizeof(uint32_t));
}

static ucs_status_t
ucp_ext_channel_advance(ucp_ext_channel_h channel,
                        const ucp_ext_channel_address_t *peer)
{
    ucs_status_t status;
    unsigned end;

    if (!channel->has_handshake) {
        status = ucp_ext_channel_handshake(channel, peer);
        if (status != UCS_OK) {
            return status;
        }
        channel->has_handshake = 1;
    }

    status = ucp_ext_link_answer(&channel->link);
    if (status != UCS_OK) {
        return status;
    }

    end                      = ucp_ext_link_end(&channel->link);
    channel->keys.own_freed  = &channel->link.shared->freed[end];
    channel->keys.peer_freed = &channel->link.shared->freed[!end];
    status                   = ucp_ext_channel_pin(channel);
    return (status == UCS_OK) ? ucp_ext_watch_add(channel) : status;
}

ucs_status_t ucp_ext_channel_connect(ucp_ext_channel_h channel,
                                     const void *address, size_t length)
{
    ucp_ext_channel_address_t peer;
    ucx_cuda_scope_t scope;
    ucs_status_t status;
    const char *flaw;

    if (!UCP_EXT_REQUIRE(channel != NULL) ||
        !UCP_EXT_REQUIRE(address != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    flaw = ucp_ext_channel_read_peer(channel, address, length, &peer);
    if (flaw != NULL) {
        ucs_error("refusing a channel's address: %s", flaw);
        return UCS_ERR_INVALID_PARAM;
    }

    if (channel->connect_status == UCS_INPROGRESS) {
        int expected = UCS_INPROGRESS;

        status = ucx_cuda_context_enter(&channel->gpu->super, &scope);
        if (status == UCS_OK) {
            status = ucp_ext_channel_advance(channel, &peer);
            ucx_cuda_leave(&scope);
        }

        channel->is_watched = (status == UCS_OK);
        if (!atomic_compare_exchange_strong(&channel->connect_status, &expected,
                                            status) &&
            channel->is_watched) {
            ucp_ext_channel_fail(channel, expected);
        }
    }

    status = channel->connect_status;
    if (UCS_STATUS_IS_ERR(status) && !channel->is_watched) {
        ucp_ext_link_hang_up(&channel->link);
    }
    return status;
}

ucs_status_t ucp_ext_channel_check_status(ucp_ext_channel_h channel)
{
    ucs_status_t status;

    if (!UCP_EXT_REQUIRE(channel != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    status = channel->connect_status;
    if (status == UCS_OK) {
        return ucp_ext_watch_check(channel);
    }
    return (status == UCS_INPROGRESS) ? UCS_ERR_NOT_CONNECTED : status;
}

void ucp_ext_channel_abort(ucp_ext_channel_h channel)
{
    int status = UCS_INPROGRESS;

    if (UCP_EXT_REQUIRE(channel != NULL) &&
        !atomic_compare_exchange_strong(&channel->connect_status, &status,
                                        UCS_ERR_CANCELED) &&
        (status == UCS_OK)) {
        ucp_ext_channel_fail(channel, UCS_ERR_CANCELED);
        ucp_ext_slots_await_copies(channel);
        (void)ucp_ext_watch_check(channel);
    }
}

/* Both calls wait for the context's work, and so for every command that uses
 * the control block */
static void ucp_ext_channel_drain(ucp_ext_channel_h channel)
{
    ucx_cuda_scope_t scope;

    if (!channel->is_pinned ||
        (ucx_cuda_context_enter(&channel->gpu->super, &scope) != UCS_OK)) {
        return;
    }

    if (channel->blocks_done != 0) {
        UCX_CUDA_CLEANUP(cuMemFree, channel->blocks_done);
    }
    UCX_CUDA_CLEANUP(cuMemHostUnregister, channel->link.shared->pinned);
    ucx_cuda_leave(&scope);
}

static void ucp_ext_channel_release(ucp_ext_channel_h channel)
{
    ucp_ext_link_close(&channel->link);
    free(channel);
}

void ucp_ext_channels_collect(void)
{
    ucp_ext_watch_collect(ucp_ext_channel_drain, ucp_ext_channel_release);
}

void ucp_ext_channel_destroy(ucp_ext_channel_h channel)
{
    ucx_cuda_scope_t scope;
    int has_entered;

    if (!UCP_EXT_REQUIRE(channel != NULL)) {
        return;
    }

    if (channel->is_watched) {
        ucp_ext_channel_fail(channel, UCP_EXT_CHANNEL_CLOSED);
        ucp_ext_slots_await_copies(channel);
        ucp_ext_slots_forget_keys(channel);
    }

    has_entered = (ucx_cuda_context_enter(&channel->gpu->super, &scope) ==
                   UCS_OK);
    ucp_ext_keys_cleanup(&channel->keys);
    if (has_entered) {
        ucx_cuda_leave(&scope);
    }

    if (channel->is_watched) {
        ucp_ext_watch_abandon(channel);
        ucp_ext_channels_collect();
    } else {
        ucp_ext_channel_drain(channel);
        ucp_ext_channel_release(channel);
    }
}
