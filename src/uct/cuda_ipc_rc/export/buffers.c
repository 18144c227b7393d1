/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "buffers.h"

#include <common/locks.h>
#include <common/pointer.h>
#include <ucs/sys/math.h>
#include <uct/cuda_ipc_rc/base/table.h>
#include <uct/cuda_ipc_rc/base/tree.h>

#include <stdlib.h>
#include <unistd.h>

/* cuMemAlloc carves buffers of up to this size out of blocks of 2 MiB. The next
 * buffer in a block takes over the importer's mapping, so the frees in a few
 * blocks do not wait for it to be closed. */
#define UCT_CUDA_RC_SMALL_BUFFER UCS_MBYTE
#define UCT_CUDA_RC_BLOCK_SIZE   (2 * UCS_MBYTE)
#define UCT_CUDA_RC_LATE_BLOCKS  8

typedef struct {
    uct_cuda_rc_node_t node;
    uint64_t buffer_id;
    uint32_t slot;
    uct_cuda_rc_key_kind_t kind;
    int is_in_doubt;
    ucs_list_link_t link; /* In `listed`, or in `spare` to keep its slot */
} uct_cuda_rc_buffer_t;

/* Importers can write to the table, so only their bits are read from it */
static struct {
    pthread_mutex_t lock;
    uct_cuda_rc_table_t *table; /* Only the open and the close change it */
    int fd;
    uint32_t num_slots UCX_CUDA_GUARDED_BY(lock); /* Slot zero stays free */
    void *by_address UCX_CUDA_GUARDED_BY(lock);
    /* The next to be polled comes first */
    ucs_list_link_t listed UCX_CUDA_GUARDED_BY(lock);
    size_t num_listed UCX_CUDA_GUARDED_BY(lock);
    /* The buffers in doubt, and one if we have no hooks */
    unsigned num_doubts UCX_CUDA_GUARDED_BY(lock);
    ucs_list_link_t spare UCX_CUDA_GUARDED_BY(lock);
    uint64_t late_blocks[UCT_CUDA_RC_LATE_BLOCKS] UCX_CUDA_GUARDED_BY(lock);
    unsigned num_late_blocks UCX_CUDA_GUARDED_BY(lock);
} uct_cuda_rc_buffers = {
        .lock   = PTHREAD_MUTEX_INITIALIZER,
        .listed = UCS_LIST_INITIALIZER(&uct_cuda_rc_buffers.listed,
                                       &uct_cuda_rc_buffers.listed),
        .spare  = UCS_LIST_INITIALIZER(&uct_cuda_rc_buffers.spare,
                                       &uct_cuda_rc_buffers.spare)};

ucs_status_t uct_cuda_rc_buffers_open(int is_polled)
{
    uct_cuda_rc_table_t *table = uct_cuda_rc_table_create(
            &uct_cuda_rc_buffers.fd);

    if (table == NULL) {
        return UCS_ERR_IO_ERROR;
    }

    table->is_polled = is_polled;
    pthread_mutex_lock(&uct_cuda_rc_buffers.lock);
    uct_cuda_rc_buffers.table      = table;
    uct_cuda_rc_buffers.num_slots  = 1;
    uct_cuda_rc_buffers.num_doubts = is_polled;
    pthread_mutex_unlock(&uct_cuda_rc_buffers.lock);
    return UCS_OK;
}

int uct_cuda_rc_buffers_fd(void)
{
    return uct_cuda_rc_buffers.fd;
}

/* Whether the memory is to be back when its free returns */
static int uct_cuda_rc_buffer_is_urgent(const uct_cuda_rc_buffer_t *buffer)
        UCX_CUDA_REQUIRES(uct_cuda_rc_buffers.lock)
{
    const uint64_t block = buffer->node.base / UCT_CUDA_RC_BLOCK_SIZE;

    /* A pool keeps its memory anyway, and its frees must not block */
    if (buffer->kind == UCT_CUDA_RC_KEY_POOL) {
        return 0;
    }
    if (buffer->node.size > UCT_CUDA_RC_SMALL_BUFFER) {
        return 1;
    }

    for (unsigned i = 0; i < uct_cuda_rc_buffers.num_late_blocks; ++i) {
        if (uct_cuda_rc_buffers.late_blocks[i] == block) {
            return 0;
        }
    }
    if (uct_cuda_rc_buffers.num_late_blocks == UCT_CUDA_RC_LATE_BLOCKS) {
        uct_cuda_rc_buffers.num_late_blocks = 0;
        return 1;
    }

    uct_cuda_rc_buffers.late_blocks[uct_cuda_rc_buffers.num_late_blocks++] =
            block;
    return 0;
}

/* Returns whether the free should wait for an importer */
static int uct_cuda_rc_buffer_revoke(uct_cuda_rc_buffer_t *buffer)
        UCX_CUDA_REQUIRES(uct_cuda_rc_buffers.lock)
{
    uct_cuda_rc_slot_t *slot = &uct_cuda_rc_buffers.table->slots[buffer->slot];
    uint64_t importers;

    slot->buffer_id = 0;
    ++uct_cuda_rc_buffers.table->num_frees;
    importers = atomic_exchange(&slot->importers, 0);
    if (buffer->is_in_doubt && (--uct_cuda_rc_buffers.num_doubts == 0)) {
        uct_cuda_rc_buffers.table->is_polled = 0;
    }

    uct_cuda_rc_tree_remove(&uct_cuda_rc_buffers.by_address, &buffer->node);
    ucs_list_del(&buffer->link);
    ucs_list_add_head(&uct_cuda_rc_buffers.spare, &buffer->link);
    --uct_cuda_rc_buffers.num_listed;

    return (importers != 0) &&
           uct_cuda_rc_subscribers_note(
                   importers,
                   &(uct_cuda_rc_record_t){.base      = buffer->node.base,
                                           .size      = buffer->node.size,
                                           .buffer_id = buffer->buffer_id}) &&
           uct_cuda_rc_buffer_is_urgent(buffer);
}

static uct_cuda_rc_buffer_t *uct_cuda_rc_buffers_find(uint64_t base,
                                                      uint64_t size)
        UCX_CUDA_REQUIRES(uct_cuda_rc_buffers.lock)
{
    const uct_cuda_rc_node_t range = {.base = base, .size = size};

    return UCT_CUDA_RC_TREE_FIND(&uct_cuda_rc_buffers.by_address,
                                 uct_cuda_rc_buffer_t, &range);
}

void uct_cuda_rc_buffers_revoke(uint64_t base, uint64_t size,
                                int is_before_free)
{
    uct_cuda_rc_buffer_t *buffer;
    int is_urgent = 0;

    pthread_mutex_lock(&uct_cuda_rc_buffers.lock);
    while ((buffer = uct_cuda_rc_buffers_find(base, size)) != NULL) {
        is_urgent |= uct_cuda_rc_buffer_revoke(buffer);
    }
    pthread_mutex_unlock(&uct_cuda_rc_buffers.lock);

    if (is_urgent && is_before_free) {
        uct_cuda_rc_subscribers_await();
    }
}

static uct_cuda_rc_buffer_t *uct_cuda_rc_buffers_take_spare(void)
        UCX_CUDA_REQUIRES(uct_cuda_rc_buffers.lock)
{
    uct_cuda_rc_buffer_t *buffer;

    if (!ucs_list_is_empty(&uct_cuda_rc_buffers.spare)) {
        return ucs_list_extract_head(&uct_cuda_rc_buffers.spare,
                                     uct_cuda_rc_buffer_t, link);
    }

    buffer = (uct_cuda_rc_buffers.num_slots < UCT_CUDA_RC_NUM_SLOTS) ?
                     malloc(sizeof(*buffer)) :
                     NULL;
    if (buffer != NULL) {
        buffer->slot = uct_cuda_rc_buffers.num_slots++;
    }
    return buffer;
}

/* A failed query does not prove that the buffer was freed */
static int uct_cuda_rc_buffer_is_gone(uint64_t base, uint64_t buffer_id)
{
    unsigned long long current_id;

    return (ucx_cuda_pointer_buffer_id(UCS_LOG_LEVEL_DEBUG, base,
                                       &current_id) == UCS_OK) &&
           (current_id != buffer_id);
}

static uct_cuda_rc_buffer_t *
uct_cuda_rc_buffers_list(const uct_cuda_rc_allocation_t *allocation,
                         int is_in_doubt)
        UCX_CUDA_REQUIRES(uct_cuda_rc_buffers.lock)
{
    uct_cuda_rc_buffer_t *buffer;

    /* Live buffers cannot overlap, so the older of two has been freed */
    while ((buffer = uct_cuda_rc_buffers_find(allocation->base,
                                              allocation->size)) != NULL) {
        if (buffer->buffer_id >= allocation->buffer_id) {
            return (buffer->buffer_id == allocation->buffer_id) ? buffer : NULL;
        }
        (void)uct_cuda_rc_buffer_revoke(buffer);
    }

    /* A free and the next allocation may have passed since the caller asked */
    buffer = uct_cuda_rc_buffer_is_gone(allocation->base,
                                        allocation->buffer_id) ?
                     NULL :
                     uct_cuda_rc_buffers_take_spare();
    if (buffer == NULL) {
        return NULL;
    }

    buffer->node      = (uct_cuda_rc_node_t){.base = allocation->base,
                                             .size = allocation->size};
    buffer->buffer_id = allocation->buffer_id;
    buffer->kind      = allocation->kind;
    if (!uct_cuda_rc_tree_add(&uct_cuda_rc_buffers.by_address, &buffer->node)) {
        ucs_list_add_head(&uct_cuda_rc_buffers.spare, &buffer->link);
        return NULL;
    }

    ucs_list_add_tail(&uct_cuda_rc_buffers.listed, &buffer->link);
    ++uct_cuda_rc_buffers.num_listed;
    buffer->is_in_doubt = is_in_doubt;
    if (is_in_doubt && (uct_cuda_rc_buffers.num_doubts++ == 0)) {
        uct_cuda_rc_buffers.table->is_polled = 1;
    }
    uct_cuda_rc_buffers.table->slots[buffer->slot].buffer_id =
            buffer->buffer_id;
    return buffer;
}

ucs_status_t uct_cuda_rc_buffers_add(uct_cuda_rc_allocation_t *allocation,
                                     int is_in_doubt)
{
    const uct_cuda_rc_buffer_t *buffer = NULL;

    pthread_mutex_lock(&uct_cuda_rc_buffers.lock);
    if (uct_cuda_rc_buffers.table != NULL) {
        buffer = uct_cuda_rc_buffers_list(allocation, is_in_doubt);
    }
    allocation->slot = (buffer != NULL) ? buffer->slot : 0;
    pthread_mutex_unlock(&uct_cuda_rc_buffers.lock);
    return (buffer != NULL) ? UCS_OK : UCS_ERR_NO_RESOURCE;
}

int uct_cuda_rc_buffers_has(uint32_t slot, uint64_t buffer_id)
{
    int is_listed;

    pthread_mutex_lock(&uct_cuda_rc_buffers.lock);
    is_listed = (uct_cuda_rc_buffers.table != NULL) &&
                uct_cuda_rc_table_has(uct_cuda_rc_buffers.table, slot,
                                      buffer_id);
    pthread_mutex_unlock(&uct_cuda_rc_buffers.lock);
    return is_listed;
}

static void uct_cuda_rc_buffers_poll_next(void)
        UCX_CUDA_REQUIRES(uct_cuda_rc_buffers.lock)
{
    uct_cuda_rc_buffer_t *buffer = ucs_list_extract_head(
            &uct_cuda_rc_buffers.listed, uct_cuda_rc_buffer_t, link);

    ucs_list_add_tail(&uct_cuda_rc_buffers.listed, &buffer->link);
    if (uct_cuda_rc_buffer_is_gone(buffer->node.base, buffer->buffer_id)) {
        (void)uct_cuda_rc_buffer_revoke(buffer);
    }
}

void uct_cuda_rc_buffers_poll(size_t limit)
{
    pthread_mutex_lock(&uct_cuda_rc_buffers.lock);
    for (size_t i = ucs_min(limit, uct_cuda_rc_buffers.num_listed); i > 0;
         --i) {
        uct_cuda_rc_buffers_poll_next();
    }
    pthread_mutex_unlock(&uct_cuda_rc_buffers.lock);
}

void uct_cuda_rc_buffers_revoke_all(void)
{
    uct_cuda_rc_buffers.table->is_closed = 1;
    uct_cuda_rc_buffers_revoke(0, UINT64_MAX, 1);
}

void uct_cuda_rc_buffers_close(void)
{
    uct_cuda_rc_buffer_t *buffer, *next;

    /* An importer may have been given another chunk since the revocation */
    pthread_mutex_lock(&uct_cuda_rc_buffers.lock);
    ucs_list_for_each_safe (buffer, next, &uct_cuda_rc_buffers.listed, link) {
        (void)uct_cuda_rc_buffer_revoke(buffer);
    }
    ucs_list_for_each_safe (buffer, next, &uct_cuda_rc_buffers.spare, link) {
        free(buffer);
    }
    ucs_list_head_init(&uct_cuda_rc_buffers.spare);

    uct_cuda_rc_table_unmap(uct_cuda_rc_buffers.table);
    uct_cuda_rc_buffers.table = NULL;
    close(uct_cuda_rc_buffers.fd);
    pthread_mutex_unlock(&uct_cuda_rc_buffers.lock);
}
