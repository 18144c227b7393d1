/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "export.h"
#include "buffers.h"

#include <common/locks.h>
#include <uct/cuda_ipc_rc/base/identity.h>
#include <uct/cuda_ipc_rc/base/slow_path.h>
#include <uct/cuda_ipc_rc/cuda/gpu.h>
#include <uct/cuda_ipc_rc/cuda/memtype.h>

#include <string.h>
#include <unistd.h>

#define UCT_CUDA_RC_NUM_RECENT_EXPORTS 4096

static ucs_status_t (*uct_cuda_rc_export_start_serving)(void);

/* Cache of exports by buffer id. An export costs up to 25 us, finding memory
 * unshareable 0.4 us, and a program sends a buffer many times. Ids are never
 * reused, so no entry goes stale, and they are sequential, so few collide. */
static struct {
    pthread_mutex_t lock;
    uct_cuda_rc_allocation_t
            entries[UCT_CUDA_RC_NUM_RECENT_EXPORTS] UCX_CUDA_GUARDED_BY(lock);
    uint64_t newest_ids[UCT_CUDA_RC_NUM_RECENT_EXPORTS] UCX_CUDA_GUARDED_BY(
            lock);
} uct_cuda_rc_recent = {.lock = PTHREAD_MUTEX_INITIALIZER};

void uct_cuda_rc_export_init(ucs_status_t (*start_serving)(void))
{
    uct_cuda_rc_export_start_serving = start_serving;
}

static int uct_cuda_rc_export_lookup(uint64_t buffer_id,
                                     uct_cuda_rc_allocation_t *allocation)
{
    const uct_cuda_rc_allocation_t *entry =
            &uct_cuda_rc_recent
                     .entries[buffer_id % UCT_CUDA_RC_NUM_RECENT_EXPORTS];
    int is_found;

    pthread_mutex_lock(&uct_cuda_rc_recent.lock);
    is_found = (entry->owner == uct_cuda_rc_process.id) &&
               (entry->buffer_id == buffer_id);
    if (is_found) {
        *allocation = *entry;
    }
    pthread_mutex_unlock(&uct_cuda_rc_recent.lock);

    /* A free that has failed, or is waiting for the GPU, has revoked the buffer
     * all the same. In the second case the driver would block another export.
     */
    return is_found && ((allocation->kind == UCT_CUDA_RC_KEY_PRIVATE) ||
                        uct_cuda_rc_buffers_has(allocation->slot, buffer_id) ||
                        (uct_cuda_rc_buffers_add(allocation, 1) == UCS_OK));
}

static void
uct_cuda_rc_export_cache_add(const uct_cuda_rc_allocation_t *allocation)
{
    pthread_mutex_lock(&uct_cuda_rc_recent.lock);
    uct_cuda_rc_recent.entries[allocation->buffer_id %
                               UCT_CUDA_RC_NUM_RECENT_EXPORTS] = *allocation;
    pthread_mutex_unlock(&uct_cuda_rc_recent.lock);
}

/* True at most once for an id */
static int uct_cuda_rc_export_is_first_use(uint64_t buffer_id)
{
    uint64_t *newest =
            &uct_cuda_rc_recent
                     .newest_ids[buffer_id % UCT_CUDA_RC_NUM_RECENT_EXPORTS];
    int is_new;

    pthread_mutex_lock(&uct_cuda_rc_recent.lock);
    is_new = (buffer_id > *newest);
    if (is_new) {
        *newest = buffer_id;
    }
    pthread_mutex_unlock(&uct_cuda_rc_recent.lock);
    return is_new;
}

/* An owner may never copy, so this loads no kernel into its context */
static ucs_status_t
uct_cuda_rc_export_legacy(const ucx_cuda_pointer_t *pointer,
                          uct_cuda_rc_allocation_t *allocation)
{
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    status = ucx_cuda_enter(pointer->context, &scope);
    if (status != UCS_OK) {
        return status;
    }

    allocation->legacy.pid = getpid();
    status = UCX_CUDA_TRY(cuPointerGetAttribute, &allocation->legacy.block_id,
                          CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID, pointer->base);
    if (status == UCS_OK) {
        status = UCX_CUDA_TRY(cuIpcGetMemHandle, &allocation->legacy.handle,
                              pointer->base);
    }
    ucx_cuda_leave(&scope);
    return status;
}

static ucs_status_t
uct_cuda_rc_export_pool(const ucx_cuda_pointer_t *pointer,
                        uct_cuda_rc_allocation_t *allocation)
{
    ucx_cuda_scope_t scope;
    ucs_status_t status;
    int fd;

    status = ucx_cuda_relax(&scope);
    if (status != UCS_OK) {
        return status;
    }

    allocation->pool.block_id = pointer->pool.block_id;
    status = UCX_CUDA_CALL_LOG(UCS_LOG_LEVEL_DEBUG, cuMemPoolExportPointer,
                               &allocation->pool.data, pointer->base);

    /* The driver exports no pointer until its pool has been exported once */
    if ((status != UCS_OK) &&
        (UCX_CUDA_TRY(cuMemPoolExportToShareableHandle, &fd,
                      pointer->pool.handle,
                      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0) == UCS_OK)) {
        close(fd);
        status = UCX_CUDA_TRY(cuMemPoolExportPointer, &allocation->pool.data,
                              pointer->base);
    }

    ucx_cuda_unrelax(&scope);
    return status;
}

static ucs_status_t
uct_cuda_rc_export_handle(const ucx_cuda_pointer_t *pointer,
                          uct_cuda_rc_allocation_t *allocation)
{
    ucs_status_t status;

    status = uct_cuda_rc_gpu_id(pointer->device, &allocation->gpu_id);
    if (status != UCS_OK) {
        return status;
    }

    allocation->secret = uct_cuda_rc_process_secret(
            pointer->base, pointer->size, pointer->buffer_id);
    if (pointer->kind == UCX_CUDA_MEMORY_VMM) {
        allocation->vmm.digest        = pointer->vmm.digest;
        allocation->vmm.reserved_base = pointer->vmm.reserved_base;
        allocation->vmm.reserved_size = pointer->vmm.reserved_size;
        return UCS_OK;
    }

    status = (pointer->kind == UCX_CUDA_MEMORY_POOL) ?
                     uct_cuda_rc_export_pool(pointer, allocation) :
                     uct_cuda_rc_export_legacy(pointer, allocation);
    if ((status == UCS_OK) && (allocation->slot != 0)) {
        uct_cuda_rc_export_cache_add(allocation);
    }
    return status;
}

static uct_cuda_rc_slow_cause_t
uct_cuda_rc_export_obstacle(const ucx_cuda_pointer_t *pointer)
{
    switch (pointer->kind) {
    case UCX_CUDA_MEMORY_PLAIN:
        return UCT_CUDA_RC_SLOW_NO_CAUSE;
    case UCX_CUDA_MEMORY_MANAGED:
        return UCT_CUDA_RC_SLOW_MANAGED;
    case UCX_CUDA_MEMORY_POOL:
        return pointer->has_fd_handles ? UCT_CUDA_RC_SLOW_NO_CAUSE :
                                         UCT_CUDA_RC_SLOW_PRIVATE_POOL;
    case UCX_CUDA_MEMORY_VMM:
        return pointer->has_fd_handles ? UCT_CUDA_RC_SLOW_NO_CAUSE :
                                         UCT_CUDA_RC_SLOW_PRIVATE_VMM;
    default:
        return UCT_CUDA_RC_SLOW_NOT_ALLOCATED;
    }
}

/* Returns why the allocation cannot be shared, and the caller then makes it
 * private. With NO_CAUSE it is shared, unless this is a one-off first use. */
static uct_cuda_rc_slow_cause_t
uct_cuda_rc_export_share(const ucx_cuda_pointer_t *pointer, int is_one_off,
                         uct_cuda_rc_allocation_t *allocation)
{
    const uct_cuda_rc_slow_cause_t obstacle = uct_cuda_rc_export_obstacle(
            pointer);

    if (obstacle != UCT_CUDA_RC_SLOW_NO_CAUSE) {
        return obstacle;
    }

    /* For one short message, sharing pool or VMM memory is slower than
     * staging */
    if ((pointer->kind != UCX_CUDA_MEMORY_PLAIN) &&
        uct_cuda_rc_export_is_first_use(pointer->buffer_id) && is_one_off) {
        return UCT_CUDA_RC_SLOW_NO_CAUSE;
    }

    allocation->kind = (pointer->kind == UCX_CUDA_MEMORY_VMM) ?
                               UCT_CUDA_RC_KEY_VMM :
                       (pointer->kind == UCX_CUDA_MEMORY_POOL) ?
                               UCT_CUDA_RC_KEY_POOL :
                               UCT_CUDA_RC_KEY_LEGACY_IPC;
    if ((uct_cuda_rc_export_start_serving() == UCS_OK) &&
        ((pointer->kind == UCX_CUDA_MEMORY_VMM) ||
         (uct_cuda_rc_buffers_add(allocation, 0) == UCS_OK))) {
        allocation->net_id = uct_cuda_rc_process.namespaces.net;
    } else if (pointer->kind != UCX_CUDA_MEMORY_PLAIN) {
        return UCT_CUDA_RC_SLOW_NO_DESCRIPTOR;
    }

    if (uct_cuda_rc_export_handle(pointer, allocation) != UCS_OK) {
        uct_cuda_rc_slow_path_report_failure(UCT_CUDA_RC_FAILED_EXPORT);
        return UCT_CUDA_RC_SLOW_EXPORT_FAILED;
    }

    return UCT_CUDA_RC_SLOW_NO_CAUSE;
}

static ucs_status_t
uct_cuda_rc_export_anew(uint64_t address, size_t length, int is_one_off,
                        uct_cuda_rc_allocation_t *allocation)
{
    uct_cuda_rc_slow_cause_t cause;
    ucx_cuda_pointer_t pointer;
    ucs_status_t status;

    status = ucx_cuda_pointer_query(address, length, &pointer);
    if (status != UCS_OK) {
        return status;
    }

    uct_cuda_rc_memtype_extend(&pointer);
    memset(allocation, 0, sizeof(*allocation));
    allocation->kind      = UCT_CUDA_RC_KEY_PRIVATE;
    allocation->owner     = uct_cuda_rc_process.id;
    allocation->buffer_id = pointer.buffer_id;
    allocation->base      = pointer.base;
    allocation->size      = pointer.size;
    if (pointer.kind == UCX_CUDA_MEMORY_HOST) {
        return UCS_OK;
    }

    cause = ucx_cuda_pointer_covers(&pointer, address, length) ?
                    uct_cuda_rc_export_share(&pointer, is_one_off, allocation) :
                    UCT_CUDA_RC_SLOW_SEVERAL_ALLOCATIONS;
    if (cause != UCT_CUDA_RC_SLOW_NO_CAUSE) {
        allocation->kind  = UCT_CUDA_RC_KEY_PRIVATE;
        allocation->cause = cause;
    }

    /* Cache the refusal, unless it is for several chunks: one id cannot show
     * that they are all still mapped */
    if ((cause == UCT_CUDA_RC_SLOW_MANAGED) ||
        (cause == UCT_CUDA_RC_SLOW_PRIVATE_POOL) ||
        ((cause == UCT_CUDA_RC_SLOW_PRIVATE_VMM) &&
         (pointer.vmm.digest == ucx_cuda_digest_add(0, pointer.buffer_id)))) {
        uct_cuda_rc_export_cache_add(allocation);
    }
    return UCS_OK;
}

ucs_status_t uct_cuda_rc_export(uint64_t address, size_t length, int is_one_off,
                                uct_cuda_rc_allocation_t *allocation)
{
    unsigned long long buffer_id;
    ucs_status_t status;

    status = ucx_cuda_pointer_buffer_id(UCS_LOG_LEVEL_ERROR, address,
                                        &buffer_id);
    if (status != UCS_OK) {
        return status;
    }

    if (uct_cuda_rc_export_lookup(buffer_id, allocation) &&
        ucx_cuda_range_contains(allocation->base, allocation->size, address,
                                length)) {
        return UCS_OK;
    }

    return uct_cuda_rc_export_anew(address, length, is_one_off, allocation);
}
