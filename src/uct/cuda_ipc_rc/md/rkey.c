/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "rkey.h"
#include "cuda_ipc.h"

#include <common/pointer.h>
#include <uct/cuda_ipc_rc/base/counters.h>
#include <uct/cuda_ipc_rc/base/identity.h>
#include <uct/cuda_ipc_rc/base/slow_path.h>
#include <uct/cuda_ipc_rc/cuda/gpu.h>
#include <uct/cuda_ipc_rc/export/registrations.h>

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

atomic_int uct_cuda_rc_has_rma_keys;

static __thread void **uct_cuda_rc_pin_taker;

/* Fails if the memory was reallocated after the key was packed, which makes its
 * id newer. A remap under the key's registration does not count. */
static ucs_status_t uct_cuda_rc_rkey_locate_own(const uct_cuda_rc_rkey_t *rkey,
                                                uint64_t address, size_t length,
                                                ucx_cuda_pointer_t *pointer)
{
    const ucs_status_t status = ucx_cuda_pointer_query(address, length,
                                                       pointer);

    if (status != UCS_OK) {
        return status;
    }

    return (ucx_cuda_pointer_covers(pointer, address, length) &&
            ((pointer->buffer_id <= rkey->buffer_id) ||
             ((pointer->kind == UCX_CUDA_MEMORY_VMM) &&
              uct_cuda_rc_registration_stands(rkey->address, rkey->length,
                                              rkey->registration)))) ?
                   UCS_OK :
                   UCS_ERR_INVALID_ADDR;
}

static ucs_status_t uct_cuda_rc_rkey_init_own(uct_cuda_rc_rkey_t *rkey)
{
    ucx_cuda_pointer_t pointer;
    ucs_status_t status;

    status = uct_cuda_rc_rkey_locate_own(rkey, rkey->address, rkey->length,
                                         &pointer);
    if (status == UCS_ERR_INVALID_ADDR) {
        ucs_diag("the key of 0x%" PRIx64 " names no live GPU allocation",
                 rkey->address);
        return UCS_ERR_UNREACHABLE;
    }
    if (status != UCS_OK) {
        return status;
    }

    status = uct_cuda_rc_context_get_for(&pointer, &rkey->context);
    if (status != UCS_OK) {
        return status;
    }

    rkey->suits_kernel = pointer.suits_kernel;
    return UCS_OK;
}

/* Whether a process without a context may defer the mapping. UCP fixes a key's
 * lanes when it unpacks it, so mapping must not fail later. Here any context
 * will be on the memory's own GPU, and the handle needs nothing from its
 * owner. */
static int
uct_cuda_rc_rkey_is_sure_to_map(const uct_cuda_rc_allocation_t *allocation)
{
    return (allocation->kind == UCT_CUDA_RC_KEY_LEGACY_IPC) &&
           (allocation->legacy.pid != (uint64_t)getpid()) &&
           (uct_cuda_rc_gpu_count() == 1) &&
           uct_cuda_rc_gpu_is_visible(allocation->gpu_id);
}

static ucs_status_t
uct_cuda_rc_rkey_init_import(uct_cuda_rc_rkey_t *rkey,
                             const uct_cuda_rc_allocation_t *allocation,
                             CUdevice device)
{
    const uct_cuda_rc_mapping_t *mapping;
    uct_cuda_rc_import_t *import;
    ucs_status_t status;

    if (allocation->kind == UCT_CUDA_RC_KEY_PRIVATE) {
        uct_cuda_rc_slow_path_report(allocation->cause);
        return UCS_ERR_UNREACHABLE;
    }

    status = uct_cuda_rc_import_get(allocation, &import);
    if (status != UCS_OK) {
        return status;
    }

    rkey->first_hold.import = import;
    rkey->hold              = &rkey->first_hold;

    /* Map now, the last moment at which UCP can choose another lane. A
     * kernel-only mapping is left to the first copy, since by then, or for
     * ucp_rkey_ptr, a full mapping may be possible. */
    status = uct_cuda_rc_import_map_anywhere(import, device, 0, &mapping);
    if ((status == UCS_OK) || (status == UCS_ERR_ALREADY_EXISTS) ||
        ((status == UCS_ERR_NO_DEVICE) &&
         uct_cuda_rc_rkey_is_sure_to_map(allocation))) {
        return UCS_OK;
    }

    /* Keep the key of a freed buffer or a dead owner, and refuse its copies.
     * Another lane would write to whatever has that address now. And UCP would
     * offer a dead sender the receive buffer, and then end that receive only
     * once the buffer is no longer registered. */
    if (uct_cuda_rc_import_check(import) != UCS_OK) {
        return UCS_OK;
    }

    if (status == UCS_ERR_NO_DEVICE) {
        uct_cuda_rc_slow_path_report(UCT_CUDA_RC_SLOW_NO_CONTEXT);
    }
    uct_cuda_rc_import_put(import);
    return UCS_ERR_UNREACHABLE;
}

static ucs_status_t uct_cuda_rc_rkey_init(uct_cuda_rc_rkey_t *rkey,
                                          const void *buffer, CUdevice device)
{
    uct_cuda_rc_key_t key;
    const char *flaw;

    flaw = uct_cuda_rc_key_read(buffer, &key);
    if (flaw != NULL) {
        ucs_error("refusing a cuda_rc key: %s", flaw);
        return UCS_ERR_INVALID_PARAM;
    }

    if (!key.is_for_rndv) {
        uct_cuda_rc_has_rma_keys = 1;
    }

    *rkey = (uct_cuda_rc_rkey_t){.address         = key.address,
                                 .length          = key.length,
                                 .is_for_rndv     = (key.is_for_rndv != 0),
                                 .registration    = key.registration,
                                 .buffer_id       = key.allocation.buffer_id,
                                 .refreshed_after = UINT64_MAX,
                                 .suits_kernel    = 1};
    return (key.allocation.owner == uct_cuda_rc_process.id) ?
                   uct_cuda_rc_rkey_init_own(rkey) :
                   uct_cuda_rc_rkey_init_import(rkey, &key.allocation, device);
}

/* Whether we have opened the IPC handle on the GPU that cuda_ipc would try */
static int uct_cuda_rc_import_shows_access(const uct_cuda_rc_import_t *import,
                                           CUdevice device)
{
    return (import->allocation.kind == UCT_CUDA_RC_KEY_LEGACY_IPC) &&
           !uct_cuda_rc_import_is_revoked(import) &&
           ((uct_cuda_rc_gpu_count() == 1) ||
            (((device != CU_DEVICE_INVALID) ||
              (UCX_CUDA_COUNTED(cuCtxGetDevice(&device)) == CUDA_SUCCESS)) &&
             uct_cuda_rc_import_is_on_device(import, device)));
}

ucs_status_t uct_cuda_rc_rkey_unpack(uct_component_h component,
                                     const void *buffer,
                                     const uct_rkey_unpack_params_t *params,
                                     uct_rkey_t *rkey_p, void **handle_p)
{
    /* UCP names the GPU of the buffer that a message will be received into */
    const CUdevice device =
            (params->field_mask & UCT_RKEY_UNPACK_FIELD_SYS_DEVICE) ?
                    uct_cuda_rc_gpu_find(uct_cuda_rc_ucx_of(component),
                                         params->sys_device) :
                    CU_DEVICE_INVALID;
    uct_cuda_rc_rkey_t *rkey = malloc(sizeof(*rkey));
    const uct_cuda_rc_import_t *import;
    ucs_status_t status;

    if (rkey == NULL) {
        ucs_error("no memory to unpack a key");
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_cuda_rc_rkey_init(rkey, buffer, device);
    if (status != UCS_OK) {
        uct_cuda_rc_cuda_ipc_note(NULL, 0);
        uct_cuda_rc_count(UCT_CUDA_RC_KEYS_UNREACHABLE,
                          status == UCS_ERR_UNREACHABLE);
        free(rkey);
        return status;
    }

    import = rkey->first_hold.import;
    uct_cuda_rc_cuda_ipc_note(
            (import != NULL) ? buffer : NULL,
            (import != NULL) &&
                    uct_cuda_rc_import_shows_access(import, device));
    *rkey_p   = (uct_rkey_t)rkey;
    *handle_p = NULL;
    return UCS_OK;
}

/* Asks the owner for a key to what lies in the revoked one's range now */
static ucs_status_t
uct_cuda_rc_rkey_request(const uct_cuda_rc_rkey_t *rkey,
                         const uct_cuda_rc_import_t *revoked,
                         uct_cuda_rc_import_t **import_p)
{
    uct_cuda_rc_key_t key = {.address      = rkey->address,
                             .length       = rkey->length,
                             .registration = rkey->registration,
                             .allocation   = revoked->allocation};
    uct_cuda_rc_message_t message;
    ucs_status_t status;

    uct_cuda_rc_message_init(&message, UCT_CUDA_RC_MESSAGE_RENEW);
    uct_cuda_rc_key_write(&key, &message.key);
    pthread_mutex_lock(&revoked->peer->lock);
    status = uct_cuda_rc_owner_request(&revoked->peer->owner, &message, NULL);
    pthread_mutex_unlock(&revoked->peer->lock);

    return ((status == UCS_OK) && (message.type == UCT_CUDA_RC_MESSAGE_RENEW) &&
            (message.key.address == key.address) &&
            (message.key.length == key.length) &&
            (message.key.allocation.kind == key.allocation.kind)) ?
                   uct_cuda_rc_import_get(&message.key.allocation, import_p) :
                   UCS_ERR_INVALID_ADDR;
}

static ucs_status_t uct_cuda_rc_rkey_renew(uct_cuda_rc_rkey_t *rkey,
                                           uct_cuda_rc_hold_t *revoked)
{
    uct_cuda_rc_hold_t *hold = calloc(1, sizeof(*hold));

    if (hold == NULL) {
        ucs_error("no memory to renew a key");
        return UCS_ERR_NO_MEMORY;
    }

    if (uct_cuda_rc_rkey_request(rkey, revoked->import, &hold->import) !=
        UCS_OK) {
        free(hold);
    } else {
        /* If another thread has renewed it too, either hold will do */
        hold->previous = atomic_exchange(&rkey->hold, hold);
    }

    return uct_cuda_rc_import_check(rkey->hold->import);
}

void uct_cuda_rc_rkey_refresh(const uct_cuda_rc_rkey_t *rkey)
{
    uct_cuda_rc_peer_t *peer = rkey->first_hold.import->peer;

    pthread_mutex_lock(&peer->lock);
    uct_cuda_rc_owner_refresh(&peer->owner);
    pthread_mutex_unlock(&peer->lock);
}

ucs_status_t uct_cuda_rc_rkey_check(uct_cuda_rc_rkey_t *rkey, uint64_t address,
                                    size_t length)
{
    uct_cuda_rc_hold_t *hold = rkey->hold;
    ucx_cuda_pointer_t pointer;
    ucs_status_t status;

    if (hold == NULL) {
        return uct_cuda_rc_rkey_locate_own(rkey, address, length, &pointer);
    }

    status = uct_cuda_rc_import_check(hold->import);
    return ucs_unlikely(status == UCS_ERR_INVALID_ADDR) ?
                   uct_cuda_rc_rkey_renew(rkey, hold) :
                   status;
}

static ucs_status_t uct_cuda_rc_hold_view(const uct_cuda_rc_rkey_t *rkey,
                                          const uct_cuda_rc_hold_t *hold,
                                          uct_cuda_rc_context_t *preferred,
                                          unsigned flags,
                                          uct_cuda_rc_view_t *view)
{
    const uct_cuda_rc_mapping_t *mapping;
    ucs_status_t status = UCS_ERR_NO_DEVICE;

    if (hold == NULL) {
        *view = (uct_cuda_rc_view_t){.context = rkey->context};
        return UCS_OK;
    }

    if (preferred != NULL) {
        status = uct_cuda_rc_import_map(hold->import, preferred, flags,
                                        &mapping);
    }
    if ((status != UCS_OK) && (status != UCS_ERR_ALREADY_EXISTS)) {
        status = uct_cuda_rc_import_map_anywhere(
                hold->import, CU_DEVICE_INVALID, flags, &mapping);
    }
    if (status != UCS_OK) {
        return (status == UCS_ERR_NO_DEVICE) ? UCS_ERR_UNREACHABLE : status;
    }

    *view = (uct_cuda_rc_view_t){.context = mapping->context,
                                 .import  = hold->import,
                                 .shift   = mapping->base -
                                          hold->import->allocation.base,
                                 .needs_kernel = mapping->needs_kernel};
    return UCS_OK;
}

ucs_status_t uct_cuda_rc_rkey_view(const uct_cuda_rc_rkey_t *rkey,
                                   uct_cuda_rc_context_t *preferred,
                                   unsigned flags, uct_cuda_rc_view_t *view)
{
    return uct_cuda_rc_hold_view(rkey, rkey->hold, preferred, flags, view);
}

void uct_cuda_ipc_rc_take_pins(void **pin_p)
{
    uct_cuda_rc_pin_taker = pin_p;
}

void uct_cuda_ipc_rc_unpin(void *pin)
{
    uct_cuda_rc_import_unpin(pin, UCT_CUDA_RC_PIN_POINTER);
}

/* Nothing tells when the program is done with a pointer, so the import stays
 * pinned until the key is released */
static ucs_status_t uct_cuda_rc_hold_pin(uct_cuda_rc_hold_t *hold)
{
    const ucs_status_t status = uct_cuda_rc_import_pin(hold->import,
                                                       UCT_CUDA_RC_PIN_POINTER);

    if (status != UCS_OK) {
        return status;
    }

    if (uct_cuda_rc_pin_taker != NULL) {
        *uct_cuda_rc_pin_taker = hold->import;
    } else if (atomic_exchange(&hold->is_pinned, 1)) {
        uct_cuda_ipc_rc_unpin(hold->import);
    }
    return UCS_OK;
}

ucs_status_t uct_cuda_rc_rkey_ptr(uct_component_h component,
                                  uct_rkey_t uct_rkey, void *handle,
                                  uint64_t remote_addr, void **local_addr_p)
{
    uct_cuda_rc_rkey_t *rkey       = (uct_cuda_rc_rkey_t *)uct_rkey;
    uct_cuda_rc_context_t *current = NULL;
    uct_cuda_rc_hold_t *hold;
    uct_cuda_rc_view_t view;
    ucs_status_t status;

    if (!ucx_cuda_range_contains(rkey->address, rkey->length, remote_addr, 1)) {
        return UCS_ERR_INVALID_ADDR;
    }

    /* A channel's buffer has only just been posted */
    if (uct_cuda_rc_rkey_is_polled(rkey) && (uct_cuda_rc_pin_taker == NULL)) {
        uct_cuda_rc_rkey_refresh(rkey);
    }

    /* If a free is called between the two, the next check may renew the key */
    do {
        status = uct_cuda_rc_rkey_check(rkey, remote_addr, 1);
        hold   = rkey->hold;
    } while ((status == UCS_OK) && (hold != NULL) &&
             (uct_cuda_rc_hold_pin(hold) != UCS_OK));
    if (status != UCS_OK) {
        return status;
    }

    status = uct_cuda_rc_context_get_current(&current);
    if ((status != UCS_OK) && (status != UCS_ERR_NO_DEVICE)) {
        return status;
    }

    /* The program may pass the pointer to a memcpy, so try for a full mapping
     */
    status = uct_cuda_rc_hold_view(
            rkey, hold, current,
            (uct_cuda_rc_pin_taker != NULL) ? UCT_CUDA_RC_MAP_FOR_KERNEL : 0,
            &view);
    if (status == UCS_ERR_ALREADY_EXISTS) {
        (void)uct_cuda_rc_reaper_drain(UCT_CUDA_RC_STALL_IF_ALLOWED);
        status = uct_cuda_rc_hold_view(rkey, hold, current,
                                       UCT_CUDA_RC_MAP_FOR_KERNEL, &view);
    }
    if (status != UCS_OK) {
        return status;
    }

    /* The caller's kernels would fault on memory that only another context
     * maps */
    if ((current != NULL) && (view.context != current) &&
        ((hold != NULL) || !ucx_cuda_pointer_is_accessible(remote_addr))) {
        return UCS_ERR_UNREACHABLE;
    }

    *local_addr_p = (void *)(remote_addr + view.shift);
    return UCS_OK;
}

ucs_status_t uct_cuda_rc_rkey_release(uct_component_h component,
                                      uct_rkey_t uct_rkey, void *handle)
{
    uct_cuda_rc_rkey_t *rkey = (uct_cuda_rc_rkey_t *)uct_rkey;

    for (uct_cuda_rc_hold_t *hold = rkey->hold, *previous; hold != NULL;
         hold                     = previous) {
        previous = hold->previous;
        if (hold->is_pinned) {
            uct_cuda_ipc_rc_unpin(hold->import);
        }
        uct_cuda_rc_import_put(hold->import);
        if (hold != &rkey->first_hold) {
            free(hold);
        }
    }

    uct_cuda_rc_cuda_ipc_note(NULL, 0);
    free(rkey);
    return UCS_OK;
}
