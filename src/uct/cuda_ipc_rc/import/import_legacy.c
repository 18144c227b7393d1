/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Memory from cuMemAlloc, which each context maps by the IPC handle in the key.
 *
 * CUDA maps the whole block that an allocation was carved from, and refuses to
 * open an allocation that overlaps an open one of that block. The older
 * allocation has been freed, but its handle can be closed only while the
 * process is idle. So the new allocation borrows the old mapping, through which
 * a kernel reaches the whole block, but a memcpy only the old range. */

#include "mapping.h"

#include <common/invariant.h>
#include <uct/cuda_ipc_rc/base/counters.h>
#include <uct/cuda_ipc_rc/base/slow_path.h>
#include <uct/cuda_ipc_rc/cuda/idle.h>

#include <stdlib.h>
#include <unistd.h>

/* A handle that is open in one context. The peer's lock guards it. */
typedef struct uct_cuda_rc_ipc {
    uct_cuda_rc_node_t node; /* In the peer's ipc_mappings */
    uint64_t buffer_id;      /* Latest allocation with exactly this range */
    uint64_t freed_id; /* buffer_id, once a newer allocation overlaps it */
    CUcontext context;
    CUdeviceptr base;
    uct_cuda_rc_peer_t *peer;
    unsigned refs;  /* Mappings that use this handle */
    int is_garbage; /* Queued for the reaper, which closes it if still unused */
    uct_cuda_rc_garbage_t garbage;
} uct_cuda_rc_ipc_t;

/* A destroyed context has closed its mappings already */
static void uct_cuda_rc_ipc_close(uct_cuda_rc_ipc_t *ipc)
{
    ucx_cuda_scope_t scope;

    if (ucx_cuda_enter_if_alive(ipc->context, ipc->node.group[0], &scope) ==
        UCS_OK) {
        UCX_CUDA_CLEANUP(cuIpcCloseMemHandle, ipc->base);
        ucx_cuda_leave(&scope);
    }

    uct_cuda_rc_count(UCT_CUDA_RC_MAPPINGS_OPEN, -1);
}

/* The peer is locked first, so that no launch waits while we wait for it */
static int uct_cuda_rc_ipc_release(uct_cuda_rc_garbage_t *garbage,
                                   int is_forced)
{
    uct_cuda_rc_ipc_t *ipc   = ucs_container_of(garbage, uct_cuda_rc_ipc_t,
                                                garbage);
    uct_cuda_rc_peer_t *peer = ipc->peer;
    int is_unused;

    if (!uct_cuda_rc_peer_lock_briefly(peer)) {
        return 0;
    }

    is_unused = (ipc->refs == 0);
    if (!is_unused || !(is_forced || uct_cuda_rc_idle_enter())) {
        ipc->is_garbage = is_unused;
        pthread_mutex_unlock(&peer->lock);
        return !is_unused;
    }

    uct_cuda_rc_ipc_close(ipc);
    if (!is_forced) {
        uct_cuda_rc_idle_leave();
    }
    uct_cuda_rc_tree_remove(&peer->ipc_mappings, &ipc->node);
    pthread_mutex_unlock(&peer->lock);

    free(ipc);
    uct_cuda_rc_peer_put(peer);
    return 1;
}

static void uct_cuda_rc_ipc_put(uct_cuda_rc_ipc_t *ipc)
{
    UCX_CUDA_ASSERT_LOCKED(&ipc->peer->lock);
    UCX_CUDA_ASSERT(ipc->refs > 0);
    if ((--ipc->refs == 0) && !ipc->is_garbage) {
        ipc->is_garbage = 1;
        uct_cuda_rc_reaper_add(&ipc->garbage);
    }
}

static ucs_status_t uct_cuda_rc_ipc_open(uct_cuda_rc_ipc_t *ipc,
                                         CUipcMemHandle handle)
{
    ucs_status_t status;

    if (!uct_cuda_rc_tree_add(&ipc->peer->ipc_mappings, &ipc->node)) {
        return UCS_ERR_NO_MEMORY;
    }

    status = UCT_CUDA_RC_MAP_CALL(cuIpcOpenMemHandle, &ipc->base, handle,
                                  CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    if (status != UCS_OK) {
        uct_cuda_rc_tree_remove(&ipc->peer->ipc_mappings, &ipc->node);
    }
    return status;
}

static ucs_status_t uct_cuda_rc_ipc_create(uct_cuda_rc_import_t *import,
                                           uct_cuda_rc_context_t *context,
                                           const uct_cuda_rc_node_t *node,
                                           uct_cuda_rc_ipc_t **ipc_p)
{
    static atomic_int same_pid_fails;
    const uct_cuda_rc_allocation_t *allocation = &import->allocation;
    const int has_same_pid = (allocation->legacy.pid == (uint64_t)getpid());
    uct_cuda_rc_ipc_t *ipc;
    ucs_status_t status;

    if (uct_cuda_rc_context_lacks_peer(context, allocation->gpu_id)) {
        return UCS_ERR_UNSUPPORTED;
    }
    if (has_same_pid && same_pid_fails) {
        return UCS_ERR_UNREACHABLE;
    }

    ipc = malloc(sizeof(*ipc));
    if (ipc == NULL) {
        ucs_error("no memory for a mapping");
        return UCS_ERR_NO_MEMORY;
    }

    *ipc = (uct_cuda_rc_ipc_t){
            .node      = *node,
            .buffer_id = allocation->buffer_id,
            .context   = context->super.handle,
            .peer      = import->peer,
            .garbage   = {.release = uct_cuda_rc_ipc_release, .stalls = 1}};
    status = uct_cuda_rc_ipc_open(ipc, allocation->legacy.handle);
    if (status == UCS_OK) {
        uct_cuda_rc_count_mapping(1);
        ++import->peer->refs;
        *ipc_p = ipc;
        return UCS_OK;
    }

    free(ipc);
    if ((status == UCS_ERR_UNSUPPORTED) &&
        (allocation->gpu_id != context->gpu_id)) {
        uct_cuda_rc_context_give_peer_up(context, allocation->gpu_id);
    } else if ((status == UCS_ERR_IO_ERROR) && has_same_pid) {
        uct_cuda_rc_slow_path_report(UCT_CUDA_RC_SLOW_SAME_PID);
        same_pid_fails = 1;
        return UCS_ERR_UNREACHABLE;
    }
    return status;
}

/* Whether the driver reports that the mapped block covers the whole range */
static int uct_cuda_rc_ipc_block_contains(const uct_cuda_rc_ipc_t *ipc,
                                          CUdeviceptr base, size_t size)
{
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR,
                                   CU_POINTER_ATTRIBUTE_MAPPING_SIZE};
    CUdeviceptr block_base      = 0;
    size_t block_size           = 0;
    void *values[]              = {&block_base, &block_size};

    return (UCX_CUDA_TRY(cuPointerGetAttributes, 2, names, values, ipc->base) ==
            UCS_OK) &&
           ucx_cuda_range_contains(block_base, block_size, base, size);
}

static ucs_status_t
uct_cuda_rc_ipc_lend(uct_cuda_rc_ipc_t *ipc,
                     const uct_cuda_rc_allocation_t *allocation,
                     uct_cuda_rc_mapping_t *mapping, unsigned flags)
{
    /* An allocation that a newer one overlaps has been freed */
    if ((allocation->buffer_id < ipc->buffer_id) ||
        (allocation->buffer_id == ipc->freed_id)) {
        return UCS_ERR_INVALID_ADDR;
    }

    if ((allocation->base == ipc->node.base) &&
        (allocation->size == ipc->node.size)) {
        ipc->buffer_id = allocation->buffer_id;
    } else {
        ipc->freed_id = ipc->buffer_id;
    }

    mapping->base         = ipc->base + (allocation->base - ipc->node.base);
    mapping->needs_kernel = !ucx_cuda_range_contains(
            ipc->node.base, ipc->node.size, allocation->base, allocation->size);
    if (!mapping->needs_kernel) {
        return UCS_OK;
    }

    if (!mapping->context->has_kernel ||
        !uct_cuda_rc_ipc_block_contains(ipc, mapping->base, allocation->size)) {
        return UCS_ERR_UNREACHABLE;
    }

    return (flags & UCT_CUDA_RC_MAP_FOR_KERNEL) ? UCS_OK :
                                                  UCS_ERR_ALREADY_EXISTS;
}

static ucs_status_t uct_cuda_rc_legacy_map(uct_cuda_rc_import_t *import,
                                           uct_cuda_rc_mapping_t *mapping,
                                           unsigned flags)
{
    const uct_cuda_rc_allocation_t *allocation = &import->allocation;
    const uct_cuda_rc_node_t node              = {
                         .group = {mapping->context_id, allocation->legacy.block_id},
                         .base  = allocation->base,
                         .size  = allocation->size};
    uct_cuda_rc_ipc_t *ipc = UCT_CUDA_RC_TREE_FIND(&import->peer->ipc_mappings,
                                                   uct_cuda_rc_ipc_t, &node);
    ucs_status_t status;

    if (ipc == NULL) {
        status = uct_cuda_rc_ipc_create(import, mapping->context, &node, &ipc);
        if (status != UCS_OK) {
            return status;
        }
    }

    ++ipc->refs;
    status = uct_cuda_rc_ipc_lend(ipc, allocation, mapping, flags);
    if (status != UCS_OK) {
        uct_cuda_rc_ipc_put(ipc);
        return status;
    }

    /* Cache only an import with the handle's own range. A borrower goes with
     * its keys, so that the reaper can close the old handle for a later key. */
    if ((ipc->buffer_id == allocation->buffer_id) && !import->is_cached) {
        import->is_cached = 1;
        uct_cuda_rc_import_ref(import);
    }

    mapping->ipc = ipc;
    return UCS_OK;
}

static void uct_cuda_rc_legacy_close(uct_cuda_rc_import_t *import)
{
    for (const uct_cuda_rc_mapping_t *mapping = import->mappings;
         mapping != NULL; mapping             = mapping->next) {
        if (mapping->ipc != NULL) {
            uct_cuda_rc_ipc_put(mapping->ipc);
        }
    }
}

const uct_cuda_rc_import_ops_t uct_cuda_rc_legacy_ops = {
        .import_size = sizeof(uct_cuda_rc_import_t),
        .map         = uct_cuda_rc_legacy_map,
        .close       = uct_cuda_rc_legacy_close,
};
