/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_PINNED_H_
#define UCT_CUDA_RC_PINNED_H_

/* Pools of pinned memory in one context. Freeing it would wait for the GPU, so
 * streams hand it on. */

#include <common/copy_kernel.h>
#include <common/cuda_call.h>
#include <ucs/datastruct/list.h>

#include <pthread.h>

#define UCT_CUDA_RC_NUM_TABLES 4

typedef ucx_cuda_copy_row_t uct_cuda_rc_table_t[UCX_CUDA_COPY_TABLE_ROWS];

/* The two words by which a stream tells the host how far it has come, and
 * the tables by which the host gives it work */
typedef struct {
    _Atomic uint32_t *host;  /* Progress reads this without a driver call */
    CUdeviceptr device;      /* The same word, for the GPU */
    CUdeviceptr blocks_done; /* The copy kernel's scratch word */
    uct_cuda_rc_table_t *tables;
    CUdeviceptr device_tables;
    ucs_list_link_t link; /* In the pool's free_marks */
} uct_cuda_rc_comp_counter_t;

#define UCT_CUDA_RC_STAGING_SIZE (1u << 20)

/* Pinned memory for a stream's detours */
typedef struct {
    void *host;
    ucs_list_link_t link; /* In the pool's free_stagings */
} uct_cuda_rc_staging_t;

typedef struct {
    pthread_mutex_t lock;
    ucs_list_link_t counter_pages;
    ucs_list_link_t free_counters;
    ucs_list_link_t free_stagings;
} uct_cuda_rc_pinned_t;

void uct_cuda_rc_pinned_init(uct_cuda_rc_pinned_t *pinned);

/* The context must be current, or else gone */
void uct_cuda_rc_pinned_cleanup(uct_cuda_rc_pinned_t *pinned, int has_context);

/* Ahead of the first need. The context must be current. */
ucs_status_t uct_cuda_rc_counter_page_add(uct_cuda_rc_pinned_t *pinned);

/* The context must be current. The mark's words hold any value. */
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
