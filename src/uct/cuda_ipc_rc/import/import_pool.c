/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Memory from a stream-ordered pool. CUDA wants an imported pointer freed
 * before its owner frees the buffer, so the pointer lives only as long as its
 * keys. The pool stays imported, which makes the driver keep its blocks
 * mapped. */

#include "descriptor.h"
#include "mapping.h"

#include <uct/cuda_ipc_rc/base/counters.h>
#include <uct/cuda_ipc_rc/base/socket.h>

#include <stdlib.h>

/* Each import of a pool gives the same handle, and needs a destroy. The driver
 * refuses those while any pointer is imported, so they wait for the last block.
 */
typedef struct {
    uct_cuda_rc_node_t node; /* In the peer's pools */
    unsigned num_blocks;
    size_t num_imports;
} uct_cuda_rc_pool_t;

/* A reference to an imported pool, for the allocations in one of its blocks. No
 * query tells whether the owner's pool still exists, so the reference is kept
 * until the latest of those allocations is freed. Under the peer's lock. */
typedef struct {
    uct_cuda_rc_node_t node; /* In the peer's pool_blocks */
    CUmemoryPool pool;
    uct_cuda_rc_pool_t *shared;
    uint64_t devices; /* Bitmap of the devices that have access */
    unsigned refs;    /* One for each import, and one for the watch */
    uct_cuda_rc_peer_t *peer;
    uct_cuda_rc_record_t latest;
    uct_cuda_rc_watch_t watch;
} uct_cuda_rc_pool_block_t;

typedef struct {
    uct_cuda_rc_import_t super;
    uct_cuda_rc_pool_block_t *block;
    CUdeviceptr pointer;
    uct_cuda_rc_node_t node; /* In the peer's pool_pointers, if pointer != 0 */
} uct_cuda_rc_pool_import_t;

static void uct_cuda_rc_pool_destroy(CUmemoryPool pool, size_t num_imports)
{
    ucx_cuda_scope_t scope;

    if (ucx_cuda_relax(&scope) == UCS_OK) {
        for (size_t i = 0; i < num_imports; ++i) {
            UCX_CUDA_CLEANUP(cuMemPoolDestroy, pool);
        }
        ucx_cuda_unrelax(&scope);
    }
}

/* Counts the block's import, or undoes it */
static ucs_status_t uct_cuda_rc_pool_share(uct_cuda_rc_pool_block_t *block)
{
    const uct_cuda_rc_node_t node = {.base = (uintptr_t)block->pool, .size = 1};
    void **pools                  = &block->peer->pools;

    block->shared = UCT_CUDA_RC_TREE_FIND(pools, uct_cuda_rc_pool_t, &node);
    if (block->shared == NULL) {
        block->shared = malloc(sizeof(*block->shared));
        if (block->shared != NULL) {
            *block->shared = (uct_cuda_rc_pool_t){.node = node};
        }
        if ((block->shared == NULL) ||
            !uct_cuda_rc_tree_add(pools, &block->shared->node)) {
            free(block->shared);
            uct_cuda_rc_pool_destroy(block->pool, 1);
            return UCS_ERR_NO_MEMORY;
        }
    }

    ++block->shared->num_blocks;
    ++block->shared->num_imports;
    return UCS_OK;
}

static void uct_cuda_rc_pool_block_put(uct_cuda_rc_pool_block_t *block)
{
    if (--block->refs > 0) {
        return;
    }

    if (--block->shared->num_blocks == 0) {
        uct_cuda_rc_pool_destroy(block->pool, block->shared->num_imports);
        uct_cuda_rc_tree_remove(&block->peer->pools, &block->shared->node);
        free(block->shared);
    }

    uct_cuda_rc_count(UCT_CUDA_RC_MAPPINGS_OPEN, -1);
    uct_cuda_rc_tree_remove(&block->peer->pool_blocks, &block->node);
    free(block);
}

/* False if that allocation has been freed too */
static int uct_cuda_rc_pool_block_watch_latest(uct_cuda_rc_pool_block_t *block)
{
    block->watch.buffer = block->latest;
    return uct_cuda_rc_owner_watch(&block->peer->owner, &block->watch) ==
           UCS_OK;
}

static void uct_cuda_rc_pool_block_on_freed(uct_cuda_rc_watch_t *watch)
{
    uct_cuda_rc_pool_block_t *block = ucs_container_of(
            watch, uct_cuda_rc_pool_block_t, watch);

    if ((block->latest.buffer_id == watch->buffer.buffer_id) ||
        !uct_cuda_rc_pool_block_watch_latest(block)) {
        uct_cuda_rc_pool_block_put(block);
    }
}

static void uct_cuda_rc_pool_block_drop_if_idle(uct_cuda_rc_watch_t *watch)
{
    uct_cuda_rc_pool_block_t *block = ucs_container_of(
            watch, uct_cuda_rc_pool_block_t, watch);

    if (block->refs == 1) {
        uct_cuda_rc_watch_remove(watch);
        uct_cuda_rc_pool_block_put(block);
    }
}

/* All contexts share one imported pointer. Any of them can free it, and it
 * outlives them, so the last resort is to free it without a context. */
static void uct_cuda_rc_pool_free_pointer(uct_cuda_rc_pool_import_t *import)
{
    const uct_cuda_rc_mapping_t *mapping = import->super.mappings;
    ucx_cuda_scope_t scope;

    while ((mapping != NULL) &&
           (ucx_cuda_enter_if_alive(mapping->handle, mapping->context_id,
                                    &scope) != UCS_OK)) {
        mapping = mapping->next;
    }

    if (mapping != NULL) {
        UCX_CUDA_CLEANUP(cuMemFree, import->pointer);
        ucx_cuda_leave(&scope);
    } else if (ucx_cuda_relax(&scope) == UCS_OK) {
        UCX_CUDA_CLEANUP(cuMemFree, import->pointer);
        ucx_cuda_unrelax(&scope);
    }

    uct_cuda_rc_tree_remove(&import->super.peer->pool_pointers, &import->node);
    import->pointer = 0;
}

/* For a freed buffer whose memory its owner has reused. The pointer goes even
 * if it is pinned for ucp_rkey_ptr, but not from under a copy. */
static void uct_cuda_rc_pool_evict(uct_cuda_rc_pool_import_t *import)
{
    uct_cuda_rc_import_revoke(&import->super);
    uct_cuda_rc_import_await_copies(&import->super);
    uct_cuda_rc_pool_free_pointer(import);
}

/* The answer's record is the buffer's block */
static ucs_status_t uct_cuda_rc_pool_request(const uct_cuda_rc_import_t *import,
                                             uct_cuda_rc_message_t *message,
                                             int *fd_p)
{
    uct_cuda_rc_message_init(message, UCT_CUDA_RC_MESSAGE_OPEN_POOL);
    message->records[message->count++] = import->watch.buffer;
    return uct_cuda_rc_owner_request(&import->peer->owner, message, fd_p);
}

/* A new block may take the place of one that the owner has trimmed. A pointer
 * into the old block would then corrupt the driver's records of the new one's.
 * The owner is asked, since a live buffer can reach in at either end. */
static ucs_status_t uct_cuda_rc_pool_clear_place(uct_cuda_rc_peer_t *peer,
                                                 uint64_t start, uint64_t end)
{
    while (start < end) {
        const uct_cuda_rc_node_t place = {.base = start, .size = end - start};
        uct_cuda_rc_pool_import_t *old = UCT_CUDA_RC_TREE_FIND(
                &peer->pool_pointers, uct_cuda_rc_pool_import_t, &place);
        uct_cuda_rc_message_t message;
        ucs_status_t status;

        if (old == NULL) {
            break;
        }

        status = uct_cuda_rc_pool_request(&old->super, &message, NULL);
        if (status == UCS_ERR_INVALID_ADDR) {
            uct_cuda_rc_pool_evict(old);
        } else if (status != UCS_OK) {
            return status;
        } else if (old->node.base <= start) {
            start = old->node.base + old->node.size;
        } else {
            end = old->node.base;
        }
    }

    return UCS_OK;
}

static ucs_status_t uct_cuda_rc_pool_open(const uct_cuda_rc_import_t *import,
                                          CUmemoryPool *pool_p)
{
    uct_cuda_rc_message_t message;
    const uct_cuda_rc_record_t *block = message.records;
    int fd                            = UCT_CUDA_RC_NO_FD;
    ucs_status_t status;

    status = uct_cuda_rc_pool_request(import, &message, &fd);
    if (fd == UCT_CUDA_RC_NO_FD) {
        return (status == UCS_OK) ? uct_cuda_rc_descriptor_is_missing() :
                                    status;
    }

    if (status == UCS_OK) {
        status = uct_cuda_rc_pool_clear_place(import->peer, block->base,
                                              block->base + block->size);
    }
    if (status == UCS_OK) {
        status = UCT_CUDA_RC_MAP_CALL(cuMemPoolImportFromShareableHandle,
                                      pool_p, (void *)(uintptr_t)fd,
                                      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                      0);
    }
    uct_cuda_rc_descriptor_close(fd);
    return status;
}

static ucs_status_t
uct_cuda_rc_pool_block_find(const uct_cuda_rc_import_t *import,
                            uct_cuda_rc_pool_block_t **block_p)
{
    const uct_cuda_rc_node_t node = {
            .group = {import->allocation.pool.block_id}, .size = 1};
    void **blocks = &import->peer->pool_blocks;
    uct_cuda_rc_pool_block_t *block;
    ucs_status_t status;

    *block_p = UCT_CUDA_RC_TREE_FIND(blocks, uct_cuda_rc_pool_block_t, &node);
    if (*block_p != NULL) {
        return UCS_OK;
    }

    block = malloc(sizeof(*block));
    if (block != NULL) {
        *block = (uct_cuda_rc_pool_block_t){
                .node  = node,
                .peer  = import->peer,
                .watch = {.on_freed     = uct_cuda_rc_pool_block_on_freed,
                          .drop_if_idle = uct_cuda_rc_pool_block_drop_if_idle}};
    }
    if ((block == NULL) || !uct_cuda_rc_tree_add(blocks, &block->node)) {
        ucs_error("no memory to import a pool");
        free(block);
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_cuda_rc_pool_open(import, &block->pool);
    if (status == UCS_OK) {
        status = uct_cuda_rc_pool_share(block);
    }
    if (status != UCS_OK) {
        uct_cuda_rc_tree_remove(blocks, &node);
        free(block);
        return status;
    }

    uct_cuda_rc_count_mapping(1);
    *block_p = block;
    return UCS_OK;
}

static ucs_status_t uct_cuda_rc_pool_attach(uct_cuda_rc_pool_import_t *import)
{
    uct_cuda_rc_pool_block_t *block;
    const ucs_status_t status = uct_cuda_rc_pool_block_find(&import->super,
                                                            &block);

    if (status != UCS_OK) {
        return status;
    }

    /* Refuse a freed buffer whose memory the pool has reused: the driver would
     * import it */
    if ((block->latest.buffer_id > import->super.allocation.buffer_id) &&
        ucx_cuda_ranges_overlap(import->super.allocation.base,
                                import->super.allocation.size,
                                block->latest.base, block->latest.size)) {
        return UCS_ERR_INVALID_ADDR;
    }

    import->block = block;
    ++block->refs;
    block->latest = import->super.watch.buffer;
    if ((block->watch.tree == NULL) &&
        uct_cuda_rc_pool_block_watch_latest(block)) {
        ++block->refs;
    }

    return UCS_OK;
}

static ucs_status_t uct_cuda_rc_pool_grant(uct_cuda_rc_pool_block_t *block,
                                           CUdevice device)
{
    const CUmemAccessDesc access = uct_cuda_rc_mapping_access(device);
    ucs_status_t status          = UCS_OK;

    if (!(block->devices & uct_cuda_rc_mapping_device_bit(device))) {
        status = UCT_CUDA_RC_MAP_CALL(cuMemPoolSetAccess, block->pool, &access,
                                      1);
        block->devices |= (status == UCS_OK) ?
                                  uct_cuda_rc_mapping_device_bit(device) :
                                  0;
    }

    return status;
}

/* Freeing a revoked import's pointer would also free a newer one at the same
 * address, so the old pointer must go first */
static ucs_status_t
uct_cuda_rc_pool_import_pointer(uct_cuda_rc_pool_import_t *import)
{
    uct_cuda_rc_allocation_t *allocation = &import->super.allocation;
    void **pointers                      = &import->super.peer->pool_pointers;
    uct_cuda_rc_pool_import_t *old;
    ucs_status_t status;
    CUdeviceptr pointer;

    import->node = import->super.node;
    while ((old = UCT_CUDA_RC_TREE_FIND(pointers, uct_cuda_rc_pool_import_t,
                                        &import->node)) != NULL) {
        if (old->super.allocation.buffer_id > allocation->buffer_id) {
            return UCS_ERR_INVALID_ADDR;
        }
        uct_cuda_rc_pool_evict(old);
    }

    if (!uct_cuda_rc_tree_add(pointers, &import->node)) {
        return UCS_ERR_NO_MEMORY;
    }

    status = UCT_CUDA_RC_MAP_CALL(cuMemPoolImportPointer, &pointer,
                                  import->block->pool, &allocation->pool.data);
    if (status == UCS_OK) {
        import->pointer = pointer;
    } else {
        uct_cuda_rc_tree_remove(pointers, &import->node);
    }
    return status;
}

static ucs_status_t uct_cuda_rc_pool_map(uct_cuda_rc_import_t *super,
                                         uct_cuda_rc_mapping_t *mapping,
                                         unsigned flags)
{
    uct_cuda_rc_pool_import_t *import = ucs_derived_of(
            super, uct_cuda_rc_pool_import_t);
    ucs_status_t status;

    status = (import->block == NULL) ? uct_cuda_rc_pool_attach(import) : UCS_OK;
    if (status != UCS_OK) {
        return status;
    }

    status = uct_cuda_rc_pool_grant(import->block,
                                    mapping->context->super.device);
    if ((status == UCS_OK) && (import->pointer == 0)) {
        status = uct_cuda_rc_pool_import_pointer(import);
    }

    mapping->base = import->pointer;
    return status;
}

static void uct_cuda_rc_pool_close(uct_cuda_rc_import_t *super)
{
    uct_cuda_rc_pool_import_t *import = ucs_derived_of(
            super, uct_cuda_rc_pool_import_t);

    if (import->pointer != 0) {
        uct_cuda_rc_pool_free_pointer(import);
    }
    if (import->block != NULL) {
        uct_cuda_rc_pool_block_put(import->block);
    }
}

const uct_cuda_rc_import_ops_t uct_cuda_rc_pool_ops = {
        .import_size = sizeof(uct_cuda_rc_pool_import_t),
        .map         = uct_cuda_rc_pool_map,
        .close       = uct_cuda_rc_pool_close,
};
