/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Memory from a stream-ordered pool. CUDA wants an imported allocation freed
 * before its owner frees it, so that lasts only as long as its keys. The pool
 * stays imported, and with it the driver keeps the blocks mapped. */

#include "counters.h"
#include "mapping.h"
#include "slow_path.h"
#include "socket.h"

#include <stdlib.h>
#include <unistd.h>

/* A reference to an imported pool, for the allocations in one of its blocks. No
 * query tells whether a pool lives, so the reference stays for as long as the
 * latest of those allocations does. */
typedef struct {
    uint64_t id;
    CUmemoryPool pool;
    uint64_t devices; /* Those that have access */
    unsigned refs;    /* Imports, and the watch */
    uct_cuda_rc_peer_t *peer;
    uct_cuda_rc_record_t latest;
    uct_cuda_rc_watch_t watch;
    ucs_list_link_t link;
} uct_cuda_rc_pool_block_t;

typedef struct {
    uct_cuda_rc_import_t super;
    uct_cuda_rc_pool_block_t *block;
    CUdeviceptr pointer;
} uct_cuda_rc_pool_import_t;

static void uct_cuda_rc_pool_block_put(uct_cuda_rc_pool_block_t *block)
{
    ucx_cuda_scope_t scope;

    if (--block->refs > 0) {
        return;
    }

    if (ucx_cuda_relax(&scope) == UCS_OK) {
        UCX_CUDA_CLEANUP(cuMemPoolDestroy, block->pool);
        ucx_cuda_unrelax(&scope);
    }

    uct_cuda_rc_count(UCT_CUDA_RC_MAPPINGS_OPEN, -1);
    ucs_list_del(&block->link);
    free(block);
}

static void uct_cuda_rc_pool_block_watch_latest(uct_cuda_rc_pool_block_t *block)
{
    block->watch.buffer = block->latest;
    uct_cuda_rc_owner_watch(&block->peer->owner, &block->watch);
}

static void uct_cuda_rc_pool_block_on_freed(uct_cuda_rc_watch_t *watch)
{
    uct_cuda_rc_pool_block_t *block = ucs_container_of(
            watch, uct_cuda_rc_pool_block_t, watch);

    if (block->latest.buffer_id != watch->buffer.buffer_id) {
        uct_cuda_rc_pool_block_watch_latest(block);
    } else {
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

static ucs_status_t uct_cuda_rc_pool_open(const uct_cuda_rc_import_t *import,
                                          CUmemoryPool *pool_p)
{
    uct_cuda_rc_record_t buffer = import->watch.buffer;
    ucs_status_t status;
    int fd;

    status = uct_cuda_rc_owner_request(&import->peer->owner,
                                       UCT_CUDA_RC_MESSAGE_OPEN_POOL, &buffer,
                                       1, &fd);
    if (fd == UCT_CUDA_RC_NO_FD) {
        if (status == UCS_OK) {
            uct_cuda_rc_slow_path_report(UCT_CUDA_RC_SLOW_NO_DESCRIPTOR);
        }
        return UCS_ERR_UNREACHABLE;
    }

    if (status == UCS_OK) {
        status = UCT_CUDA_RC_MAP_CALL(cuMemPoolImportFromShareableHandle,
                                      pool_p, (void *)(uintptr_t)fd,
                                      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                      0);
    }
    close(fd);
    return status;
}

static ucs_status_t
uct_cuda_rc_pool_block_find(const uct_cuda_rc_import_t *import,
                            uct_cuda_rc_pool_block_t **block_p)
{
    uct_cuda_rc_pool_block_t *block;
    ucs_status_t status;

    ucs_list_for_each (block, &import->peer->pool_blocks, link) {
        if (block->id == import->allocation.pool.block_id) {
            *block_p = block;
            return UCS_OK;
        }
    }

    block = malloc(sizeof(*block));
    if (block == NULL) {
        ucs_error("no memory to import a pool");
        return UCS_ERR_NO_MEMORY;
    }

    *block = (uct_cuda_rc_pool_block_t){
            .id    = import->allocation.pool.block_id,
            .peer  = import->peer,
            .watch = {.on_freed     = uct_cuda_rc_pool_block_on_freed,
                      .drop_if_idle = uct_cuda_rc_pool_block_drop_if_idle}};
    status = uct_cuda_rc_pool_open(import, &block->pool);
    if (status != UCS_OK) {
        free(block);
        return status;
    }

    uct_cuda_rc_count_mapping(1);
    ucs_list_head_init(&block->watch.link);
    ucs_list_add_tail(&import->peer->pool_blocks, &block->link);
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

    /* The driver would import a freed buffer that the pool has handed out again
     */
    if ((block->latest.buffer_id > import->super.allocation.buffer_id) &&
        uct_cuda_rc_import_overlaps(&import->super, block->latest.base,
                                    block->latest.size)) {
        return UCS_ERR_UNREACHABLE;
    }

    import->block = block;
    ++block->refs;
    block->latest = import->super.watch.buffer;
    if (ucs_list_is_empty(&block->watch.link)) {
        ++block->refs;
        uct_cuda_rc_pool_block_watch_latest(block);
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

/* The free of a revoked import would take a new one at its address along */
static int uct_cuda_rc_pool_is_obstructed(const uct_cuda_rc_import_t *import)
{
    const uct_cuda_rc_import_t *other;

    ucs_list_for_each (other, &import->peer->imports[UCT_CUDA_RC_KEY_POOL],
                       link) {
        if ((other != import) &&
            uct_cuda_rc_import_overlaps(other, import->allocation.base,
                                        import->allocation.size)) {
            return 1;
        }
    }

    return 0;
}

static ucs_status_t uct_cuda_rc_pool_map(uct_cuda_rc_import_t *super,
                                         uct_cuda_rc_context_t *context,
                                         CUdeviceptr *base_p)
{
    uct_cuda_rc_pool_import_t *import = ucs_derived_of(
            super, uct_cuda_rc_pool_import_t);
    ucs_status_t status;

    status = (import->block == NULL) ? uct_cuda_rc_pool_attach(import) : UCS_OK;
    if (status != UCS_OK) {
        return status;
    }

    status = uct_cuda_rc_pool_grant(import->block, context->device);
    if (status != UCS_OK) {
        return status;
    }

    if (import->pointer == 0) {
        status = uct_cuda_rc_pool_is_obstructed(super) ?
                         UCS_ERR_BUSY :
                         UCT_CUDA_RC_MAP_CALL(cuMemPoolImportPointer, base_p,
                                              import->block->pool,
                                              &super->allocation.pool.data);
        if (status != UCS_OK) {
            return status;
        }
        import->pointer = *base_p;
    }

    *base_p = import->pointer;
    return UCS_OK;
}

/* All contexts share the one pointer, and any of them can free it */
static void uct_cuda_rc_pool_unmap(uct_cuda_rc_import_t *super,
                                   CUdeviceptr base)
{
    uct_cuda_rc_pool_import_t *import = ucs_derived_of(
            super, uct_cuda_rc_pool_import_t);

    if (import->pointer != 0) {
        UCX_CUDA_CLEANUP(cuMemFree, import->pointer);
        import->pointer = 0;
    }
}

static void uct_cuda_rc_pool_close(uct_cuda_rc_import_t *super)
{
    uct_cuda_rc_pool_import_t *import = ucs_derived_of(
            super, uct_cuda_rc_pool_import_t);
    ucx_cuda_scope_t scope;

    /* The pointer outlives the contexts that used it */
    if ((import->pointer != 0) && (ucx_cuda_relax(&scope) == UCS_OK)) {
        uct_cuda_rc_pool_unmap(super, import->pointer);
        ucx_cuda_unrelax(&scope);
    }

    if (import->block != NULL) {
        uct_cuda_rc_pool_block_put(import->block);
    }
}

const uct_cuda_rc_import_ops_t uct_cuda_rc_pool_ops = {
        .import_size = sizeof(uct_cuda_rc_pool_import_t),
        .map         = uct_cuda_rc_pool_map,
        .unmap       = uct_cuda_rc_pool_unmap,
        .close       = uct_cuda_rc_pool_close,
};
