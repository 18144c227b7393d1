/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_PEER_H_
#define UCT_CUDA_RC_PEER_H_

#include "owner.h"

#include <common/locks.h>
#include <ucs/datastruct/khash.h>
#include <uct/cuda_ipc_rc/base/key.h>

#include <stdatomic.h>

typedef struct uct_cuda_rc_import uct_cuda_rc_import_t;

KHASH_TYPE(uct_cuda_rc_imports, uint64_t, uct_cuda_rc_import_t *)

/* Everything that this process has imported from one other process. A peer that
 * is slow to answer blocks only the threads that need its lock. */
typedef struct {
    pthread_mutex_t lock; /* Guards all but `refs` and `link` */
    atomic_uint refs;
    uct_cuda_rc_owner_t owner;
    khash_t(uct_cuda_rc_imports) usable; /* Imports that are not revoked */
    void *by_address;   /* Tree of the usable imports, except VMM ones */
    void *ipc_mappings; /* This and the next four are trees too */
    void *reservations;
    void *pools;
    void *pool_blocks;
    void *pool_pointers;
    uct_cuda_rc_watch_t *kept_reservation;
    ucs_list_link_t link; /* Under uct_cuda_rc_peers_lock */
} uct_cuda_rc_peer_t;

/* Returns a reference, or NULL for lack of memory */
uct_cuda_rc_peer_t *uct_cuda_rc_peer_get(uint64_t id);

void uct_cuda_rc_peer_put(uct_cuda_rc_peer_t *peer)
        UCX_CUDA_EXCLUDES(peer->lock);

/* For the reaper, which one peer must not hold up */
int uct_cuda_rc_peer_lock_briefly(uct_cuda_rc_peer_t *peer)
        UCX_CUDA_ACQUIRES_IF(1, peer->lock);

/* Learns of frees and of dead owners, and drops the peers that are no longer
 * used. Returns whether any peers remain. */
int uct_cuda_rc_peers_poll(void);

/* Lets the owners' frees go on */
void uct_cuda_rc_peers_acknowledge(void);

/* Closes the mappings that no key or operation uses */
void uct_cuda_rc_peers_drop_idle(void);

/* Revokes all imports, and drops all peers */
void uct_cuda_rc_peers_cleanup(void);

#endif
