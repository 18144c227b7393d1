/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "keys.h"
#include "transport.h"

#include <common/clock.h>
#include <common/pointer.h>
#include <ucs/sys/math.h>

#include <stdlib.h>
#include <string.h>

#define UCP_EXT_SWEEP_PERIOD (100 * UCX_CUDA_MSEC)

/* UCP registers a key's range with every NIC, so a key covers only pages of
 * this size, not a whole allocation of perhaps many gigabytes. Neighbouring
 * buffers still share a key. */
#define UCP_EXT_KEY_PAGE    (2 * UCS_MBYTE)
#define UCP_EXT_MAX_EXPORTS 512

void ucp_ext_keys_init(ucp_ext_keys_t *keys, const ucp_ext_ucx_t *ucx,
                       ucp_context_h context, ucp_ep_h ep,
                       const ucx_cuda_context_t *gpu)
{
    *keys = (ucp_ext_keys_t){.ucx     = ucx,
                             .context = context,
                             .ep      = ep,
                             .gpu     = gpu,
                             .has_rc  = ucp_ext_rc_serves(ucx, ep)};
    ucs_list_head_init(&keys->exports);
    ucs_list_head_init(&keys->imports);
}

static uint64_t ucp_ext_pointer_identity(const ucx_cuda_pointer_t *pointer)
{
    return (pointer->kind == UCX_CUDA_MEMORY_VMM) ? pointer->vmm.digest :
                                                    pointer->buffer_id;
}

/* Returns NULL, or why a channel cannot share the memory */
static const char *ucp_ext_keys_find_obstacle(const ucp_ext_keys_t *keys,
                                              const ucx_cuda_pointer_t *pointer)
{
    if (pointer->kind == UCX_CUDA_MEMORY_PLAIN) {
        return (pointer->context == keys->gpu->handle) ?
                       NULL :
                       "it belongs to another CUDA context";
    }
    if ((pointer->kind != UCX_CUDA_MEMORY_POOL) &&
        (pointer->kind != UCX_CUDA_MEMORY_VMM)) {
        return "it is host, managed or static memory";
    }
    if (!pointer->has_fd_handles) {
        return "its pool or its chunks have no POSIX descriptor handles";
    }
    if (!pointer->suits_kernel || (pointer->device != keys->gpu->device)) {
        return "it is on another GPU";
    }
    return keys->has_rc ?
                   NULL :
                   "pools and VMM need cuda_rc, which the endpoint lacks";
}

/* Warns only once, since a program may try each buffer and send the refused
 * ones by other calls */
static ucs_status_t ucp_ext_keys_refuse(CUdeviceptr buffer,
                                        const char *obstacle)
{
    static atomic_int has_warned;
    const ucs_log_level_t level = atomic_exchange(&has_warned, 1) ?
                                          UCS_LOG_LEVEL_DIAG :
                                          UCS_LOG_LEVEL_WARN;

    ucs_log(level,
            "a channel cannot share 0x%llx: %s; use cudaMalloc memory, or the "
            "stream-aware calls",
            buffer, obstacle);
    return UCS_ERR_UNSUPPORTED;
}

static void ucp_ext_export_destroy(ucp_ext_keys_t *keys,
                                   ucp_ext_export_t *entry)
{
    const ucs_status_t status = keys->ucx->ucp_mem_unmap(keys->context,
                                                         entry->memh);

    if (status != UCS_OK) {
        ucs_diag("ucp_mem_unmap failed: %s", ucs_status_string(status));
    }
    free(entry);
}

/* Destroys the key, and tells the peer to drop its mapping */
static void ucp_ext_export_withdraw(ucp_ext_keys_t *keys,
                                    ucp_ext_export_t *entry)
{
    ucp_ext_freed_t *freed = keys->own_freed;

    freed->ids[freed->count % UCP_EXT_MAX_FREED] = entry->region.id;
    ++freed->count;
    ucs_list_del(&entry->link);
    ucp_ext_export_destroy(keys, entry);
}

/* Withdraws the keys in this range whose memory has been freed, and the oldest
 * ones beyond the limit */
static void ucp_ext_exports_sweep(ucp_ext_keys_t *keys, uint64_t base,
                                  uint64_t size)
{
    ucp_ext_export_t *entry, *next;
    ucx_cuda_pointer_t pointer;
    unsigned position = 0;

    ucs_list_for_each_safe (entry, next, &keys->exports, link) {
        const ucp_ext_region_t *region = &entry->region;

        if ((entry->refs == 0) &&
            ((++position >= UCP_EXT_MAX_EXPORTS) ||
             (ucx_cuda_ranges_overlap(region->base, region->size, base, size) &&
              (ucx_cuda_pointer_query(region->base, region->size, &pointer) ==
               UCS_OK) &&
              (ucp_ext_pointer_identity(&pointer) != entry->identity)))) {
            ucp_ext_export_withdraw(keys, entry);
        }
    }
}

static ucs_status_t ucp_ext_export_pack(ucp_ext_keys_t *keys,
                                        ucp_ext_export_t *entry)
{
    ucs_status_t status;
    size_t length;
    void *key;

    status = keys->ucx->ucp_rkey_pack(keys->context, entry->memh, &key,
                                      &length);
    if (status != UCS_OK) {
        return status;
    }

    if (length <= UCP_EXT_MAX_KEY) {
        memcpy(entry->region.key, key, length);
        entry->region.key_length = length;
    } else {
        ucs_diag("a key of %zu bytes does not fit a channel's slot", length);
        status = UCS_ERR_UNSUPPORTED;
    }

    keys->ucx->ucp_rkey_buffer_release(key);
    return status;
}

static ucs_status_t ucp_ext_export_create(ucp_ext_keys_t *keys, uint64_t base,
                                          uint64_t size, uint64_t identity,
                                          ucp_ext_export_t **entry_p)
{
    const ucp_mem_map_params_t params = {
            .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                          UCP_MEM_MAP_PARAM_FIELD_LENGTH,
            .address = (void *)base,
            .length  = size};
    ucp_ext_export_t *entry = calloc(1, sizeof(*entry));
    ucs_status_t status;

    if (entry == NULL) {
        ucs_error("no memory for a channel's key");
        return UCS_ERR_NO_MEMORY;
    }

    /* Freed memory may have had this address; the peer must unmap that first */
    if (keys->own_freed != NULL) {
        ucp_ext_exports_sweep(keys, base, size);
    }

    status = keys->ucx->ucp_mem_map(keys->context, &params, &entry->memh);
    if (status != UCS_OK) {
        free(entry);
        return status;
    }

    status = ucp_ext_export_pack(keys, entry);
    if (status != UCS_OK) {
        ucp_ext_export_destroy(keys, entry);
        return status;
    }

    entry->identity    = identity;
    entry->region.id   = ++keys->last_id;
    entry->region.base = base;
    entry->region.size = size;
    ucp_ext_region_seal(&entry->region);
    ucs_list_add_head(&keys->exports, &entry->link);
    *entry_p = entry;
    return UCS_OK;
}

static void ucp_ext_list_move_to_head(ucs_list_link_t *list,
                                      ucs_list_link_t *link)
{
    ucs_list_del(link);
    ucs_list_add_head(list, link);
}

static ucs_status_t ucp_ext_export_get(ucp_ext_keys_t *keys,
                                       const ucx_cuda_pointer_t *pointer,
                                       CUdeviceptr buffer, size_t length,
                                       ucp_ext_export_t **entry_p)
{
    const uint64_t identity = ucp_ext_pointer_identity(pointer);
    const uint64_t first    = buffer - (buffer % UCP_EXT_KEY_PAGE);
    const uint64_t last     = (buffer + length - 1) | (UCP_EXT_KEY_PAGE - 1);
    const uint64_t base     = ucs_max(first, (uint64_t)pointer->base);
    const uint64_t size     = ucs_min(last + 1,
                                      (uint64_t)pointer->base + pointer->size) -
                          base;
    ucp_ext_export_t *entry;

    ucs_list_for_each (entry, &keys->exports, link) {
        if ((entry->identity == identity) &&
            ucx_cuda_range_contains(entry->region.base, entry->region.size,
                                    base, size)) {
            ucp_ext_list_move_to_head(&keys->exports, &entry->link);
            *entry_p = entry;
            return UCS_OK;
        }
    }

    return ucp_ext_export_create(keys, base, size, identity, entry_p);
}

ucs_status_t ucp_ext_keys_export(ucp_ext_keys_t *keys, CUdeviceptr buffer,
                                 size_t length, ucp_ext_desc_t *desc,
                                 ucp_ext_export_t **export_p)
{
    ucx_cuda_pointer_t pointer;
    const char *obstacle;
    ucs_status_t status;

    *export_p    = NULL;
    desc->length = length;
    if (length == 0) {
        return UCS_OK;
    }

    status = ucx_cuda_pointer_query(buffer, length, &pointer);
    if (status != UCS_OK) {
        return status;
    }

    obstacle = ucp_ext_keys_find_obstacle(keys, &pointer);
    if (obstacle != NULL) {
        return keys->has_fallback ? UCS_ERR_UNSUPPORTED :
                                    ucp_ext_keys_refuse(buffer, obstacle);
    }

    if (!ucx_cuda_pointer_covers(&pointer, buffer, length)) {
        ucs_error("%zu bytes at 0x%llx run past the end of their allocation",
                  length, buffer);
        return UCS_ERR_INVALID_ADDR;
    }

    status = ucp_ext_export_get(keys, &pointer, buffer, length, export_p);
    if (status == UCS_OK) {
        const ucp_ext_region_t *region = &(*export_p)->region;

        desc->offset = buffer - region->base;
        memcpy(&desc->region, region, ucp_ext_region_length(region));
    }
    return status;
}

static void ucp_ext_import_destroy(ucp_ext_keys_t *keys,
                                   ucp_ext_import_t *import)
{
    ucs_list_del(&import->link);
    keys->ucx->ucp_rkey_destroy(import->rkey);
    free(import);
}

/* Drops the mappings whose keys the peer has withdrawn, or all of them if its
 * list has overflowed. A mapping that is dropped needlessly is just made
 * again. */
static void ucp_ext_imports_sweep(ucp_ext_keys_t *keys)
{
    const ucp_ext_freed_t *freed = keys->peer_freed;
    const uint64_t count         = freed->count;
    const uint64_t first         = keys->num_freed_seen;
    ucp_ext_import_t *import, *next;

    if ((count == first) && !keys->has_stale) {
        return;
    }

    keys->num_freed_seen = count;
    keys->has_stale      = 0;
    ucs_list_for_each_safe (import, next, &keys->imports, link) {
        import->is_stale |= (count - first > UCP_EXT_MAX_FREED);
        for (uint64_t i = first; !import->is_stale && (i < count); ++i) {
            import->is_stale = (freed->ids[i % UCP_EXT_MAX_FREED] ==
                                import->id);
        }

        if (import->is_stale && (import->refs == 0)) {
            ucp_ext_import_destroy(keys, import);
        } else {
            keys->has_stale |= import->is_stale;
        }
    }
}

/* Sets the import's base. Without a pin, that stays valid as long as the key.
 */
static ucs_status_t ucp_ext_import_map(ucp_ext_keys_t *keys,
                                       ucp_ext_import_t *import, size_t offset,
                                       void **pin_p)
{
    CUdeviceptr pointer;
    const ucs_status_t status = ucp_ext_rc_rkey_ptr(
            keys->ucx, import->rkey, import->remote_base + offset, &pointer,
            pin_p);

    if (status != UCS_OK) {
        ucs_diag("no transport of the endpoint maps the peer's GPU memory: %s",
                 ucs_status_string(status));
        return UCS_ERR_UNREACHABLE;
    }

    import->base      = pointer - offset;
    import->needs_pin = (*pin_p != NULL);
    return UCS_OK;
}

static ucs_status_t ucp_ext_import_create(ucp_ext_keys_t *keys,
                                          const ucp_ext_region_t *shared,
                                          ucp_ext_import_t **import_p,
                                          void **pin_p)
{
    ucp_ext_import_t *import;
    ucp_ext_region_t region;
    ucs_status_t status;
    const char *flaw;
    void *pin;

    flaw = ucp_ext_region_read(shared, &region);
    if (flaw != NULL) {
        ucs_error("refusing the buffer of a channel's peer: %s", flaw);
        return UCS_ERR_INVALID_PARAM;
    }

    import = calloc(1, sizeof(*import));
    if (import == NULL) {
        ucs_error("no memory for a channel's mapping");
        return UCS_ERR_NO_MEMORY;
    }

    if (keys->peer_freed != NULL) {
        ucp_ext_imports_sweep(keys);
    }

    status = keys->ucx->ucp_ep_rkey_unpack(keys->ep, region.key, &import->rkey);
    if (status != UCS_OK) {
        free(import);
        return status;
    }

    ucs_list_add_head(&keys->imports, &import->link);
    import->id          = region.id;
    import->remote_base = region.base;
    import->size        = region.size;

    /* Ask for the last byte and then the first, so the transport checks both */
    status = ucp_ext_import_map(keys, import, region.size - 1, &pin);
    if (status == UCS_OK) {
        ucp_ext_rc_unpin(pin);
        status = ucp_ext_import_map(keys, import, 0, pin_p);
    }
    if (status != UCS_OK) {
        ucp_ext_import_destroy(keys, import);
        return status;
    }

    import->refs = 1;
    *import_p    = import;
    return UCS_OK;
}

ucs_status_t ucp_ext_keys_import(ucp_ext_keys_t *keys,
                                 const ucp_ext_region_t *shared,
                                 ucp_ext_import_t **import_p, void **pin_p)
{
    ucp_ext_import_t *import;

    *pin_p = NULL;
    ucs_list_for_each (import, &keys->imports, link) {
        if (import->id != shared->id) {
            continue;
        }
        if (import->needs_pin &&
            (ucp_ext_import_map(keys, import, 0, pin_p) != UCS_OK)) {
            return UCS_ERR_UNREACHABLE;
        }

        ucp_ext_list_move_to_head(&keys->imports, &import->link);
        ++import->refs;
        *import_p = import;
        return UCS_OK;
    }

    return ucp_ext_import_create(keys, shared, import_p, pin_p);
}

void ucp_ext_keys_sweep(ucp_ext_keys_t *keys)
{
    const uint64_t now = ucx_cuda_now();

    if (now >= keys->next_sweep) {
        keys->next_sweep = now + UCP_EXT_SWEEP_PERIOD;
        ucp_ext_exports_sweep(keys, 0, UINT64_MAX);
    }
    ucp_ext_imports_sweep(keys);
}

void ucp_ext_keys_cleanup(ucp_ext_keys_t *keys)
{
    ucp_ext_import_t *import, *next_import;
    ucp_ext_export_t *entry, *next_entry;

    ucs_list_for_each_safe (import, next_import, &keys->imports, link) {
        ucp_ext_import_destroy(keys, import);
    }
    ucs_list_for_each_safe (entry, next_entry, &keys->exports, link) {
        ucp_ext_export_destroy(keys, entry);
    }
}
