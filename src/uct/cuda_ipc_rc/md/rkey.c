/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "rkey.h"

#include <common/pointer.h>
#include <uct/cuda_ipc_rc/base/counters.h>
#include <uct/cuda_ipc_rc/base/identity.h>
#include <uct/cuda_ipc_rc/base/slow_path.h>
#include <uct/cuda_ipc_rc/cuda/gpu.h>

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

atomic_int uct_cuda_rc_has_rma_keys;

/* Fails if the memory was reallocated after the key was packed: its id is
 * newer */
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
            (pointer->buffer_id <= rkey->buffer_id)) ?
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

    rkey->gpu_id       = rkey->context->gpu_id;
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
    ucs_status_t status;

    if (allocation->kind == UCT_CUDA_RC_KEY_PRIVATE) {
        uct_cuda_rc_slow_path_report(allocation->cause);
        return UCS_ERR_UNREACHABLE;
    }

    status = uct_cuda_rc_import_get(allocation, &rkey->import);
    if (status != UCS_OK) {
        return status;
    }

    /* Map now, the last moment at which UCP can choose another lane. A
     * kernel-only mapping is left to the first copy, since by then, or for
     * ucp_rkey_ptr, a full mapping may be possible. */
    status = uct_cuda_rc_import_map_anywhere(rkey->import, device, 0, &mapping);
    if ((status == UCS_OK) || (status == UCS_ERR_ALREADY_EXISTS) ||
        ((status == UCS_ERR_NO_DEVICE) &&
         uct_cuda_rc_rkey_is_sure_to_map(allocation))) {
        return UCS_OK;
    }

    if (status == UCS_ERR_NO_DEVICE) {
        uct_cuda_rc_slow_path_report(UCT_CUDA_RC_SLOW_NO_CONTEXT);
    }
    uct_cuda_rc_import_put(rkey->import);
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

    *rkey = (uct_cuda_rc_rkey_t){.address      = key.address,
                                 .length       = key.length,
                                 .gpu_id       = key.allocation.gpu_id,
                                 .buffer_id    = key.allocation.buffer_id,
                                 .suits_kernel = 1};
    return (key.allocation.owner == uct_cuda_rc_process.id) ?
                   uct_cuda_rc_rkey_init_own(rkey) :
                   uct_cuda_rc_rkey_init_import(rkey, &key.allocation, device);
}

ucs_status_t uct_cuda_rc_rkey_unpack(uct_component_h component,
                                     const void *buffer,
                                     const uct_rkey_unpack_params_t *params,
                                     uct_rkey_t *rkey_p, void **handle_p)
{
    uct_cuda_rc_rkey_t *rkey = malloc(sizeof(*rkey));
    ucs_status_t status;

    if (rkey == NULL) {
        ucs_error("no memory to unpack a key");
        return UCS_ERR_NO_MEMORY;
    }

    /* UCP names the GPU of the buffer that a message will be received into */
    status = uct_cuda_rc_rkey_init(
            rkey, buffer,
            (params->field_mask & UCT_RKEY_UNPACK_FIELD_SYS_DEVICE) ?
                    uct_cuda_rc_gpu_find(uct_cuda_rc_ucx_of(component),
                                         params->sys_device) :
                    CU_DEVICE_INVALID);
    if (status != UCS_OK) {
        uct_cuda_rc_count(UCT_CUDA_RC_KEYS_UNREACHABLE,
                          status == UCS_ERR_UNREACHABLE);
        free(rkey);
        return status;
    }

    *rkey_p   = (uct_rkey_t)rkey;
    *handle_p = NULL;
    return UCS_OK;
}

ucs_status_t uct_cuda_rc_rkey_check(const uct_cuda_rc_rkey_t *rkey,
                                    uint64_t address, size_t length)
{
    ucx_cuda_pointer_t pointer;

    return (rkey->import != NULL) ?
                   (ucs_status_t)rkey->import->status :
                   uct_cuda_rc_rkey_locate_own(rkey, address, length, &pointer);
}

ucs_status_t uct_cuda_rc_rkey_view(const uct_cuda_rc_rkey_t *rkey,
                                   uct_cuda_rc_context_t *preferred,
                                   unsigned flags, uct_cuda_rc_view_t *view)
{
    const uct_cuda_rc_mapping_t *mapping;
    ucs_status_t status = UCS_ERR_NO_DEVICE;

    if (rkey->import == NULL) {
        *view = (uct_cuda_rc_view_t){.context = rkey->context};
        return UCS_OK;
    }

    if (preferred != NULL) {
        status = uct_cuda_rc_import_map(rkey->import, preferred, flags,
                                        &mapping);
    }
    if ((status != UCS_OK) && (status != UCS_ERR_ALREADY_EXISTS)) {
        status = uct_cuda_rc_import_map_anywhere(
                rkey->import, CU_DEVICE_INVALID, flags, &mapping);
    }
    if (status != UCS_OK) {
        return (status == UCS_ERR_NO_DEVICE) ? UCS_ERR_UNREACHABLE : status;
    }

    *view = (uct_cuda_rc_view_t){.context = mapping->context,
                                 .shift   = mapping->base -
                                          rkey->import->allocation.base,
                                 .needs_kernel = mapping->needs_kernel};
    return UCS_OK;
}

/* Nothing tells when the program is done with a pointer, so the import stays
 * pinned until the key is released */
static ucs_status_t uct_cuda_rc_rkey_pin(uct_cuda_rc_rkey_t *rkey)
{
    const ucs_status_t status = uct_cuda_rc_import_pin(rkey->import);

    if ((status == UCS_OK) && atomic_exchange(&rkey->pins_import, 1)) {
        uct_cuda_rc_import_unpin(rkey->import);
    }
    return status;
}

ucs_status_t uct_cuda_rc_rkey_ptr(uct_component_h component,
                                  uct_rkey_t uct_rkey, void *handle,
                                  uint64_t remote_addr, void **local_addr_p)
{
    uct_cuda_rc_rkey_t *rkey       = (uct_cuda_rc_rkey_t *)uct_rkey;
    uct_cuda_rc_context_t *current = NULL;
    uct_cuda_rc_view_t view;
    ucs_status_t status;

    if (!ucx_cuda_range_contains(rkey->address, rkey->length, remote_addr, 1)) {
        return UCS_ERR_INVALID_ADDR;
    }

    status = (rkey->import != NULL) ?
                     uct_cuda_rc_rkey_pin(rkey) :
                     uct_cuda_rc_rkey_check(rkey, remote_addr, 1);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_cuda_rc_context_get_current(&current);
    if ((status != UCS_OK) && (status != UCS_ERR_NO_DEVICE)) {
        return status;
    }

    /* The program may pass the pointer to a memcpy, so a full mapping is worth
     * waiting for the reaper's closes */
    status = uct_cuda_rc_rkey_view(rkey, current, 0, &view);
    if (status == UCS_ERR_ALREADY_EXISTS) {
        uct_cuda_rc_reaper_drain(UCT_CUDA_RC_STALL_IF_ALLOWED);
        status = uct_cuda_rc_rkey_view(rkey, current,
                                       UCT_CUDA_RC_MAP_FOR_KERNEL, &view);
    }
    if (status != UCS_OK) {
        return status;
    }

    /* The caller's kernels would fault on memory that only another context
     * maps */
    if ((current != NULL) && (view.context != current) &&
        ((rkey->import != NULL) ||
         !ucx_cuda_pointer_is_accessible(remote_addr))) {
        return UCS_ERR_UNREACHABLE;
    }

    *local_addr_p = (void *)(remote_addr + view.shift);
    return UCS_OK;
}

ucs_status_t uct_cuda_rc_rkey_release(uct_component_h component,
                                      uct_rkey_t uct_rkey, void *handle)
{
    uct_cuda_rc_rkey_t *rkey = (uct_cuda_rc_rkey_t *)uct_rkey;

    if (rkey->pins_import) {
        uct_cuda_rc_import_unpin(rkey->import);
    }
    if (rkey->import != NULL) {
        uct_cuda_rc_import_put(rkey->import);
    }

    free(rkey);
    return UCS_OK;
}
