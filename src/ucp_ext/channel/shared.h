/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The host memory that the two ends of a channel share. It starts as zeros.
 * The peer can write all of it at any time, so copy what is to be checked. */

#ifndef UCP_EXT_CHANNEL_SHARED_H_
#define UCP_EXT_CHANNEL_SHARED_H_

#include "channel_kernel.h"
#include "wire.h"

#include <stdatomic.h>

/* Each direction has two queues of slots: a ring for single transfers, and one
 * for persistent transfers */
#define UCP_EXT_QUEUE_SLOTS 64
#define UCP_EXT_NUM_RINGS   2
#define UCP_EXT_NUM_QUEUES  (2 * UCP_EXT_NUM_RINGS)
#define UCP_EXT_NUM_SLOTS   (UCP_EXT_NUM_QUEUES * UCP_EXT_QUEUE_SLOTS)

#define UCP_EXT_MAX_FREED 64

/* Ids of the latest keys that one end has withdrawn */
typedef struct {
    _Atomic uint64_t count;
    _Atomic uint64_t ids[UCP_EXT_MAX_FREED];
} ucp_ext_freed_t;

/* The control block: the part that the GPUs see */
typedef struct {
    ucp_ext_health_t health;
    ucp_ext_flags_t flags[UCP_EXT_NUM_SLOTS];
} ucp_ext_control_t;

typedef struct {
    union {
        ucp_ext_control_t control;
        char pinned[65536]; /* Whole pages, for any page size up to 64 KiB */
    };
    ucp_ext_freed_t freed[2];
    _Atomic uint64_t posts[UCP_EXT_NUM_SLOTS]; /* Each end adds 1 per post */
    /* A persistent transfer's value, once that end is done with the
     * descriptors */
    _Atomic uint32_t paired[UCP_EXT_NUM_SLOTS][2];
    ucp_ext_desc_t descs[UCP_EXT_NUM_SLOTS][2];
} ucp_ext_shared_t;

/* The control block's words are not _Atomic, since CUDA code declares them
 * too */
static inline uint32_t ucp_ext_flag_load(const uint32_t *flag)
{
    return __atomic_load_n(flag, __ATOMIC_SEQ_CST);
}

static inline void ucp_ext_flag_store(uint32_t *flag, uint32_t value)
{
    __atomic_store_n(flag, value, __ATOMIC_SEQ_CST);
}

#endif
