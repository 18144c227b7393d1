/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_RESERVATION_H_
#define UCT_CUDA_RC_RESERVATION_H_

/* A local address reservation that matches one of a peer's. The peer's VMM
 * chunks are mapped into it at the same offsets, as they come into use. So a
 * transfer can cross chunk boundaries, and a chunk is mapped once however many
 * keys touch it. The peer's lock guards all of this, and must be held for every
 * call. */

#include "import.h"

typedef struct uct_cuda_rc_reservation uct_cuda_rc_reservation_t;

typedef struct {
    uct_cuda_rc_watch_t watch;
    uct_cuda_rc_reservation_t *reservation;
    CUdeviceptr base; /* In this process */
    uint64_t devices; /* Bitmap of the devices that have access */
    int is_cached;    /* The chunk stays mapped while no import uses it */
    ucs_list_link_t uses;
    uct_cuda_rc_node_t node; /* This and `link` are in the reservation */
    ucs_list_link_t link;
} uct_cuda_rc_chunk_t;

/* Keeps a chunk mapped for an import, which is revoked if the chunk is freed */
typedef struct {
    uct_cuda_rc_chunk_t *chunk;
    uct_cuda_rc_import_t *import;
    ucs_list_link_t link;
} uct_cuda_rc_chunk_use_t;

/* Maps the import's missing chunks, and returns a use of each of its chunks, in
 * address order. Statuses are those of UCT_CUDA_RC_MAP_CALL. */
ucs_status_t uct_cuda_rc_reservation_get(uct_cuda_rc_import_t *import,
                                         uct_cuda_rc_chunk_use_t **uses_p,
                                         size_t *count_p);

void uct_cuda_rc_reservation_put(uct_cuda_rc_chunk_use_t *uses, size_t count);

#endif
