/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_PINNED_H_
#define UCT_CUDA_RC_PINNED_H_

/* Pools of pinned host memory in one context. Freeing pinned memory would wait
 * for the GPU, so streams reuse it. */

#include <common/cuda_call.h>
#include <ucs/datastruct/list.h>

#include <pthread.h>

/* A stream's completion counter, in which the GPU stores how many operations
 * have completed */
typedef struct {
    _Atomic uint32_t *host;  /* Progress reads this without a driver call */
    CUdeviceptr device;      /* The same word, for the GPU */
    CUdeviceptr blocks_done; /* The copy kernel's scratch word, on the GPU */
    ucs_list_link_t link;    /* In the pool's free_counters */
} uct_cuda_rc_comp_counter_t;

#define UCT_CUDA_RC_STAGING_SIZE (1u << 20)

/* Pinned memory for a stream's detours */
typedef struct {
    void *host;
    ucs_list_link_t link; /* In the pool's free_stagings */
} uct_cuda_rc_staging_t;

typedef struct {
    pthread_mutex_t lock; /* Guards the three lists */
    ucs_list_link_t counter_pages;
    ucs_list_link_t free_counters;
    ucs_list_link_t free_stagings;
} uct_cuda_rc_pinned_t;

void uct_cuda_rc_pinned_init(uct_cuda_rc_pinned_t *pinned);

/* With `has_context` the context must be current; without, it is destroyed */
void uct_cuda_rc_pinned_cleanup(uct_cuda_rc_pinned_t *pinned, int has_context);

/* Adds free counters. The context must be current, and the pool locked or not
 * yet shared. */
ucs_status_t uct_cuda_rc_counter_page_add(uct_cuda_rc_pinned_t *pinned);

/* The context must be current. The counter and blocks_done are not cleared. */
ucs_status_t
uct_cuda_rc_comp_counter_get(uct_cuda_rc_pinned_t *pinned,
                             uct_cuda_rc_comp_counter_t **comp_counter_p);

void uct_cuda_rc_comp_counter_put(uct_cuda_rc_pinned_t *pinned,
                                  uct_cuda_rc_comp_counter_t *comp_counter);

/* The context must be current */
ucs_status_t uct_cuda_rc_staging_get(uct_cuda_rc_pinned_t *pinned,
                                     uct_cuda_rc_staging_t **staging_p);

void uct_cuda_rc_staging_put(uct_cuda_rc_pinned_t *pinned,
                             uct_cuda_rc_staging_t *staging);

#endif
