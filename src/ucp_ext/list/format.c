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

/* Two names of this size fit into a request's text */
#define UCP_EXT_LIST_NAME_SIZE 91

static void ucp_ext_list_format_init(ucp_ext_list_format_t *format,
                                     const ucp_ext_list_array_t *array)
{
    const int is_bytes = (array->dtype == NULL) || (*array->dtype == '\0') ||
                         (strcmp(array->dtype, "uint8") == 0);

    format->ndim       = (array->ndim > 1) ? array->ndim : 0;
    format->dtype_size = is_bytes ? 0 : (strlen(array->dtype) | 7) + 1;
}

static size_t ucp_ext_list_format_size(const ucp_ext_list_format_t *format)
{
    return sizeof(*format) + (format->ndim * sizeof(*format->shape)) +
           format->dtype_size;
}

static char *ucp_ext_list_format_dtype(const ucp_ext_list_format_t *format)
{
    return (char *)&format->shape[format->ndim];
}

size_t ucp_ext_list_formats_room(const ucp_ext_list_array_t *arrays,
                                 size_t count)
{
    ucp_ext_list_format_t format;
    size_t room = sizeof(format);

    for (size_t i = 0; i < count; ++i) {
        ucp_ext_list_format_init(&format, &arrays[i]);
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

        ucp_ext_list_format_init(format, &arrays[i]);
        if (format->ndim > 0) {
            memcpy(format->shape, arrays[i].shape,
                   format->ndim * sizeof(*format->shape));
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
    return (offset + ucp_ext_list_format_size(format) <= size) &&
           ((format->dtype_size == 0) ||
            (ucp_ext_list_format_dtype(format)[format->dtype_size - 1] ==
             '\0'));
}

static const char *
ucp_ext_list_format_name_shape(const ucp_ext_list_format_t *format,
                               char name[UCP_EXT_LIST_NAME_SIZE])
{
    size_t used = 0;

    for (uint32_t i = 0; (i < format->ndim) && (used < UCP_EXT_LIST_NAME_SIZE);
         ++i) {
        used += snprintf(name + used, UCP_EXT_LIST_NAME_SIZE - used,
                         "%s%" PRId64 "%s", (i == 0) ? "(" : "",
                         format->shape[i], (i + 1 < format->ndim) ? ", " : ")");
    }
    return name;
}

static int ucp_ext_list_formats_differ(uint32_t index, const char *what,
                                       const char *sent, const char *received,
                                       char text[UCP_EXT_LIST_TEXT_SIZE])
{
    snprintf(text, UCP_EXT_LIST_TEXT_SIZE,
             "array %u has the %s %.90s in the send, and %.90s in the receive",
             index, what, sent, received);
    return 0;
}

int ucp_ext_list_formats_match(const void *sent, const void *received,
                               uint32_t index,
                               char text[UCP_EXT_LIST_TEXT_SIZE])
{
    const ucp_ext_list_format_t *a = sent, *b = received;
    const char *dtypes[] = {ucp_ext_list_format_dtype(a),
                            ucp_ext_list_format_dtype(b)};
    char names[2][UCP_EXT_LIST_NAME_SIZE];

    if ((a->dtype_size > 0) && (b->dtype_size > 0) &&
        (strcmp(dtypes[0], dtypes[1]) != 0)) {
        return ucp_ext_list_formats_differ(index, "dtype", dtypes[0], dtypes[1],
                                           text);
    }

    if ((a->ndim > 0) && (b->ndim > 0) &&
        ((a->ndim != b->ndim) ||
         (memcmp(a->shape, b->shape, a->ndim * sizeof(*a->shape)) != 0))) {
        return ucp_ext_list_formats_differ(
                index, "shape", ucp_ext_list_format_name_shape(a, names[0]),
                ucp_ext_list_format_name_shape(b, names[1]), text);
    }
    return 1;
}
