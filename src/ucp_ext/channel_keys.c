/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "channel_keys.h"

#include <common/clock.h>
#include <common/cuda_call.h>

#include <stdlib.h>
#include <string.h>

#define UCP_EXT_SWEEP_PERIOD (100 * UCX_CUDA_MSEC)

typedef struct {
    ucs_list_link_t link;
    ucp_mem_h memh;
    ucp_ext_region_t region;
} ucp_ext_export_t;

typedef struct {
    unsigned long long id;
    CUdeviceptr base;
    size_t size;
    CUcontext context;
    unsigned is_shareable;
} ucp_ext_pointer_t;

void ucp_ext_keys_init(ucp_ext_keys_t *keys, ucp_context_h context, ucp_ep_h ep,
                       CUcontext cuda)
{
    *keys = (ucp_ext_keys_t){.context = context, .ep = ep, .cuda = cuda};
    ucs_list_head_init(&keys->exports);
    ucs_list_head_init(&keys->imports);
}

/* Memory that CUDA does not know gives zeros */
static ucs_status_t ucp_ext_pointer_query(CUdeviceptr address,
                                          ucp_ext_pointer_t *pointer)
{
    CUpointer_attribute names[] = {
            CU_POINTER_ATTRIBUTE_BUFFER_ID,
            CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CU_POINTER_ATTRIBUTE_RANGE_SIZE, CU_POINTER_ATTRIBUTE_CONTEXT,
            CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE};
    void *values[] = {&pointer->id, &pointer->base, &pointer->size,
                      &pointer->context, &pointer->is_shareable};

    *pointer = (ucp_ext_pointer_t){0};
    return UCX_CUDA_CALL(cuPointerGetAttributes, ucs_static_array_size(names),
                         names, values, address);
}

static void ucp_ext_export_destroy(ucp_ext_keys_t *keys,
                                   ucp_ext_export_t *entry)
{
    const ucs_status_t status = ucp_mem_unmap(keys->context, entry->memh);

    if (status != UCS_OK) {
        ucs_diag("ucp_mem_unmap failed: %s", ucs_status_string(status));
    }
    free(entry);
}

static void ucp_ext_exports_sweep(ucp_ext_keys_t *keys)
{
    ucp_ext_freed_t *freed = keys->own_freed;
    ucp_ext_export_t *entry, *next;
    ucp_ext_pointer_t pointer;

    ucs_list_for_each_safe (entry, next, &keys->exports, link) {
        if ((ucp_ext_pointer_query(entry->region.base, &pointer) == UCS_OK) &&
            (pointer.id != entry->region.id)) {
            freed->ids[freed->count % UCP_EXT_MAX_FREED] = entry->region.id;
            ++freed->count;
            ucs_list_del(&entry->link);
            ucp_ext_export_destroy(keys, entry);
        }
    }
}

static ucs_status_t ucp_ext_export_pack(ucp_ext_keys_t *keys,
                                        ucp_ext_export_t *entry)
{
    ucs_status_t status;
    size_t length;
    void *key;

    status = ucp_rkey_pack(keys->context, entry->memh, &key, &length);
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

    ucp_rkey_buffer_release(key);
    return status;
}

static ucs_status_t ucp_ext_export_create(ucp_ext_keys_t *keys,
                                          const ucp_ext_pointer_t *pointer,
                                          ucp_ext_export_t **entry_p)
{
    const ucp_mem_map_params_t params = {
            .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                          UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                          UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
            .address     = (void *)pointer->base,
            .length      = pointer->size,
            .memory_type = UCS_MEMORY_TYPE_CUDA};
    ucp_ext_export_t *entry = calloc(1, sizeof(*entry));
    ucs_status_t status;

    if (entry == NULL) {
        ucs_error("no memory for a channel's key");
        return UCS_ERR_NO_MEMORY;
    }

    /* The address may have been another's, which the peer must drop first */
    if (keys->own_freed != NULL) {
        ucp_ext_exports_sweep(keys);
    }

    status = ucp_mem_map(keys->context, &params, &entry->memh);
    if (status != UCS_OK) {
        free(entry);
        return status;
    }

    status = ucp_ext_export_pack(keys, entry);
    if (status != UCS_OK) {
        ucp_ext_export_destroy(keys, entry);
        return status;
    }

    entry->region.id   = pointer->id;
    entry->region.base = pointer->base;
    entry->region.size = pointer->size;
    ucp_ext_region_seal(&entry->region);
    ucs_list_add_head(&keys->exports, &entry->link);
    *entry_p = entry;
    return UCS_OK;
}

static ucs_status_t ucp_ext_export_get(ucp_ext_keys_t *keys,
                                       const ucp_ext_pointer_t *pointer,
                                       ucp_ext_export_t **entry_p)
{
    ucp_ext_export_t *entry;

    ucs_list_for_each (entry, &keys->exports, link) {
        if (entry->region.id == pointer->id) {
            *entry_p = entry;
            return UCS_OK;
        }
    }

    return ucp_ext_export_create(keys, pointer, entry_p);
}

ucs_status_t ucp_ext_keys_export(ucp_ext_keys_t *keys, CUdeviceptr buffer,
                                 size_t length, ucp_ext_offer_t *offer)
{
    ucp_ext_export_t *entry = NULL;
    ucp_ext_pointer_t pointer;
    ucs_status_t status;

    offer->length = length;
    if (length == 0) {
        return UCS_OK;
    }

    status = ucp_ext_pointer_query(buffer, &pointer);
    if (status != UCS_OK) {
        return status;
    }

    if (!pointer.is_shareable || (pointer.context != keys->cuda)) {
        ucs_diag("a channel cannot share 0x%llx: it is not from cuMemAlloc in "
                 "the channel's context",
                 buffer);
        return UCS_ERR_UNSUPPORTED;
    }

    offer->offset = buffer - pointer.base;
    if (!ucp_ext_region_holds(pointer.size, buffer - pointer.base, length)) {
        ucs_error("%zu bytes at 0x%llx run past the end of their allocation",
                  length, buffer);
        return UCS_ERR_INVALID_ADDR;
    }

    status = ucp_ext_export_get(keys, &pointer, &entry);
    if (status == UCS_OK) {
        memcpy(&offer->region, &entry->region,
               ucp_ext_region_length(&entry->region));
    }
    return status;
}

static void ucp_ext_import_destroy(ucp_ext_import_t *import)
{
    ucs_list_del(&import->link);
    ucp_rkey_destroy(import->rkey);
    free(import);
}

/* A mapping that is dropped by mistake is only made again */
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
            ucp_ext_import_destroy(import);
        } else {
            keys->has_stale |= import->is_stale;
        }
    }
}

/* The transport checks each end of the range against the key */
static ucs_status_t ucp_ext_import_map(ucp_ext_import_t *import,
                                       const ucp_ext_region_t *region)
{
    void *first, *last;
    ucs_status_t status;

    status = ucp_rkey_ptr(import->rkey, region->base, &first);
    if (status == UCS_OK) {
        status = ucp_rkey_ptr(import->rkey, region->base + region->size - 1,
                              &last);
    }
    if (status != UCS_OK) {
        ucs_diag("no transport of the endpoint maps the peer's GPU memory: %s",
                 ucs_status_string(status));
        return UCS_ERR_UNREACHABLE;
    }

    import->id   = region->id;
    import->base = (CUdeviceptr)first;
    import->size = region->size;
    return UCS_OK;
}

static ucs_status_t ucp_ext_import_create(ucp_ext_keys_t *keys,
                                          const ucp_ext_region_t *shared,
                                          ucp_ext_import_t **import_p)
{
    ucp_ext_import_t *import;
    ucp_ext_region_t region;
    ucs_status_t status;
    const char *flaw;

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

    status = ucp_ep_rkey_unpack(keys->ep, region.key, &import->rkey);
    if (status != UCS_OK) {
        free(import);
        return status;
    }

    ucs_list_add_head(&keys->imports, &import->link);
    status = ucp_ext_import_map(import, &region);
    if (status != UCS_OK) {
        ucp_ext_import_destroy(import);
        return status;
    }

    import->refs = 1;
    *import_p    = import;
    return UCS_OK;
}

ucs_status_t ucp_ext_keys_import(ucp_ext_keys_t *keys,
                                 const ucp_ext_region_t *shared,
                                 ucp_ext_import_t **import_p)
{
    ucp_ext_import_t *import;

    ucs_list_for_each (import, &keys->imports, link) {
        if (import->id == shared->id) {
            ++import->refs;
            *import_p = import;
            return UCS_OK;
        }
    }

    return ucp_ext_import_create(keys, shared, import_p);
}

void ucp_ext_keys_sweep(ucp_ext_keys_t *keys)
{
    const uint64_t now = ucx_cuda_now();

    if (now >= keys->next_sweep) {
        keys->next_sweep = now + UCP_EXT_SWEEP_PERIOD;
        ucp_ext_exports_sweep(keys);
    }
    ucp_ext_imports_sweep(keys);
}

void ucp_ext_keys_cleanup(ucp_ext_keys_t *keys)
{
    ucp_ext_import_t *import, *next_import;
    ucp_ext_export_t *entry, *next_entry;

    ucs_list_for_each_safe (import, next_import, &keys->imports, link) {
        ucp_ext_import_destroy(import);
    }
    ucs_list_for_each_safe (entry, next_entry, &keys->exports, link) {
        ucp_ext_export_destroy(keys, entry);
    }
}
