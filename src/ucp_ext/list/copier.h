/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_COPIER_H_
#define UCP_EXT_LIST_COPIER_H_

/* Packs and unpacks pieces of arrays within this process. Copies that involve
 * the GPU run on one stream for each context, which must be current. */

#include "types.h"

#include <common/copy_batch.h>

/* Adjacent bytes of an array, and their place in a chunk */
typedef struct {
    ucp_ext_list_item_t *array;
    int is_strided; /* They are adjacent in C order, and not in memory */
    uint64_t offset;
    uint64_t length;
    uint64_t place;
} ucp_ext_list_piece_t;

typedef struct {
    ucp_ext_list_request_t *request; /* A send packs, and a receive unpacks */
    void *on_host; /* The chunk, or NULL if it is on the GPU */

    /* The chunk, or else room for it, which only strided GPU arrays need */
    CUdeviceptr on_gpu;

    /* The rest starts at zero */
    const struct ucp_ext_list_gpu *gpu;
    ucs_status_t status;
    ucx_cuda_copy_batch_t batch;
} ucp_ext_list_copier_t;

/* Loads the kernels if the thread has a context. That waits for the GPU, which
 * a transfer should not. */
void ucp_ext_list_copier_preload(void);

/* Does nothing after a failure */
void ucp_ext_list_copier_add(ucp_ext_list_copier_t *copier,
                             const ucp_ext_list_piece_t *piece);

/* Makes the copies an operation of the request, even after a failure */
ucs_status_t ucp_ext_list_copier_finish(ucp_ext_list_copier_t *copier);

#endif
