/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_STRIDES_H_
#define UCP_EXT_LIST_STRIDES_H_

/* Where the elements of a strided array lie */

#include "strides_kernel.h"

#include <ucp_ext/ucp_ext_list.h>

typedef enum {
    UCP_EXT_LIST_CONTIGUOUS, /* In C order */
    UCP_EXT_LIST_PERMUTED,   /* Contiguous in another order of the dimensions */
    UCP_EXT_LIST_SCATTERED,  /* With gaps, or reversed */
    UCP_EXT_LIST_BROADCAST   /* Its elements may share memory */
} ucp_ext_list_order_t;

typedef struct {
    ucp_ext_list_order_t order;
    uint64_t start; /* The lowest address */
    uint64_t end;
} ucp_ext_list_span_t;

/* Returns NULL, or what is wrong with the array's shape or strides */
const char *ucp_ext_list_strides_measure(const ucp_ext_list_array_t *array,
                                         ucp_ext_list_span_t *span);

/* Whether two arrays of one length keep each byte at the same offset */
int ucp_ext_list_strides_are_equal(const ucp_ext_list_array_t *first,
                                   const ucp_ext_list_array_t *second);

/* Describes a copy of the measured array's bytes from `offset` on. That and
 * `packed` must be multiples of the longest word, and so must the length unless
 * it reaches the end. */
void ucp_ext_list_strides_describe(const ucp_ext_list_array_t *array,
                                   uint64_t offset, uint64_t length,
                                   uint64_t packed, int is_unpack,
                                   ucp_ext_list_strided_t *copy);

/* Makes the copy in host memory */
void ucp_ext_list_strides_copy(const ucp_ext_list_strided_t *copy);

#endif
