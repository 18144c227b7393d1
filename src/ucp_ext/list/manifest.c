/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "manifest.h"
#include "error.h"
#include "format.h"

#include <stdlib.h>
#include <string.h>

static size_t
ucp_ext_list_manifest_keys_offset(const ucp_ext_list_manifest_t *manifest)
{
    return sizeof(*manifest) +
           (manifest->count * sizeof(ucp_ext_list_entry_t)) +
           manifest->formats_size + manifest->names_size +
           manifest->header_size;
}

static const char *
ucp_ext_list_manifest_formats(const ucp_ext_list_manifest_t *manifest)
{
    return (const char *)&manifest->entries[manifest->count];
}

/* `room` is what the manifest's body can hold */
static ucs_status_t
ucp_ext_list_manifest_add_key(ucp_ext_list_request_t *request, size_t *room,
                              const void *key, uint64_t length)
{
    ucp_ext_list_message_t *message = request->manifest;
    const size_t end                = message->length + sizeof(length) + length;

    if (end > *room) {
        *room   = 2 * end;
        message = realloc(message, sizeof(*message) + *room);
        if (message == NULL) {
            return ucp_ext_list_no_memory();
        }
        request->manifest = message;
    }

    memcpy(message->body + message->length, &length, sizeof(length));
    memcpy(message->body + end - length, key, length);
    message->length = end;
    return UCS_OK;
}

static ucs_status_t
ucp_ext_list_manifest_add_region(ucp_ext_list_request_t *request, size_t *room,
                                 const ucp_ext_list_region_t *region)
{
    const ucp_mem_map_params_t params = {
            .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                          UCP_MEM_MAP_PARAM_FIELD_LENGTH,
            .address = (void *)region->address,
            .length  = region->size};
    ucp_mem_h *memh = &request->memhs[request->num_keys];
    ucs_status_t status;
    size_t length;
    void *key;

    status = UCP_EXT_LIST_CALL(ucp_mem_map, request->worker->context, &params,
                               memh);
    if (status != UCS_OK) {
        return status;
    }

    ++request->num_keys;
    status = UCP_EXT_LIST_CALL(ucp_rkey_pack, request->worker->context, *memh,
                               &key, &length);
    if (status == UCS_OK) {
        status = ucp_ext_list_manifest_add_key(request, room, key, length);
        ucp_ext_own_ucx.ucp_rkey_buffer_release(key);
    }
    return status;
}

ucs_status_t ucp_ext_list_manifest_pack(ucp_ext_list_request_t *request,
                                        const ucp_ext_list_layout_t *layout,
                                        const void *header, size_t header_size)
{
    const ucp_ext_list_header_t envelope = {
            .type    = UCP_EXT_LIST_MESSAGE_MANIFEST,
            .send_id = request->id,
            .tag     = request->tag};
    const ucp_ext_list_manifest_t head = {.machine  = request->worker->machine,
                                          .count    = request->count,
                                          .num_keys = layout->num_regions,
                                          .formats_size = request->formats_size,
                                          .names_size   = request->names_size,
                                          .header_size  = header_size};
    size_t room         = ucp_ext_list_manifest_keys_offset(&head);
    ucs_status_t status = UCS_OK;
    ucp_ext_list_manifest_t *manifest;

    request->manifest = ucp_ext_list_message_new(&envelope, room);
    request->memhs    = calloc(layout->num_regions + 1, sizeof(ucp_mem_h));
    if ((request->manifest == NULL) || (request->memhs == NULL)) {
        return ucp_ext_list_no_memory();
    }

    manifest  = (ucp_ext_list_manifest_t *)request->manifest->body;
    *manifest = head;
    memcpy(&manifest->entries[head.count], request->formats, head.formats_size);
    memcpy((char *)ucp_ext_list_manifest_names(manifest), request->names,
           head.names_size);
    if (header_size > 0) {
        memcpy((char *)ucp_ext_list_manifest_header(manifest), header,
               header_size);
    }
    for (uint32_t i = 0; i < request->count; ++i) {
        manifest->entries[i] = (ucp_ext_list_entry_t){
                .address   = request->arrays[i].address,
                .size      = request->arrays[i].size,
                .key       = request->arrays[i].key,
                .format    = request->arrays[i].format,
                .name      = request->arrays[i].name,
                .is_on_gpu = request->arrays[i].is_on_gpu};
    }

    for (uint32_t i = 0; (i < layout->num_regions) && (status == UCS_OK); ++i) {
        status = ucp_ext_list_manifest_add_region(request, &room,
                                                  &layout->regions[i]);
    }
    return status;
}

/* Returns the key at the offset and steps over it, or NULL past the end */
static const void *
ucp_ext_list_manifest_next_key(const ucp_ext_list_message_t *message,
                               size_t *offset)
{
    uint64_t length;

    if (message->length - *offset < sizeof(length)) {
        return NULL;
    }

    memcpy(&length, message->body + *offset, sizeof(length));
    *offset += sizeof(length);
    if (length > message->length - *offset) {
        return NULL;
    }

    *offset += length;
    return message->body + *offset - length;
}

static int ucp_ext_list_entry_is_valid(const ucp_ext_list_manifest_t *manifest,
                                       const ucp_ext_list_entry_t *entry)
{
    return ((entry->key == UCP_EXT_LIST_NO_KEY) ||
            (entry->key < manifest->num_keys)) &&
           (entry->name < manifest->names_size) &&
           ucp_ext_list_format_is_valid(ucp_ext_list_manifest_formats(manifest),
                                        manifest->formats_size, entry->format);
}

int ucp_ext_list_manifest_is_valid(const ucp_ext_list_message_t *message)
{
    const ucp_ext_list_manifest_t *manifest = ucp_ext_list_manifest_of(message);
    size_t offset;

    if (message->length < sizeof(*manifest)) {
        return 0;
    }

    offset = ucp_ext_list_manifest_keys_offset(manifest);
    if ((offset > message->length) || (manifest->names_size == 0) ||
        (ucp_ext_list_manifest_names(manifest)[manifest->names_size - 1] !=
         '\0')) {
        return 0;
    }

    for (uint32_t i = 0; i < manifest->count; ++i) {
        if (!ucp_ext_list_entry_is_valid(manifest, &manifest->entries[i])) {
            return 0;
        }
    }

    for (uint32_t i = 0; i < manifest->num_keys; ++i) {
        if (ucp_ext_list_manifest_next_key(message, &offset) == NULL) {
            return 0;
        }
    }
    return 1;
}

ucp_ext_list_array_t
ucp_ext_list_manifest_array(const ucp_ext_list_manifest_t *manifest,
                            uint32_t index)
{
    const ucp_ext_list_entry_t *entry = &manifest->entries[index];

    return ucp_ext_list_format_read(ucp_ext_list_manifest_formats(manifest) +
                                            entry->format,
                                    entry->size);
}

ucp_ext_list_array_t *
ucp_ext_list_manifest_describe(const ucp_ext_list_manifest_t *manifest)
{
    ucp_ext_list_array_t *arrays = malloc(((size_t)manifest->count + 1) *
                                          sizeof(*arrays));
    ucp_ext_list_span_t span;

    for (uint32_t i = 0; (i < manifest->count) && (arrays != NULL); ++i) {
        const ucp_ext_list_entry_t *entry = &manifest->entries[i];

        arrays[i]        = ucp_ext_list_manifest_array(manifest, i);
        arrays[i].name   = ucp_ext_list_manifest_names(manifest) + entry->name;
        arrays[i].memory = entry->is_on_gpu ? UCP_EXT_LIST_MEMORY_CUDA :
                                              UCP_EXT_LIST_MEMORY_HOST;

        /* Other strides would reach past a buffer of the array's length */
        if ((ucp_ext_list_strides_measure(&arrays[i], &span) != NULL) ||
            (span.order != UCP_EXT_LIST_PERMUTED)) {
            arrays[i].strides = NULL;
        }
    }
    return arrays;
}

ucs_status_t ucp_ext_list_manifest_unpack(const ucp_ext_list_message_t *message,
                                          ucp_ext_list_request_t *request)
{
    const ucp_ext_list_manifest_t *manifest = ucp_ext_list_manifest_of(message);
    size_t offset       = ucp_ext_list_manifest_keys_offset(manifest);
    ucs_status_t status = UCS_OK;
    ucp_rkey_h rkey;

    request->rkeys = calloc(manifest->num_keys + 1, sizeof(ucp_rkey_h));
    if (request->rkeys == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    while ((request->num_keys < manifest->num_keys) && (status == UCS_OK)) {
        status = ucp_ext_own_ucx.ucp_ep_rkey_unpack(
                request->peer->data_ep,
                ucp_ext_list_manifest_next_key(message, &offset), &rkey);
        if (status == UCS_OK) {
            request->rkeys[request->num_keys++] = rkey;
        }
    }
    return status;
}

void ucp_ext_list_manifest_unmap(ucp_ext_list_request_t *request)
{
    while (request->is_send && (request->num_keys > 0)) {
        /* UCP logs its own failure, and the request's result stands */
        (void)ucp_ext_own_ucx.ucp_mem_unmap(
                request->worker->context, request->memhs[--request->num_keys]);
    }
}

void ucp_ext_list_manifest_release(ucp_ext_list_request_t *request)
{
    ucp_ext_list_manifest_unmap(request);
    for (uint32_t i = 0; i < request->num_keys; ++i) {
        ucp_ext_own_ucx.ucp_rkey_destroy(request->rkeys[i]);
    }

    free(request->memhs);
    free(request->rkeys);
}
