/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "import.h"

#include <common/invariant.h>
#include <uct/cuda_ipc_rc/base/identity.h>

#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>

KHASH_IMPL(uct_cuda_rc_imports, uint64_t, uct_cuda_rc_import_t *, 1,
           kh_int64_hash_func, kh_int64_hash_equal)

static const uct_cuda_rc_import_ops_t *const uct_cuda_rc_import_ops[] = {
        [UCT_CUDA_RC_KEY_LEGACY_IPC] = &uct_cuda_rc_legacy_ops,
        [UCT_CUDA_RC_KEY_VMM]        = &uct_cuda_rc_vmm_ops,
        [UCT_CUDA_RC_KEY_POOL]       = &uct_cuda_rc_pool_ops};

static uint64_t
uct_cuda_rc_allocation_name(const uct_cuda_rc_allocation_t *allocation)
{
    return (allocation->kind == UCT_CUDA_RC_KEY_VMM) ? allocation->vmm.digest :
                                                       allocation->buffer_id;
}

/* Unlists the import, so that no later key finds it */
static void uct_cuda_rc_import_withdraw(uct_cuda_rc_import_t *import)
        UCX_CUDA_REQUIRES(import->peer->lock)
{
    khash_t(uct_cuda_rc_imports) *usable = &import->peer->usable;

    kh_del(uct_cuda_rc_imports, usable,
           kh_get(uct_cuda_rc_imports, usable,
                  uct_cuda_rc_allocation_name(&import->allocation)));
    uct_cuda_rc_watch_remove(&import->watch);
    if (import->node.size != 0) {
        uct_cuda_rc_tree_remove(&import->peer->by_address, &import->node);
    }
}

void uct_cuda_rc_import_put(uct_cuda_rc_import_t *import)
{
    uct_cuda_rc_peer_t *peer = import->peer;
    unsigned refs = atomic_load_explicit(&import->refs, memory_order_relaxed);

    UCX_CUDA_ASSERT(refs > 0);
    while (refs > 1) {
        if (atomic_compare_exchange_weak(&import->refs, &refs, refs - 1)) {
            return;
        }
    }

    /* Drop the last reference under the lock, as a key could find the import */
    pthread_mutex_lock(&peer->lock);
    refs = --import->refs;
    if ((refs == 0) && !uct_cuda_rc_import_is_revoked(import)) {
        uct_cuda_rc_import_withdraw(import);
        import->ops->close(import);
    }
    pthread_mutex_unlock(&peer->lock);
    if (refs > 0) {
        return;
    }

    for (uct_cuda_rc_mapping_t *mapping = import->mappings, *next;
         mapping != NULL; mapping       = next) {
        next = mapping->next;
        free(mapping);
    }
    free(import->chunks);
    free(import);
    uct_cuda_rc_peer_put(peer);
}

void uct_cuda_rc_import_await_copies(const uct_cuda_rc_import_t *import)
{
    while ((import->pins % UCT_CUDA_RC_PIN_POINTER) != 0) {
        sched_yield();
    }

    /* Any reference but the reaper's may belong to a copy that is running */
    if (import->refs > 1) {
        uct_cuda_rc_context_await_copies();
    }
}

static int uct_cuda_rc_import_release(uct_cuda_rc_garbage_t *garbage,
                                      int is_forced)
{
    uct_cuda_rc_import_t *import = ucs_container_of(
            garbage, uct_cuda_rc_import_t, garbage);

    UCX_CUDA_ASSERT(import->pins == UCT_CUDA_RC_IMPORT_REVOKED);
    /* An IPC handle is closed only once the whole process is idle */
    if (import->allocation.kind != UCT_CUDA_RC_KEY_LEGACY_IPC) {
        uct_cuda_rc_import_await_copies(import);
    }

    if (!uct_cuda_rc_peer_lock_briefly(import->peer)) {
        return 0;
    }

    import->ops->close(import);
    pthread_mutex_unlock(&import->peer->lock);
    uct_cuda_rc_import_put(import);
    return 1;
}

int uct_cuda_rc_import_has_lost_chunk(uct_cuda_rc_import_t *import)
{
    const uct_cuda_rc_table_t *table = import->peer->owner.table;
    const uint64_t num_frees         = (table != NULL) ? table->num_frees : 0;

    if (num_frees == import->num_frees) {
        return 0;
    }

    for (const uct_cuda_rc_listing_t *chunk = import->chunks;
         chunk->buffer_id != 0; ++chunk) {
        if (uct_cuda_rc_owner_has_freed(&import->peer->owner, chunk->slot,
                                        chunk->buffer_id)) {
            return 1;
        }
    }

    import->num_frees = num_frees;
    return 0;
}

ucs_status_t uct_cuda_rc_import_pin(uct_cuda_rc_import_t *import, uint64_t pin)
{
    ucs_status_t status;
    uint64_t pins;

    do {
        pins   = import->pins;
        status = uct_cuda_rc_import_check(import);
    } while ((status == UCS_OK) &&
             !atomic_compare_exchange_weak(&import->pins, &pins, pins + pin));

    return status;
}

void uct_cuda_rc_import_unpin(uct_cuda_rc_import_t *import, uint64_t pin)
{
    UCX_CUDA_ASSERT((import->pins & ~UCT_CUDA_RC_IMPORT_REVOKED) >= pin);
    if ((atomic_fetch_sub(&import->pins, pin) - pin) ==
        UCT_CUDA_RC_IMPORT_REVOKED) {
        uct_cuda_rc_reaper_add(&import->garbage);
    }
}

void uct_cuda_rc_import_revoke(uct_cuda_rc_import_t *import)
{
    UCX_CUDA_ASSERT_LOCKED(&import->peer->lock);
    if (uct_cuda_rc_import_is_revoked(import)) {
        return;
    }

    ucs_debug("import %p: revoked 0x%" PRIx64, import, import->allocation.base);
    uct_cuda_rc_import_withdraw(import);

    /* The reaper needs a reference, and inherits the cache's if there is one */
    import->refs += !import->is_cached;
    if (atomic_fetch_or(&import->pins, UCT_CUDA_RC_IMPORT_REVOKED) == 0) {
        uct_cuda_rc_reaper_add(&import->garbage);
    }
}

static void uct_cuda_rc_import_on_freed(uct_cuda_rc_watch_t *watch)
{
    uct_cuda_rc_import_revoke(
            ucs_container_of(watch, uct_cuda_rc_import_t, watch));
}

static void uct_cuda_rc_import_drop_if_idle(uct_cuda_rc_watch_t *watch)
{
    uct_cuda_rc_import_t *import = ucs_container_of(watch, uct_cuda_rc_import_t,
                                                    watch);

    if (import->is_cached && (import->refs == 1)) {
        uct_cuda_rc_import_revoke(import);
    }
}

/* Two live allocations cannot overlap, so the older one has been freed. Revokes
 * older imports in the range. Returns false if `buffer_id` is the older one. */
static int uct_cuda_rc_imports_evict_overlaps(uct_cuda_rc_peer_t *peer,
                                              const uct_cuda_rc_node_t *range,
                                              uint64_t buffer_id)
{
    uct_cuda_rc_import_t *import;

    while ((import = UCT_CUDA_RC_TREE_FIND(
                    &peer->by_address, uct_cuda_rc_import_t, range)) != NULL) {
        if (import->allocation.buffer_id > buffer_id) {
            return 0;
        }
        uct_cuda_rc_import_revoke(import);
    }

    return 1;
}

/* Has the import revoked when its buffer is freed. UCS_ERR_INVALID_ADDR if that
 * has happened. VMM imports may overlap, so their chunks are watched instead.
 */
static ucs_status_t uct_cuda_rc_import_watch(uct_cuda_rc_import_t *import)
{
    uct_cuda_rc_peer_t *peer = import->peer;
    ucs_status_t status;

    if (import->allocation.kind == UCT_CUDA_RC_KEY_VMM) {
        return UCS_OK;
    }

    status = uct_cuda_rc_owner_watch(&peer->owner, &import->watch);
    if (status != UCS_OK) {
        return status;
    }

    import->node = (uct_cuda_rc_node_t){.base = import->allocation.base,
                                        .size = import->allocation.size};
    if (!uct_cuda_rc_imports_evict_overlaps(peer, &import->node,
                                            import->allocation.buffer_id)) {
        status = UCS_ERR_INVALID_ADDR;
    } else if (!uct_cuda_rc_tree_add(&peer->by_address, &import->node)) {
        status = UCS_ERR_NO_MEMORY;
    }

    if (status != UCS_OK) {
        uct_cuda_rc_watch_remove(&import->watch);
    }
    return status;
}

/* Lets later keys find the import */
static ucs_status_t uct_cuda_rc_import_list(uct_cuda_rc_import_t *import)
{
    khash_t(uct_cuda_rc_imports) *usable = &import->peer->usable;
    ucs_status_t status;
    khiter_t iter;
    int put_result;

    iter = kh_put(uct_cuda_rc_imports, usable,
                  uct_cuda_rc_allocation_name(&import->allocation),
                  &put_result);
    if (put_result == UCS_KH_PUT_FAILED) {
        return UCS_ERR_NO_MEMORY;
    }

    kh_val(usable, iter) = import;
    status               = uct_cuda_rc_import_watch(import);
    if (status != UCS_OK) {
        kh_del(uct_cuda_rc_imports, usable, iter);
    }
    return status;
}

static ucs_status_t
uct_cuda_rc_import_create(uct_cuda_rc_peer_t *peer,
                          const uct_cuda_rc_allocation_t *allocation,
                          uct_cuda_rc_import_t **import_p)
{
    const uct_cuda_rc_import_ops_t *ops =
            uct_cuda_rc_import_ops[allocation->kind];
    const uct_cuda_rc_record_t record = uct_cuda_rc_record_of(allocation);
    uct_cuda_rc_import_t *import;
    ucs_status_t status;

    peer->owner.is_in_reach |= (allocation->net_id != 0) &&
                               (allocation->net_id ==
                                uct_cuda_rc_process.namespaces.net);
    uct_cuda_rc_owner_subscribe(&peer->owner, &record);

    import = calloc(1, ops->import_size);
    if (import == NULL) {
        goto err;
    }

    import->refs               = 1;
    import->ops                = ops;
    import->peer               = peer;
    import->allocation         = *allocation;
    import->garbage.release    = uct_cuda_rc_import_release;
    import->garbage.size       = allocation->size;
    import->watch.on_freed     = uct_cuda_rc_import_on_freed;
    import->watch.drop_if_idle = uct_cuda_rc_import_drop_if_idle;
    import->watch.buffer       = record;

    status = uct_cuda_rc_owner_is_gone(&peer->owner) ?
                     UCS_ERR_CONNECTION_RESET :
                     uct_cuda_rc_import_list(import);
    if (status == UCS_ERR_NO_MEMORY) {
        goto err;
    }

    import->pins = (status == UCS_OK) ? 0 : UCT_CUDA_RC_IMPORT_REVOKED;
    ++peer->refs;
    *import_p = import;
    return UCS_OK;

err:
    ucs_error("no memory to import a GPU buffer");
    free(import);
    return UCS_ERR_NO_MEMORY;
}

/* A key's range was checked only against the bounds in that key, so those must
 * match the import's */
static int
uct_cuda_rc_import_matches(const uct_cuda_rc_import_t *import,
                           const uct_cuda_rc_allocation_t *allocation)
{
    return (import->allocation.kind == allocation->kind) &&
           (import->allocation.base == allocation->base) &&
           (import->allocation.size == allocation->size);
}

/* The reaper may be yet to hear of a free that the table shows */
static uct_cuda_rc_import_t *
uct_cuda_rc_import_find(uct_cuda_rc_peer_t *peer,
                        const uct_cuda_rc_allocation_t *allocation)
{
    const khiter_t iter          = kh_get(uct_cuda_rc_imports, &peer->usable,
                                          uct_cuda_rc_allocation_name(allocation));
    uct_cuda_rc_import_t *import = (iter != kh_end(&peer->usable)) ?
                                           kh_val(&peer->usable, iter) :
                                           NULL;

    if ((import != NULL) && (uct_cuda_rc_import_check(import) != UCS_OK)) {
        uct_cuda_rc_import_revoke(import);
        return NULL;
    }

    return import;
}

ucs_status_t uct_cuda_rc_import_get(const uct_cuda_rc_allocation_t *allocation,
                                    uct_cuda_rc_import_t **import_p)
{
    uct_cuda_rc_peer_t *peer = uct_cuda_rc_peer_get(allocation->owner);
    ucs_status_t status      = UCS_OK;

    if (peer == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    pthread_mutex_lock(&peer->lock);
    *import_p = uct_cuda_rc_import_find(peer, allocation);
    if (*import_p == NULL) {
        status = uct_cuda_rc_import_create(peer, allocation, import_p);
    } else if (uct_cuda_rc_import_matches(*import_p, allocation)) {
        uct_cuda_rc_import_ref(*import_p);
    } else {
        status = UCS_ERR_UNREACHABLE;
    }
    pthread_mutex_unlock(&peer->lock);

    uct_cuda_rc_peer_put(peer);
    return status;
}
