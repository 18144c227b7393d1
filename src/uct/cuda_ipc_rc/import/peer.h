/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_PEER_H_
#define UCT_CUDA_RC_PEER_H_

#include "owner.h"

#include <ucs/datastruct/khash.h>
#include <uct/cuda_ipc_rc/base/key.h>

#include <pthread.h>
#include <stdatomic.h>

typedef struct uct_cuda_rc_import uct_cuda_rc_import_t;

KHASH_TYPE(uct_cuda_rc_imports, uint64_t, uct_cuda_rc_import_t *)

/* All that this process has of another's memory. A peer that is slow to answer
 * holds up only those who need its lock. */
typedef struct {
    pthread_mutex_t lock;
    atomic_uint refs;
    uct_cuda_rc_owner_t owner;
    khash_t(uct_cuda_rc_imports) usable; /* Imports that are not revoked */
    void *by_address;   /* A tree of those among them that are one buffer */
    void *ipc_mappings; /* These four are trees too */
    void *reservations;
    void *pool_blocks;
    void *pool_pointers;
    ucs_list_link_t link;
} uct_cuda_rc_peer_t;

/* Returns a reference, or NULL for lack of memory */
uct_cuda_rc_peer_t *uct_cuda_rc_peer_get(uint64_t id);

/* The peer must not be locked */
void uct_cuda_rc_peer_put(uct_cuda_rc_peer_t *peer);

/* Learns of frees and deaths, and forgets the peers of which nothing is left.
 * Returns whether any remain. */
int uct_cuda_rc_peers_poll(void);

/* Gives up the mappings that no key or operation uses */
void uct_cuda_rc_peers_drop_idle(void);

/* Gives up all mappings */
void uct_cuda_rc_peers_cleanup(void);

#endif
