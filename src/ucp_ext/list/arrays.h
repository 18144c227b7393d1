/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_ARRAYS_H_
#define UCP_EXT_LIST_ARRAYS_H_

/* Checks a request's arrays against what the driver knows of them */

#include "types.h"

/* GPU memory that one key covers */
typedef struct {
    uint64_t address;
    uint64_t size;
} ucp_ext_list_region_t;

typedef struct {
    uint32_t num_regions;
    ucp_ext_list_region_t *regions;
} ucp_ext_list_layout_t;

#define UCP_EXT_LIST_LABEL_SIZE 200

/* What an error calls the array: its name, or else its index */
const char *ucp_ext_list_array_label(const ucp_ext_list_item_t *array,
                                     char label[UCP_EXT_LIST_LABEL_SIZE]);

/* The size of the table of these arrays' names */
size_t ucp_ext_list_names_room(const ucp_ext_list_array_t *arrays,
                               size_t count);

/* Fills in the request's arrays, formats, names and CUDA context. A send's
 * layout has one region per shareable allocation, from the first array in it to
 * the last. It needs a clean-up after a failure too. */
ucs_status_t ucp_ext_list_arrays_init(ucp_ext_list_request_t *request,
                                      const ucp_ext_list_array_t *arrays,
                                      ucp_ext_list_layout_t *layout);

void ucp_ext_list_layout_cleanup(ucp_ext_list_layout_t *layout);

#endif
