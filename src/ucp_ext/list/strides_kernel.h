/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_STRIDES_KERNEL_H_
#define UCP_EXT_LIST_STRIDES_KERNEL_H_

#include <stdint.h>

#define UCP_EXT_LIST_KERNEL_NAME    "ucp_ext_list_copy_strided"
#define UCP_EXT_LIST_KERNEL_THREADS 256

/* Each dimension has two words or more, so no array needs more than these */
#define UCP_EXT_LIST_KERNEL_DIMS 64

/* The longest word that a copy moves */
#define UCP_EXT_LIST_MAX_WORD 16

/* A copy between a part of a strided array, in C order, and adjacent words */
typedef struct {
    uint64_t array; /* The address of the array's first word */
    uint64_t packed;
    uint64_t first; /* Counts words, as do the members below */
    uint64_t count;
    uint32_t word_size; /* A power of two */
    uint16_t is_unpack;
    uint16_t ndim;
    struct {
        uint64_t extent;
        int64_t stride;
    } dims[UCP_EXT_LIST_KERNEL_DIMS]; /* The innermost first */
} ucp_ext_list_strided_t;

/* How many words lie between the array's first word and this one */
#ifdef __CUDACC__
__device__
#endif
        static inline int64_t
        ucp_ext_list_strided_offset(const ucp_ext_list_strided_t *copy,
                                    uint64_t index)
{
    int64_t offset = 0;

    for (unsigned i = 0; i < copy->ndim; ++i) {
        offset += (int64_t)(index % copy->dims[i].extent) *
                  copy->dims[i].stride;
        index /= copy->dims[i].extent;
    }
    return offset;
}

#endif
