/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_COUNTERS_H_
#define UCT_CUDA_RC_COUNTERS_H_

#include <stdatomic.h>
#include <stdint.h>

typedef enum {
    UCT_CUDA_RC_COPIES,
    UCT_CUDA_RC_BYTES,
    UCT_CUDA_RC_KERNEL_LAUNCHES,
    UCT_CUDA_RC_GRAPH_LAUNCHES,
    UCT_CUDA_RC_MEMCPY_LAUNCHES,
    UCT_CUDA_RC_DETOURS,
    UCT_CUDA_RC_CALLBACKS_ARMED,
    UCT_CUDA_RC_WAKEUPS,
    UCT_CUDA_RC_MAPPINGS_OPEN,
    UCT_CUDA_RC_MAPPINGS_CREATED,
    UCT_CUDA_RC_KEYS_UNREACHABLE,
    UCT_CUDA_RC_STREAMS_OPEN,
    UCT_CUDA_RC_ERRORS,
    UCT_CUDA_RC_DRIVER_CALLS,
    UCT_CUDA_RC_STAGING_COPIES,
    UCT_CUDA_RC_IFACES_OPENED,
    UCT_CUDA_RC_EPS_CREATED,
    UCT_CUDA_RC_KEYS_PACKED,
    UCT_CUDA_RC_ACTIVE_MESSAGES,
    UCT_CUDA_RC_NUM_COUNTERS
} uct_cuda_rc_counter_t;

/* A pointer, so that report.c can move the counters into a file at load time */
extern atomic_uint_fast64_t *uct_cuda_rc_counters;

/* All threads share the counters, so count once per batch, not per copy */
static inline void uct_cuda_rc_count(uct_cuda_rc_counter_t counter,
                                     int64_t delta)
{
    atomic_fetch_add_explicit(&uct_cuda_rc_counters[counter], delta,
                              memory_order_relaxed);
}

static inline void uct_cuda_rc_count_mapping(int is_created)
{
    uct_cuda_rc_count(UCT_CUDA_RC_MAPPINGS_OPEN, is_created);
    uct_cuda_rc_count(UCT_CUDA_RC_MAPPINGS_CREATED, is_created);
}

/* Prints all counters as one line on stderr */
void uct_cuda_rc_counters_print(void);

#endif
