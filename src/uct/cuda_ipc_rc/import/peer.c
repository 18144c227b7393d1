/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "peer.h"
#include "reaper.h"

#include <common/clock.h>
#include <ucs/debug/log_def.h>

#include <stdlib.h>

/* The reaper skips a peer after this long, since a transfer may hold the peer's
 * lock for seconds while it waits for an answer */
#define UCT_CUDA_RC_POLL_LOCK_TIME (20 * UCX_CUDA_MSEC)

KHASH_IMPL(uct_cuda_rc_imports, uint64_t, uct_cuda_rc_import_t *, 1,
           kh_int64_hash_func, kh_int64_hash_equal)

static pthread_mutex_t uct_cuda_rc_peers_lock = PTHREAD_MUTEX_INITIALIZER;

/* The list has a reference to each peer, and drops a peer only when that is the
 * last one. */
static ucs_list_link_t uct_cuda_rc_peers UCX_CUDA_GUARDED_BY(
        uct_cuda_rc_peers_lock) = UCS_LIST_INITIALIZER(&uct_cuda_rc_peers,
                                                       &uct_cuda_rc_peers);

static uct_cuda_rc_peer_t *uct_cuda_rc_peer_create(uint64_t id)
        UCX_CUDA_REQUIRES(uct_cuda_rc_peers_lock)
{
    uct_cuda_rc_peer_t *peer = malloc(sizeof(*peer));

    if (peer == NULL) {
        ucs_error("no memory for a peer's mappings");
        return NULL;
    }

    *peer = (uct_cuda_rc_peer_t){.lock = PTHREAD_MUTEX_INITIALIZER, .refs = 2};
    uct_cuda_rc_owner_init(&peer->owner, id);
    ucs_list_add_tail(&uct_cuda_rc_peers, &peer->link);
    uct_cuda_rc_reaper_wake();
    return peer;
}

uct_cuda_rc_peer_t *uct_cuda_rc_peer_get(uint64_t id)
{
    uct_cuda_rc_peer_t *peer;

    pthread_mutex_lock(&uct_cuda_rc_peers_lock);
    ucs_list_for_each (peer, &uct_cuda_rc_peers, link) {
        if (peer->owner.id == id) {
            ++peer->refs;
            goto out;
        }
    }

    peer = uct_cuda_rc_peer_create(id);
out:
    pthread_mutex_unlock(&uct_cuda_rc_peers_lock);
    return peer;
}

void uct_cuda_rc_peer_put(uct_cuda_rc_peer_t *peer)
{
    if (atomic_fetch_sub(&peer->refs, 1) == 1) {
        uct_cuda_rc_owner_forget(&peer->owner);
        uct_cuda_rc_table_unmap(peer->owner.table);
        kh_destroy_inplace(uct_cuda_rc_imports, &peer->usable);
        free(peer);
    }
}

/* Calls `visit` on each peer with the list unlocked, and drops unused peers.
 * Returns whether any remain. */
static int uct_cuda_rc_peers_visit(void (*visit)(uct_cuda_rc_peer_t *peer))
{
    ucs_list_link_t *link;
    int has_peers;

    pthread_mutex_lock(&uct_cuda_rc_peers_lock);
    for (link = uct_cuda_rc_peers.next; link != &uct_cuda_rc_peers;) {
        uct_cuda_rc_peer_t *peer = ucs_container_of(link, uct_cuda_rc_peer_t,
                                                    link);

        ++peer->refs;
        pthread_mutex_unlock(&uct_cuda_rc_peers_lock);
        visit(peer);
        pthread_mutex_lock(&uct_cuda_rc_peers_lock);

        link = link->next;
        if ((--peer->refs == 1) &&
            !uct_cuda_rc_owner_is_of_interest(&peer->owner)) {
            ucs_list_del(&peer->link);
            uct_cuda_rc_peer_put(peer);
        }
    }

    has_peers = !ucs_list_is_empty(&uct_cuda_rc_peers);
    pthread_mutex_unlock(&uct_cuda_rc_peers_lock);
    return has_peers;
}

int uct_cuda_rc_peer_lock_briefly(uct_cuda_rc_peer_t *peer)
{
    struct timespec deadline;

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_nsec += UCT_CUDA_RC_POLL_LOCK_TIME;
    deadline.tv_sec += deadline.tv_nsec / (long)UCX_CUDA_SEC;
    deadline.tv_nsec %= UCX_CUDA_SEC;
    return pthread_mutex_timedlock(&peer->lock, &deadline) == 0;
}

static void uct_cuda_rc_peer_poll(uct_cuda_rc_peer_t *peer)
{
    if (uct_cuda_rc_peer_lock_briefly(peer)) {
        uct_cuda_rc_owner_poll(&peer->owner);
        pthread_mutex_unlock(&peer->lock);
    }
}

int uct_cuda_rc_peers_poll(void)
{
    return uct_cuda_rc_peers_visit(uct_cuda_rc_peer_poll);
}

static void uct_cuda_rc_peer_acknowledge(uct_cuda_rc_peer_t *peer)
{
    if (uct_cuda_rc_peer_lock_briefly(peer)) {
        uct_cuda_rc_owner_acknowledge(&peer->owner);
        pthread_mutex_unlock(&peer->lock);
    }
}

void uct_cuda_rc_peers_acknowledge(void)
{
    uct_cuda_rc_peers_visit(uct_cuda_rc_peer_acknowledge);
}

static void uct_cuda_rc_peer_drop_idle(uct_cuda_rc_peer_t *peer)
{
    pthread_mutex_lock(&peer->lock);
    uct_cuda_rc_owner_drop_idle(&peer->owner);
    pthread_mutex_unlock(&peer->lock);
}

void uct_cuda_rc_peers_drop_idle(void)
{
    uct_cuda_rc_peers_visit(uct_cuda_rc_peer_drop_idle);
}

void uct_cuda_rc_peers_cleanup(void)
{
    uct_cuda_rc_peer_t *peer, *next;
    UCS_LIST_HEAD(peers);

    pthread_mutex_lock(&uct_cuda_rc_peers_lock);
    ucs_list_splice_tail(&peers, &uct_cuda_rc_peers);
    ucs_list_head_init(&uct_cuda_rc_peers);
    pthread_mutex_unlock(&uct_cuda_rc_peers_lock);

    ucs_list_for_each_safe (peer, next, &peers, link) {
        pthread_mutex_lock(&peer->lock);
        uct_cuda_rc_owner_forget(&peer->owner);
        pthread_mutex_unlock(&peer->lock);
        uct_cuda_rc_peer_put(peer);
    }
}
