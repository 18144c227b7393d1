/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "format.h"

#include <ucs/sys/math.h>

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Equal formats are stored once, if a cache by the array's length finds them */
#define UCP_EXT_LIST_FORMAT_CACHE_SIZE 61

/* Two shapes of this size fit into a request's text */
#define UCP_EXT_LIST_SHAPE_SIZE 91

static void ucp_ext_list_format_init(ucp_ext_list_format_t *format,
                                     const ucp_ext_list_array_t *array,
                                     int has_strides)
{
    format->ndim        = (array->shape != NULL) ? array->ndim : 0;
    format->has_strides = has_strides;
    format->dtype_size  = (array->dtype != NULL) ?
                                  (strlen(array->dtype) | 7) + 1 :
                                  0;
}

static char *ucp_ext_list_format_dtype(const ucp_ext_list_format_t *format)
{
    return (char *)&format->shape[format->ndim << !!format->has_strides];
}

static size_t ucp_ext_list_format_size(const ucp_ext_list_format_t *format)
{
    return sizeof(*format) + format->dtype_size +
           (sizeof(*format->shape) * (format->ndim << !!format->has_strides));
}

size_t ucp_ext_list_formats_room(const ucp_ext_list_array_t *arrays,
                                 size_t count)
{
    ucp_ext_list_format_t format;
    size_t room = sizeof(format);

    for (size_t i = 0; i < count; ++i) {
        ucp_ext_list_format_init(&format, &arrays[i],
                                 arrays[i].strides != NULL);
        room += ucp_ext_list_format_size(&format);
    }
    return room;
}

void ucp_ext_list_formats_pack(ucp_ext_list_request_t *request,
                               const ucp_ext_list_array_t *arrays)
{
    uint32_t cache[UCP_EXT_LIST_FORMAT_CACHE_SIZE] = {0};

    /* The table begins with the format that matches any */
    request->formats_size = sizeof(ucp_ext_list_format_t);
    for (uint32_t i = 0; i < request->count; ++i) {
        ucp_ext_list_format_t *format = (void *)(request->formats +
                                                 request->formats_size);
        uint32_t *offset =
                &cache[arrays[i].length % ucs_static_array_size(cache)];
        size_t size;

        ucp_ext_list_format_init(format, &arrays[i],
                                 request->arrays[i].order !=
                                         UCP_EXT_LIST_CONTIGUOUS);
        for (unsigned dim = 0; dim < format->ndim; ++dim) {
            format->shape[dim] = arrays[i].shape[dim];
            if (format->has_strides) {
                format->shape[format->ndim + dim] = arrays[i].strides[dim];
            }
        }
        if (format->dtype_size > 0) {
            strncpy(ucp_ext_list_format_dtype(format), arrays[i].dtype,
                    format->dtype_size);
        }

        size = ucp_ext_list_format_size(format);
        if (memcmp(format, request->formats + *offset, size) != 0) {
            *offset = request->formats_size;
            request->formats_size += size;
        }
        request->arrays[i].format = *offset;
    }
}

int ucp_ext_list_format_is_valid(const char *table, size_t size, size_t offset)
{
    const ucp_ext_list_format_t *format;

    if ((offset % sizeof(int64_t) != 0) || (offset + sizeof(*format) > size)) {
        return 0;
    }

    format = (const ucp_ext_list_format_t *)(table + offset);
    return (format->ndim <= UCP_EXT_LIST_MAX_DIMS) &&
           (offset + ucp_ext_list_format_size(format) <= size) &&
           ((format->dtype_size == 0) ||
            (ucp_ext_list_format_dtype(format)[format->dtype_size - 1] ==
             '\0'));
}

ucp_ext_list_array_t ucp_ext_list_format_read(const void *bytes, size_t length)
{
    const ucp_ext_list_format_t *format = bytes;

    return (ucp_ext_list_array_t){
            .length  = length,
            .ndim    = format->ndim,
            .shape   = format->shape,
            .strides = format->has_strides ? &format->shape[format->ndim] :
                                             NULL,
            .dtype   = (format->dtype_size > 0) ?
                               ucp_ext_list_format_dtype(format) :
                               ""};
}

ucp_ext_list_array_t ucp_ext_list_format_of(const ucp_ext_list_item_t *item)
{
    ucp_ext_list_array_t array = ucp_ext_list_format_read(
            item->request->formats + item->format, item->size);

    array.buffer = (void *)item->address;
    return array;
}

static const char *ucp_ext_list_shape_text(const ucp_ext_list_array_t *array,
                                           char text[UCP_EXT_LIST_SHAPE_SIZE])
{
    size_t used = 0;

    for (unsigned i = 0; (i < array->ndim) && (used < UCP_EXT_LIST_SHAPE_SIZE);
         ++i) {
        used += snprintf(text + used, UCP_EXT_LIST_SHAPE_SIZE - used,
                         "%s%" PRId64 "%s", (i == 0) ? "(" : "",
                         array->shape[i], (i + 1 < array->ndim) ? ", " : ")");
    }
    return text;
}

static int ucp_ext_list_formats_differ(const char *what, const char *sent,
                                       const char *received,
                                       char text[UCP_EXT_LIST_TEXT_SIZE])
{
    snprintf(text, UCP_EXT_LIST_TEXT_SIZE,
             "has the %s %.90s in the send, and %.90s in the receive", what,
             sent, received);
    return 0;
}

static int ucp_ext_list_dtype_is_bytes(const char *dtype)
{
    return (*dtype == '\0') || (strcmp(dtype, "uint8") == 0);
}

int ucp_ext_list_formats_match(const ucp_ext_list_array_t *sent,
                               const ucp_ext_list_array_t *received,
                               char text[UCP_EXT_LIST_TEXT_SIZE])
{
    char shapes[2][UCP_EXT_LIST_SHAPE_SIZE];

    if ((strcmp(sent->dtype, received->dtype) != 0) &&
        !ucp_ext_list_dtype_is_bytes(sent->dtype) &&
        !ucp_ext_list_dtype_is_bytes(received->dtype)) {
        return ucp_ext_list_formats_differ("dtype", sent->dtype,
                                           received->dtype, text);
    }

    if ((sent->ndim > 1) && (received->ndim > 1) &&
        ((sent->ndim != received->ndim) ||
         (memcmp(sent->shape, received->shape,
                 sent->ndim * sizeof(*sent->shape)) != 0))) {
        return ucp_ext_list_formats_differ(
                "shape", ucp_ext_list_shape_text(sent, shapes[0]),
                ucp_ext_list_shape_text(received, shapes[1]), text);
    }

    if (sent->length != received->length) {
        snprintf(text, UCP_EXT_LIST_TEXT_SIZE,
                 "has %zu bytes in the send, and %zu in the receive",
                 sent->length, received->length);
        return 0;
    }
    return 1;
}
