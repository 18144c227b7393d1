/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_FORMAT_H_
#define UCP_EXT_LIST_FORMAT_H_

/* The dtypes, shapes and strides of a list, as a table that a manifest can
 * carry */

#include "types.h"

/* The strides follow the shape. Then comes the dtype's name, with NULs up to a
 * multiple of 8 bytes. */
typedef struct {
    uint16_t ndim;
    uint16_t has_strides; /* Never for an array that is contiguous in C order */
    uint32_t dtype_size;
    int64_t shape[];
} ucp_ext_list_format_t;

/* The most that the table of these arrays can take */
size_t ucp_ext_list_formats_room(const ucp_ext_list_array_t *arrays,
                                 size_t count);

/* Fills the request's table, which is zeroed, and its arrays' offsets. Those
 * must have their orders. */
void ucp_ext_list_formats_pack(ucp_ext_list_request_t *request,
                               const ucp_ext_list_array_t *arrays);

/* Whether a peer's table, of this size, holds a whole format at the offset */
int ucp_ext_list_format_is_valid(const char *table, size_t size, size_t offset);

/* Returns an array that has nothing but this format and length */
ucp_ext_list_array_t ucp_ext_list_format_read(const void *format,
                                              size_t length);

/* Returns one of a request's arrays, without its name */
ucp_ext_list_array_t ucp_ext_list_format_of(const ucp_ext_list_item_t *array);

/* If they differ, `text` says how, in words that follow "array 3" */
int ucp_ext_list_formats_match(const ucp_ext_list_array_t *sent,
                               const ucp_ext_list_array_t *received,
                               char text[UCP_EXT_LIST_TEXT_SIZE]);

#endif
