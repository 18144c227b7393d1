/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_TABLE_H_
#define UCT_CUDA_RC_TABLE_H_

/* An owner's table of the buffers that it has exported and not freed. Its
 * importers share it, so they know of a free without a message. */

#include <ucs/type/status.h>

#include <stdatomic.h>
#include <stdint.h>

/* Only the pages in use take memory */
#define UCT_CUDA_RC_NUM_SLOTS (1U << 22)

/* An importer sets its bit and then reads the id, and a free clears the id and
 * then reads the bits. So one of the two sees the other. */
typedef struct {
    _Atomic uint64_t buffer_id; /* Zero if the slot is free */
    _Atomic uint64_t importers;
} uct_cuda_rc_slot_t;

typedef struct {
    _Atomic uint64_t num_frees; /* Raised after an id is cleared */
    atomic_int is_closed;       /* The owner is cleaning up */
    atomic_int is_polled; /* The owner learns of some frees only by polling */
    _Alignas(64) uct_cuda_rc_slot_t slots[UCT_CUDA_RC_NUM_SLOTS];
} uct_cuda_rc_table_t;

/* Both return NULL on failure. The caller closes the descriptor. */
uct_cuda_rc_table_t *uct_cuda_rc_table_create(int *fd_p);
uct_cuda_rc_table_t *uct_cuda_rc_table_map(int fd);

void uct_cuda_rc_table_unmap(uct_cuda_rc_table_t *table);

static inline int uct_cuda_rc_table_has(const uct_cuda_rc_table_t *table,
                                        uint64_t slot, uint64_t buffer_id)
{
    return table->slots[slot].buffer_id == buffer_id;
}

#endif
