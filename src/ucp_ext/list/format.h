/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_FORMAT_H_
#define UCP_EXT_LIST_FORMAT_H_

/* The dtypes and shapes of a list, as a table that a manifest can carry */

#include "types.h"

/* The dtype's name follows the shape, with NULs up to a multiple of 8 bytes */
typedef struct {
    uint32_t ndim;       /* Zero matches any shape */
    uint32_t dtype_size; /* Zero matches any dtype */
    int64_t shape[];
} ucp_ext_list_format_t;

/* The most that the table of these arrays can take */
size_t ucp_ext_list_formats_room(const ucp_ext_list_array_t *arrays,
                                 size_t count);

/* Fills the request's table, which is zeroed, and its arrays' offsets */
void ucp_ext_list_formats_pack(ucp_ext_list_request_t *request,
                               const ucp_ext_list_array_t *arrays);

/* Whether a peer's table, of this size, holds a whole format at the offset */
int ucp_ext_list_format_is_valid(const char *table, size_t size, size_t offset);

/* If they differ, `text` says how the array of this index does */
int ucp_ext_list_formats_match(const void *sent, const void *received,
                               uint32_t index,
                               char text[UCP_EXT_LIST_TEXT_SIZE]);

#endif
