/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "match.h"
#include "format.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    uint32_t index;
} ucp_ext_list_named_t;

static __attribute__((format(printf, 2, 3))) ucs_status_t
ucp_ext_list_mismatch(char text[UCP_EXT_LIST_TEXT_SIZE], const char *format,
                      ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(text, UCP_EXT_LIST_TEXT_SIZE, format, args);
    va_end(args);
    return UCS_ERR_INVALID_PARAM;
}

static int ucp_ext_list_compare_names(const void *first, const void *second)
{
    const ucp_ext_list_named_t *a = first, *b = second;
    const int order = strcmp(a->name, b->name);

    return (order != 0) ? order : (a->index > b->index) - (a->index < b->index);
}

/* Both lists are sorted by name */
static ucs_status_t ucp_ext_list_match_sorted(const ucp_ext_list_named_t *sent,
                                              uint32_t num_sent,
                                              const ucp_ext_list_named_t *own,
                                              ucp_ext_list_request_t *request,
                                              char text[UCP_EXT_LIST_TEXT_SIZE])
{
    for (uint32_t i = 0; (i < num_sent) || (i < request->count); ++i) {
        const int order = ((i == num_sent) || (i == request->count)) ?
                                  (i == num_sent) - (i == request->count) :
                                  strcmp(sent[i].name, own[i].name);

        if (order != 0) {
            return ucp_ext_list_mismatch(
                    text, "array %.*s is in the %s, and not in the %s",
                    UCP_EXT_LIST_LABEL_SIZE, ((order < 0) ? sent : own)[i].name,
                    (order < 0) ? "send" : "receive",
                    (order < 0) ? "receive" : "send");
        }
        request->arrays[own[i].index].source = sent[i].index;
    }
    return UCS_OK;
}

static ucs_status_t
ucp_ext_list_match_names(const ucp_ext_list_manifest_t *manifest,
                         ucp_ext_list_request_t *request,
                         char text[UCP_EXT_LIST_TEXT_SIZE])
{
    const char *names          = ucp_ext_list_manifest_names(manifest);
    ucp_ext_list_named_t *sent = malloc(
            ((size_t)manifest->count + request->count + 1) * sizeof(*sent));
    ucp_ext_list_named_t *own;
    ucs_status_t status;

    if (sent == NULL) {
        ucp_ext_list_mismatch(text, "the receiver is out of host memory");
        return UCS_ERR_NO_MEMORY;
    }

    own = sent + manifest->count;
    for (uint32_t i = 0; i < manifest->count; ++i) {
        sent[i] = (ucp_ext_list_named_t){names + manifest->entries[i].name, i};
    }
    for (uint32_t i = 0; i < request->count; ++i) {
        own[i] = (ucp_ext_list_named_t){
                request->names + request->arrays[i].name, i};
    }

    qsort(sent, manifest->count, sizeof(*sent), ucp_ext_list_compare_names);
    qsort(own, request->count, sizeof(*own), ucp_ext_list_compare_names);
    status = ucp_ext_list_match_sorted(sent, manifest->count, own, request,
                                       text);
    free(sent);
    return status;
}

/* A list without names meets the other's arrays in their order */
static int ucp_ext_list_names_differ(const ucp_ext_list_manifest_t *manifest,
                                     const ucp_ext_list_request_t *request)
{
    return ((manifest->names_size > 1) || (manifest->count == 0)) &&
           ((request->names_size > 1) || (request->count == 0)) &&
           ((manifest->names_size != request->names_size) ||
            (memcmp(ucp_ext_list_manifest_names(manifest), request->names,
                    request->names_size) != 0));
}

static ucs_status_t
ucp_ext_list_match_array(const ucp_ext_list_manifest_t *manifest,
                         ucp_ext_list_item_t *array,
                         char text[UCP_EXT_LIST_TEXT_SIZE])
{
    const ucp_ext_list_array_t sent = ucp_ext_list_manifest_array(
            manifest, array->source);
    const ucp_ext_list_array_t own = ucp_ext_list_format_of(array);
    char label[UCP_EXT_LIST_LABEL_SIZE], difference[UCP_EXT_LIST_TEXT_SIZE];

    if (!ucp_ext_list_formats_match(&sent, &own, difference)) {
        return ucp_ext_list_mismatch(text, "array %s %s",
                                     ucp_ext_list_array_label(array, label),
                                     difference);
    }

    array->is_like_source = ucp_ext_list_is_dense(array) &&
                            ucp_ext_list_strides_are_equal(&sent, &own);
    return UCS_OK;
}

/* If the sent arrays overlap alike, each byte gets one value */
static ucs_status_t
ucp_ext_list_match_overlap(const ucp_ext_list_manifest_t *manifest,
                           const ucp_ext_list_item_t *array,
                           char text[UCP_EXT_LIST_TEXT_SIZE])
{
    const ucp_ext_list_item_t *other =
            &array->request->arrays[array->overlapped];
    char labels[2][UCP_EXT_LIST_LABEL_SIZE];

    if (array->is_like_source && other->is_like_source &&
        (manifest->entries[array->source].address -
                 manifest->entries[other->source].address ==
         array->address - other->address)) {
        return UCS_OK;
    }

    return ucp_ext_list_mismatch(
            text,
            "arrays %s and %s overlap in the receive, and not so in the send",
            ucp_ext_list_array_label(other, labels[0]),
            ucp_ext_list_array_label(array, labels[1]));
}

ucs_status_t ucp_ext_list_match(const ucp_ext_list_manifest_t *manifest,
                                ucp_ext_list_request_t *request,
                                char text[UCP_EXT_LIST_TEXT_SIZE])
{
    ucs_status_t status = UCS_OK;

    if (ucp_ext_list_names_differ(manifest, request)) {
        status = ucp_ext_list_match_names(manifest, request, text);
    } else if (manifest->count != request->count) {
        status = ucp_ext_list_mismatch(
                text, "the send has %u arrays, and the receive has %u",
                manifest->count, request->count);
    }

    for (uint32_t i = 0; (i < request->count) && (status == UCS_OK); ++i) {
        status = ucp_ext_list_match_array(manifest, &request->arrays[i], text);
    }
    for (uint32_t i = 0; (i < request->count) && (status == UCS_OK); ++i) {
        if (request->arrays[i].overlapped != UCP_EXT_LIST_NO_ARRAY) {
            status = ucp_ext_list_match_overlap(manifest, &request->arrays[i],
                                                text);
        }
    }
    return status;
}
