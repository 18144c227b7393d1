/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The input is a manifest. A sound one is then described as for a probe, and
 * compared with a receive. */

#include "fuzz.h"

#include <ucp_ext/list/format.h>
#include <ucp_ext/list/match.h>

#define NUM_ARRAYS 2

ucp_ext_ucx_t ucp_ext_own_ucx;

static int format_is_sound(const char *table, uint64_t size, uint64_t offset)
{
    struct {
        uint16_t ndim, has_strides;
        uint32_t dtype_size;
    } head;
    uint64_t end;

    if (((offset & 7) != 0) ||
        !fuzz_range_contains(0, size, offset, sizeof(head))) {
        return 0;
    }

    memcpy(&head, table + offset, sizeof(head));
    end = offset + sizeof(head) + head.dtype_size +
          ((head.has_strides ? UINT64_C(16) : UINT64_C(8)) * head.ndim);
    return (head.ndim <= 64) && (end <= size) &&
           ((head.dtype_size == 0) || (table[end - 1] == '\0'));
}

static int is_sound(const char *body, size_t size)
{
    const ucp_ext_list_manifest_t *manifest = (const void *)body;
    unsigned __int128 end;
    uint64_t table, names_end, length;

    if (size < sizeof(*manifest)) {
        return 0;
    }

    table     = sizeof(*manifest) + (UINT64_C(32) * manifest->count);
    names_end = table + manifest->formats_size + manifest->names_size;
    end       = fuzz_range_end(names_end, manifest->header_size);
    for (uint32_t i = 0; i < manifest->num_keys; ++i) {
        if (end + sizeof(length) > size) {
            return 0;
        }
        memcpy(&length, body + (size_t)end, sizeof(length));
        end += fuzz_range_end(sizeof(length), length);
    }

    for (uint32_t i = 0; (i < manifest->count) && (end <= size); ++i) {
        const ucp_ext_list_entry_t *entry = &manifest->entries[i];

        if (((entry->key >= manifest->num_keys) &&
             (entry->key != UCP_EXT_LIST_NO_KEY)) ||
            (entry->name >= manifest->names_size) ||
            !format_is_sound(body + table, manifest->formats_size,
                             entry->format)) {
            return 0;
        }
    }
    return (end <= size) && (manifest->names_size > 0) &&
           (body[names_end - 1] == '\0');
}

/* A buffer of an array's length must hold every element that its strides name
 */
static void check_description(const ucp_ext_list_manifest_t *manifest)
{
    ucp_ext_list_array_t *arrays = ucp_ext_list_manifest_describe(manifest);

    FUZZ_REQUIRE(arrays != NULL);
    for (const ucp_ext_list_array_t *array = arrays;
         array < arrays + manifest->count; ++array) {
        uint64_t item_size = array->length;
        __int128 last      = 0;

        FUZZ_REQUIRE((strlen(array->name) < manifest->names_size) &&
                     (strlen(array->dtype) < manifest->formats_size));
        for (unsigned i = 0; (i < array->ndim) && (array->strides != NULL);
             ++i) {
            FUZZ_REQUIRE((array->shape[i] == 1) ||
                         ((array->shape[i] > 1) && (array->strides[i] > 0)));
            item_size /= array->shape[i];
            last += (__int128)(array->shape[i] - 1) * array->strides[i];
        }
        FUZZ_REQUIRE(last + item_size == array->length);
    }
    free(arrays);
}

static void check_fit(const ucp_ext_list_manifest_t *manifest, int has_names)
{
    static const int64_t shape[] = {2, 3}, strides[] = {1, 2};
    static const ucp_ext_list_array_t arrays[NUM_ARRAYS] = {
            {.ndim = 2, .shape = shape, .dtype = "int8", .strides = strides}};
    ucp_ext_list_request_t *request = calloc(
            1, sizeof(*request) + (NUM_ARRAYS * sizeof(*request->arrays)));
    char text[UCP_EXT_LIST_TEXT_SIZE] = "", names[] = "\0b\0a";

    FUZZ_REQUIRE(request != NULL);
    request->count   = NUM_ARRAYS;
    request->formats = calloc(1, ucp_ext_list_formats_room(arrays, NUM_ARRAYS));
    request->names   = names;
    request->names_size = has_names ? sizeof(names) : 1;
    request->arrays[0]  = (ucp_ext_list_item_t){
             .size       = 6,
             .name       = has_names,
             .order      = UCP_EXT_LIST_PERMUTED,
             .overlapped = UCP_EXT_LIST_NO_ARRAY,
             .request    = request};
    request->arrays[1] = (ucp_ext_list_item_t){.address = 1,
                                               .size    = 2,
                                               .name    = 3 * has_names,
                                               .source  = 1,
                                               .request = request};
    ucp_ext_list_formats_pack(request, arrays);

    if (ucp_ext_list_match(manifest, request, text) == UCS_OK) {
        const uint32_t first                = request->arrays[0].source;
        const ucp_ext_list_entry_t *entries = manifest->entries;

        FUZZ_REQUIRE((manifest->count == NUM_ARRAYS) && (first < NUM_ARRAYS) &&
                     (request->arrays[1].source == !first));
        FUZZ_REQUIRE((entries[first].size == 6) &&
                     (entries[!first].size == 2) &&
                     (entries[!first].address == entries[first].address + 1));
    } else {
        FUZZ_REQUIRE(*text != '\0');
    }

    free(request->formats);
    free(request);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ucp_ext_list_message_t *message = ucp_ext_list_message_new(
            &(ucp_ext_list_header_t){0}, size);
    int is_valid;

    FUZZ_REQUIRE(message != NULL);
    memcpy(message->body, data, size);
    is_valid = ucp_ext_list_manifest_is_valid(message);
    FUZZ_REQUIRE(is_valid == is_sound(message->body, size));
    if (is_valid) {
        check_description(ucp_ext_list_manifest_of(message));
        check_fit(ucp_ext_list_manifest_of(message), 0);
        check_fit(ucp_ext_list_manifest_of(message), 1);
    }

    free(message);
    return 0;
}
