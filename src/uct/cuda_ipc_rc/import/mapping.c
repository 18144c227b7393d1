/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mapping.h"

#include <uct/cuda_ipc_rc/base/slow_path.h>
#include <uct/cuda_ipc_rc/cuda/gpu.h>

#include <inttypes.h>
#include <stdlib.h>

ucs_status_t uct_cuda_rc_mapping_check(const char *call, CUresult result)
{
    const ucs_status_t status = UCX_CUDA_CHECK(UCS_LOG_LEVEL_DIAG, call,
                                               result);

    switch (result) {
    case CUDA_ERROR_ALREADY_MAPPED:
        return UCS_ERR_BUSY;
    case CUDA_ERROR_PEER_ACCESS_UNSUPPORTED:
    case CUDA_ERROR_TOO_MANY_PEERS:
    case CUDA_ERROR_INVALID_DEVICE:
        return UCS_ERR_UNSUPPORTED;
    default:
        return status;
    }
}

static uct_cuda_rc_mapping_t *
uct_cuda_rc_mapping_find(const uct_cuda_rc_import_t *import,
                         const uct_cuda_rc_context_t *context)
{
    uct_cuda_rc_mapping_t *mapping = import->mappings;

    while ((mapping != NULL) && (mapping->context != context)) {
        mapping = mapping->next;
    }

    return mapping;
}

int uct_cuda_rc_import_is_on_device(const uct_cuda_rc_import_t *import,
                                    CUdevice device)
{
    for (const uct_cuda_rc_mapping_t *mapping = import->mappings;
         mapping != NULL; mapping             = mapping->next) {
        if ((mapping->base != 0) &&
            (mapping->context->super.device == device) &&
            uct_cuda_rc_context_is_alive(mapping->context)) {
            return 1;
        }
    }

    return 0;
}

/* Whether our other mappings may have caused this failure */
static int uct_cuda_rc_mapping_is_crowded_out(ucs_status_t status)
{
    return (status == UCS_ERR_NO_MEMORY) || (status == UCS_ERR_BUSY);
}

static ucs_status_t uct_cuda_rc_mapping_create(uct_cuda_rc_import_t *import,
                                               uct_cuda_rc_context_t *context,
                                               unsigned flags)
        UCX_CUDA_REQUIRES(import->peer->lock)
{
    uct_cuda_rc_mapping_t *mapping = malloc(sizeof(*mapping));
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    if (mapping == NULL) {
        ucs_error("no memory for a mapping");
        return UCS_ERR_NO_MEMORY;
    }

    *mapping = (uct_cuda_rc_mapping_t){.context    = context,
                                       .handle     = context->super.handle,
                                       .context_id = context->super.id,
                                       .next       = import->mappings};
    status   = uct_cuda_rc_context_enter(context, &scope);
    if (status == UCS_OK) {
        status = import->ops->map(import, mapping, flags);
        ucx_cuda_leave(&scope);
    }

    if ((status != UCS_OK) && (status != UCS_ERR_ALREADY_EXISTS)) {
        uct_cuda_rc_owner_probe(&import->peer->owner);
        if (uct_cuda_rc_owner_is_gone(&import->peer->owner)) {
            free(mapping);
            return UCS_ERR_INVALID_ADDR;
        }
    }

    if ((status == UCS_ERR_UNSUPPORTED) ||
        ((status != UCS_OK) && (status != UCS_ERR_ALREADY_EXISTS) &&
         ((flags & UCT_CUDA_RC_MAP_LAST_TRY) ||
          !uct_cuda_rc_mapping_is_crowded_out(status)) &&
         uct_cuda_rc_import_is_on_device(import, context->super.device))) {
        /* The failure is permanent: record it, so later messages do not
         * retry */
        mapping->base = 0;
    } else if (status != UCS_OK) {
        free(mapping);
        return status;
    }

    ucs_debug("import %p: mapped 0x%" PRIx64 " of %" PRIu64
              " bytes at 0x%llx on device %d",
              import, import->allocation.base, import->allocation.size,
              mapping->base, context->super.device);
    import->mappings = mapping;
    return UCS_OK;
}

static ucs_status_t uct_cuda_rc_mapping_try(uct_cuda_rc_import_t *import,
                                            uct_cuda_rc_context_t *context,
                                            unsigned flags)
{
    ucs_status_t status;

    pthread_mutex_lock(&import->peer->lock);
    status = uct_cuda_rc_import_check(import);
    if ((status == UCS_OK) &&
        (uct_cuda_rc_mapping_find(import, context) == NULL)) {
        status = uct_cuda_rc_mapping_create(import, context, flags);
    }

    /* A free explains any failure of the driver's */
    if ((status == UCS_ERR_INVALID_ADDR) ||
        ((status != UCS_OK) && (uct_cuda_rc_import_check(import) != UCS_OK))) {
        uct_cuda_rc_import_revoke(import);
        status = UCS_ERR_INVALID_ADDR;
    }
    pthread_mutex_unlock(&import->peer->lock);
    return status;
}

static ucs_status_t uct_cuda_rc_mapping_open(uct_cuda_rc_import_t *import,
                                             uct_cuda_rc_context_t *context,
                                             unsigned flags)
{
    const ucs_status_t status = uct_cuda_rc_mapping_try(import, context, flags);

    if (!uct_cuda_rc_mapping_is_crowded_out(status)) {
        return status;
    }

    if (status == UCS_ERR_NO_MEMORY) {
        uct_cuda_rc_peers_drop_idle();
    }
    (void)uct_cuda_rc_reaper_drain((status == UCS_ERR_NO_MEMORY) ?
                                           UCT_CUDA_RC_STALL_IF_IDLE :
                                           UCT_CUDA_RC_STALL_NEVER);
    return uct_cuda_rc_mapping_try(import, context,
                                   flags | UCT_CUDA_RC_MAP_LAST_TRY);
}

ucs_status_t uct_cuda_rc_import_map(uct_cuda_rc_import_t *import,
                                    uct_cuda_rc_context_t *context,
                                    unsigned flags,
                                    const uct_cuda_rc_mapping_t **mapping_p)
{
    *mapping_p = uct_cuda_rc_mapping_find(import, context);
    if (ucs_unlikely(*mapping_p == NULL)) {
        const ucs_status_t status = uct_cuda_rc_mapping_open(import, context,
                                                             flags);

        if (status != UCS_OK) {
            return status;
        }
        *mapping_p = uct_cuda_rc_mapping_find(import, context);
    }

    return ((*mapping_p)->base != 0) ? UCS_OK : UCS_ERR_UNSUPPORTED;
}

static int uct_cuda_rc_context_qualifies(const uct_cuda_rc_context_t *context,
                                         CUdevice device)
{
    return ((device == CU_DEVICE_INVALID) ||
            (context->super.device == device)) &&
           uct_cuda_rc_context_is_alive(context);
}

static int uct_cuda_rc_mapping_is_found(ucs_status_t status)
{
    return (status == UCS_OK) || (status == UCS_ERR_ALREADY_EXISTS);
}

static ucs_status_t
uct_cuda_rc_import_map_afresh(uct_cuda_rc_import_t *import, CUdevice device,
                              unsigned flags,
                              const uct_cuda_rc_mapping_t **mapping_p)
{
    uct_cuda_rc_context_t *current = NULL, *context;
    ucs_status_t status            = UCS_ERR_NO_DEVICE;
    CUdevice other;

    if ((uct_cuda_rc_context_get_current(&current) == UCS_OK) &&
        uct_cuda_rc_context_qualifies(current, device)) {
        status = uct_cuda_rc_import_map(import, current, flags, mapping_p);
        if (uct_cuda_rc_mapping_is_found(status)) {
            return status;
        }
    }

    for (int i = uct_cuda_rc_gpu_count(); i-- > 0;) {
        /* This adds the device's primary context to the list, if it is
         * active */
        if ((UCX_CUDA_CALL(cuDeviceGet, &other, i) == UCS_OK) &&
            ((device == CU_DEVICE_INVALID) || (other == device))) {
            (void)uct_cuda_rc_context_get_primary(other, &context);
        }
    }

    for (context = uct_cuda_rc_context_first();
         !uct_cuda_rc_mapping_is_found(status) && (context != NULL);
         context = context->super.next) {
        if ((context != current) &&
            uct_cuda_rc_context_qualifies(context, device)) {
            status = uct_cuda_rc_import_map(import, context, flags, mapping_p);
        }
    }

    return status;
}

/* Logs why mapping failed. UCS_ERR_UNREACHABLE was logged where it arose. */
static void
uct_cuda_rc_mapping_explain(const uct_cuda_rc_allocation_t *allocation,
                            ucs_status_t status)
{
    switch (status) {
    case UCS_ERR_UNSUPPORTED:
        uct_cuda_rc_slow_path_report(
                ((allocation->kind == UCT_CUDA_RC_KEY_LEGACY_IPC) ||
                 uct_cuda_rc_gpu_is_visible(allocation->gpu_id)) ?
                        UCT_CUDA_RC_SLOW_NO_PEER_ACCESS :
                        UCT_CUDA_RC_SLOW_INVISIBLE_GPU);
        break;
    case UCS_ERR_NO_MEMORY:
        uct_cuda_rc_slow_path_report(UCT_CUDA_RC_SLOW_NO_MEMORY);
        break;
    case UCS_ERR_BUSY:
    case UCS_ERR_IO_ERROR:
        uct_cuda_rc_slow_path_report_failure(UCT_CUDA_RC_FAILED_MAP);
        break;
    default:
        break;
    }
}

ucs_status_t
uct_cuda_rc_import_map_anywhere(uct_cuda_rc_import_t *import, CUdevice device,
                                unsigned flags,
                                const uct_cuda_rc_mapping_t **mapping_p)
{
    ucs_status_t status;

    for (*mapping_p = import->mappings; *mapping_p != NULL;
         *mapping_p = (*mapping_p)->next) {
        if (((*mapping_p)->base != 0) &&
            uct_cuda_rc_context_qualifies((*mapping_p)->context, device)) {
            return UCS_OK;
        }
    }

    status = uct_cuda_rc_import_map_afresh(import, device, flags, mapping_p);
    if (uct_cuda_rc_mapping_is_found(status) || (status == UCS_ERR_NO_DEVICE)) {
        return status;
    }

    uct_cuda_rc_mapping_explain(&import->allocation, status);
    return UCS_ERR_UNREACHABLE;
}
