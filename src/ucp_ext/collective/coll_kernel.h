/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What the collectives' kernel and the host agree on */

#ifndef UCP_EXT_COLL_KERNEL_H_
#define UCP_EXT_COLL_KERNEL_H_

#include <common/copy_kernel.h>

#include <stdint.h>

#define UCP_EXT_COLL_KERNEL_NAME "ucp_ext_coll_run"

/* One launch takes an all_to_all of 8 ranks */
#define UCP_EXT_COLL_BATCH_TASKS    64
#define UCP_EXT_COLL_BATCH_POINTERS 256

/* A thread reduces this many elements, or words of them */
#define UCP_EXT_COLL_UNROLL    4
#define UCP_EXT_COLL_WORD_SIZE 16

/* How elements are reduced. Signed and unsigned integers alternate. */
typedef enum {
    UCP_EXT_COLL_INT8,
    UCP_EXT_COLL_UINT8,
    UCP_EXT_COLL_INT16,
    UCP_EXT_COLL_UINT16,
    UCP_EXT_COLL_INT32,
    UCP_EXT_COLL_UINT32,
    UCP_EXT_COLL_INT64,
    UCP_EXT_COLL_UINT64,
    UCP_EXT_COLL_BOOL,
    UCP_EXT_COLL_E4M3,
    UCP_EXT_COLL_E4M3_UZ,
    UCP_EXT_COLL_E5M2,
    UCP_EXT_COLL_E5M2_UZ,
    UCP_EXT_COLL_FLOAT16,
    UCP_EXT_COLL_BFLOAT16,
    UCP_EXT_COLL_FLOAT32,
    UCP_EXT_COLL_FLOAT64
} ucp_ext_coll_type_t;

/* Reduces its sources in their order, or copies its only one, to all targets */
typedef struct {
    uint64_t length;
    uint32_t first_block;
    uint32_t tile;         /* Bytes for each block */
    uint8_t first_pointer; /* The sources, and then the targets */
    uint8_t num_sources;
    uint8_t num_targets;
    uint8_t type;
    uint8_t op;
    uint8_t by_words; /* An aligned copy, or sum of 16- or 32-bit floats */
} ucp_ext_coll_task_t;

/* The kernel's parameter. Its tasks run in no order. */
typedef struct {
    uint32_t num_tasks;
    ucp_ext_coll_task_t tasks[UCP_EXT_COLL_BATCH_TASKS];
    uint64_t pointers[UCP_EXT_COLL_BATCH_POINTERS];
} ucp_ext_coll_batch_t;

#endif
