/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The input is a manifest. A sound one is then compared with a receive. */

#include "fuzz.h"

#include <ucp_ext/list/format.h>
#include <ucp_ext/list/manifest.h>

#define NUM_ARRAYS 2

ucp_ext_ucx_t ucp_ext_own_ucx;

static int format_is_sound(const char *table, uint64_t size, uint64_t offset)
{
    uint32_t head[2];
    uint64_t end;

    if (((offset & 7) != 0) ||
        !fuzz_range_contains(0, size, offset, sizeof(head))) {
        return 0;
    }

    memcpy(head, table + offset, sizeof(head));
    end = offset + sizeof(head) + (UINT64_C(8) * head[0]) + head[1];
    return (end <= size) && ((head[1] == 0) || (table[end - 1] == '\0'));
}

static int is_sound(const char *body, size_t size)
{
    const ucp_ext_list_manifest_t *manifest = (const void *)body;
    unsigned __int128 end;
    uint64_t table, length;

    if (size < sizeof(*manifest)) {
        return 0;
    }

    table = sizeof(*manifest) + (UINT64_C(24) * manifest->count);
    end   = fuzz_range_end(table, manifest->formats_size);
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
            !format_is_sound(body + table, manifest->formats_size,
                             entry->format)) {
            return 0;
        }
    }
    return end <= size;
}

static void check_fit(const ucp_ext_list_message_t *message)
{
    static const int64_t shape[]                         = {2, 3};
    static const ucp_ext_list_array_t arrays[NUM_ARRAYS] = {
            {.ndim = 2, .shape = shape, .dtype = "int8"}};
    const ucp_ext_list_manifest_t *manifest = ucp_ext_list_manifest_of(message);
    ucp_ext_list_request_t *request         = calloc(
                    1, sizeof(*request) + (NUM_ARRAYS * sizeof(*request->arrays)));
    char text[UCP_EXT_LIST_TEXT_SIZE] = "";

    FUZZ_REQUIRE(request != NULL);
    request->count   = NUM_ARRAYS;
    request->formats = calloc(1, ucp_ext_list_formats_room(arrays, NUM_ARRAYS));
    request->arrays[0] = (ucp_ext_list_item_t){
            .size = 6, .overlapped = UCP_EXT_LIST_NO_ARRAY};
    request->arrays[1] = (ucp_ext_list_item_t){
            .address = 1, .size = 2, .overlapped = 0};
    ucp_ext_list_formats_pack(request, arrays);

    if (ucp_ext_list_manifest_fits(message, request, text)) {
        const ucp_ext_list_entry_t *entries = manifest->entries;

        FUZZ_REQUIRE((manifest->count == NUM_ARRAYS) &&
                     (entries[0].size == 6) && (entries[1].size == 2) &&
                     (entries[1].address == entries[0].address + 1));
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
        check_fit(message);
    }

    free(message);
    return 0;
}
