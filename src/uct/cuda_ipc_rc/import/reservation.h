/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_RESERVATION_H_
#define UCT_CUDA_RC_RESERVATION_H_

/* A reservation of ours in which the chunks of one of a peer's reservations are
 * mapped at the same offsets, as they come into use. So a transfer can cross
 * any seam, and a chunk is mapped once however many keys touch it. The peer
 * must be locked for every call. */

#include "import.h"

typedef struct uct_cuda_rc_reservation uct_cuda_rc_reservation_t;

typedef struct {
    uct_cuda_rc_watch_t watch;
    uct_cuda_rc_reservation_t *reservation;
    CUdeviceptr base; /* In this process */
    uint64_t devices; /* Those that have access */
    int is_cached;    /* It stays mapped without a use */
    ucs_list_link_t uses;
    uct_cuda_rc_node_t node; /* These two are in the mirror's chunks */
    ucs_list_link_t link;
} uct_cuda_rc_chunk_t;

/* Keeps a chunk mapped. The import is revoked when that is freed. */
typedef struct {
    uct_cuda_rc_chunk_t *chunk;
    uct_cuda_rc_import_t *import;
    ucs_list_link_t link;
} uct_cuda_rc_chunk_use_t;

/* Maps what is missing of the import's chunks, and gives a use of each, in
 * their order. Statuses are as those of UCT_CUDA_RC_MAP_CALL. */
ucs_status_t uct_cuda_rc_reservation_get(uct_cuda_rc_import_t *import,
                                         uct_cuda_rc_chunk_use_t **uses_p,
                                         size_t *count_p);

void uct_cuda_rc_reservation_put(uct_cuda_rc_chunk_use_t *uses, size_t count);

#endif
