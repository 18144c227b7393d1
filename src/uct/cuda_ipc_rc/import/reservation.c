/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "reservation.h"
#include "mapping.h"

#include <common/pointer.h>
#include <uct/cuda_ipc_rc/base/counters.h>
#include <uct/cuda_ipc_rc/base/slow_path.h>
#include <uct/cuda_ipc_rc/base/socket.h>

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

struct uct_cuda_rc_reservation {
    uct_cuda_rc_peer_t *peer;
    uint64_t remote_base;
    uint64_t size;
    CUdeviceptr base;
    unsigned refs;  /* One for each chunk, and one while a call adds chunks */
    int is_retired; /* New keys go to a new reservation */
    uct_cuda_rc_node_t node; /* In the peer's reservations, until retired */
    void *tree;              /* The chunks, by the owner's addresses */
    ucs_list_link_t chunks;
};

static void
uct_cuda_rc_reservation_unref(uct_cuda_rc_reservation_t *reservation)
{
    ucx_cuda_scope_t scope;

    if (--reservation->refs > 0) {
        return;
    }

    if (ucx_cuda_relax(&scope) == UCS_OK) {
        UCX_CUDA_CLEANUP(cuMemAddressFree, reservation->base,
                         reservation->size);
        ucx_cuda_unrelax(&scope);
    }

    if (!reservation->is_retired) {
        uct_cuda_rc_tree_remove(&reservation->peer->reservations,
                                &reservation->node);
    }
    free(reservation);
}

static uct_cuda_rc_chunk_t *
uct_cuda_rc_chunk_find(const uct_cuda_rc_reservation_t *reservation,
                       uint64_t base, uint64_t size)
{
    const uct_cuda_rc_node_t range = {.base = base, .size = size};

    return UCT_CUDA_RC_TREE_FIND(&reservation->tree, uct_cuda_rc_chunk_t,
                                 &range);
}

static void uct_cuda_rc_chunk_destroy_if_unused(uct_cuda_rc_chunk_t *chunk)
{
    uct_cuda_rc_reservation_t *reservation = chunk->reservation;
    ucx_cuda_scope_t scope;

    if (chunk->is_cached || !ucs_list_is_empty(&chunk->uses)) {
        return;
    }

    if (ucx_cuda_relax(&scope) == UCS_OK) {
        UCX_CUDA_CLEANUP(cuMemUnmap, chunk->base, chunk->node.size);
        ucx_cuda_unrelax(&scope);
    }

    uct_cuda_rc_count(UCT_CUDA_RC_MAPPINGS_OPEN, -1);
    uct_cuda_rc_tree_remove(&reservation->tree, &chunk->node);
    uct_cuda_rc_watch_remove(&chunk->watch);
    ucs_list_del(&chunk->link);
    free(chunk);
    uct_cuda_rc_reservation_unref(reservation);
}

static void uct_cuda_rc_chunk_uncache(uct_cuda_rc_chunk_t *chunk)
{
    chunk->is_cached = 0;
    uct_cuda_rc_chunk_destroy_if_unused(chunk);
}

static void uct_cuda_rc_chunk_on_freed(uct_cuda_rc_watch_t *watch)
{
    uct_cuda_rc_chunk_t *chunk = ucs_container_of(watch, uct_cuda_rc_chunk_t,
                                                  watch);
    uct_cuda_rc_chunk_use_t *use;

    ucs_list_for_each (use, &chunk->uses, link) {
        uct_cuda_rc_import_revoke(use->import);
    }

    uct_cuda_rc_chunk_uncache(chunk);
}

static void uct_cuda_rc_chunk_drop_if_idle(uct_cuda_rc_watch_t *watch)
{
    uct_cuda_rc_chunk_t *chunk = ucs_container_of(watch, uct_cuda_rc_chunk_t,
                                                  watch);

    if (ucs_list_is_empty(&chunk->uses)) {
        uct_cuda_rc_chunk_uncache(chunk);
    }
}

static ucs_status_t uct_cuda_rc_chunk_map(CUdeviceptr address, size_t size,
                                          int fd)
{
    CUmemGenericAllocationHandle handle;
    ucs_status_t status;

    status = UCT_CUDA_RC_MAP_CALL(cuMemImportFromShareableHandle, &handle,
                                  (void *)(uintptr_t)fd,
                                  CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    if (status != UCS_OK) {
        return status;
    }

    /* The mapping keeps the memory without the handle */
    status = UCT_CUDA_RC_MAP_CALL(cuMemMap, address, size, 0, handle, 0);
    UCX_CUDA_CLEANUP(cuMemRelease, handle);
    return status;
}

static ucs_status_t
uct_cuda_rc_chunk_create(uct_cuda_rc_reservation_t *reservation,
                         const uct_cuda_rc_record_t *buffer, int fd)
{
    uct_cuda_rc_chunk_t *chunk = malloc(sizeof(*chunk));
    ucs_status_t status;

    if (chunk != NULL) {
        *chunk = (uct_cuda_rc_chunk_t){
                .watch       = {.buffer       = *buffer,
                                .on_freed     = uct_cuda_rc_chunk_on_freed,
                                .drop_if_idle = uct_cuda_rc_chunk_drop_if_idle},
                .reservation = reservation,
                .base        = reservation->base +
                        (buffer->base - reservation->remote_base),
                .is_cached = 1,
                .node      = {.base = buffer->base, .size = buffer->size}};
    }
    if ((chunk == NULL) ||
        !uct_cuda_rc_tree_add(&reservation->tree, &chunk->node)) {
        ucs_error("no memory to import a chunk");
        free(chunk);
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_cuda_rc_chunk_map(chunk->base, buffer->size, fd);
    if (status != UCS_OK) {
        uct_cuda_rc_tree_remove(&reservation->tree, &chunk->node);
        free(chunk);
        return status;
    }

    uct_cuda_rc_count_mapping(1);
    ucs_list_head_init(&chunk->uses);
    uct_cuda_rc_owner_watch(&reservation->peer->owner, &chunk->watch);
    ucs_list_add_tail(&reservation->chunks, &chunk->link);
    ++reservation->refs;
    return UCS_OK;
}

/* Maps a new chunk in place of those that it overlaps, which their owner must
 * have freed. UCS_ERR_ALREADY_EXISTS if one of those is still in use. */
static ucs_status_t
uct_cuda_rc_reservation_replace(uct_cuda_rc_reservation_t *reservation,
                                const uct_cuda_rc_record_t *buffer, int fd)
{
    uct_cuda_rc_chunk_t *old;

    while ((old = uct_cuda_rc_chunk_find(reservation, buffer->base,
                                         buffer->size)) != NULL) {
        const int is_idle = ucs_list_is_empty(&old->uses);

        uct_cuda_rc_chunk_on_freed(&old->watch);
        if (!is_idle) {
            return UCS_ERR_ALREADY_EXISTS;
        }
    }

    return uct_cuda_rc_chunk_create(reservation, buffer, fd);
}

/* Brings the chunk at *address_p up to date, and advances *address_p past it */
static ucs_status_t
uct_cuda_rc_reservation_fetch(uct_cuda_rc_reservation_t *reservation,
                              const uct_cuda_rc_allocation_t *allocation,
                              uint64_t *address_p)
{
    const uct_cuda_rc_chunk_t *known = uct_cuda_rc_chunk_find(reservation,
                                                              *address_p, 1);
    const uint64_t known_id = (known != NULL) ? known->watch.buffer.buffer_id :
                                                0;
    uct_cuda_rc_record_t records[] = {
            {allocation->base, allocation->size, allocation->buffer_id,
             allocation->secret},
            {.base = *address_p, .size = 1, .buffer_id = known_id}};
    uct_cuda_rc_record_t buffer;
    ucs_status_t status;
    int fd;

    status = uct_cuda_rc_owner_request(&reservation->peer->owner,
                                       UCT_CUDA_RC_MESSAGE_OPEN_CHUNK, records,
                                       2, &fd);
    if (status != UCS_OK) {
        goto out;
    }

    buffer = records[0];
    if ((buffer.base != *address_p) ||
        !ucx_cuda_range_contains(allocation->base, allocation->size,
                                 buffer.base, buffer.size)) {
        ucs_diag("a key names 0x%" PRIx64 ", which its owner has unmapped",
                 *address_p);
        status = UCS_ERR_UNREACHABLE;
    } else if (fd != UCT_CUDA_RC_NO_FD) {
        status = uct_cuda_rc_reservation_replace(reservation, &buffer, fd);
    } else if (buffer.buffer_id != known_id) {
        uct_cuda_rc_slow_path_report(UCT_CUDA_RC_SLOW_NO_DESCRIPTOR);
        status = UCS_ERR_UNREACHABLE;
    }

    *address_p += buffer.size;
out:
    if (fd != UCT_CUDA_RC_NO_FD) {
        close(fd);
    }
    return status;
}

/* Returns the mapped chunk that begins at *address_p, and advances *address_p
 * past it. NULL if there is none within the allocation. */
static uct_cuda_rc_chunk_t *
uct_cuda_rc_chunk_next(const uct_cuda_rc_reservation_t *reservation,
                       const uct_cuda_rc_allocation_t *allocation,
                       uint64_t *address_p)
{
    uct_cuda_rc_chunk_t *chunk = (*address_p <
                                  allocation->base + allocation->size) ?
                                         uct_cuda_rc_chunk_find(reservation,
                                                                *address_p, 1) :
                                         NULL;

    if ((chunk == NULL) || (chunk->watch.buffer.base != *address_p)) {
        return NULL;
    }

    *address_p += chunk->watch.buffer.size;
    return chunk;
}

static int
uct_cuda_rc_reservation_has_run(const uct_cuda_rc_reservation_t *reservation,
                                const uct_cuda_rc_allocation_t *allocation)
{
    uint64_t address = allocation->base, digest = 0;
    const uct_cuda_rc_chunk_t *chunk;

    while (((chunk = uct_cuda_rc_chunk_next(reservation, allocation,
                                            &address)) != NULL)) {
        if (!chunk->is_cached) {
            return 0;
        }
        digest = ucx_cuda_digest_add(digest, chunk->watch.buffer.buffer_id);
    }

    return (address == allocation->base + allocation->size) &&
           (digest == allocation->vmm.digest);
}

static ucs_status_t
uct_cuda_rc_reservation_fill(uct_cuda_rc_reservation_t *reservation,
                             const uct_cuda_rc_allocation_t *allocation)
{
    uint64_t address    = allocation->base;
    ucs_status_t status = UCS_OK;

    if (uct_cuda_rc_reservation_has_run(reservation, allocation)) {
        return UCS_OK;
    }

    while ((status == UCS_OK) &&
           (address < allocation->base + allocation->size)) {
        status = uct_cuda_rc_reservation_fetch(reservation, allocation,
                                               &address);
    }

    return ((status == UCS_OK) &&
            !uct_cuda_rc_reservation_has_run(reservation, allocation)) ?
                   UCS_ERR_UNREACHABLE :
                   status;
}

static ucs_status_t
uct_cuda_rc_reservation_find(uct_cuda_rc_peer_t *peer,
                             const uct_cuda_rc_allocation_t *allocation,
                             uct_cuda_rc_reservation_t **reservation_p)
{
    const uint64_t base           = allocation->vmm.reserved_base;
    const uint64_t size           = allocation->vmm.reserved_size;
    const uct_cuda_rc_node_t node = {.group = {base, size}, .size = 1};
    uct_cuda_rc_reservation_t *reservation;
    ucs_status_t status;

    *reservation_p = UCT_CUDA_RC_TREE_FIND(&peer->reservations,
                                           uct_cuda_rc_reservation_t, &node);
    if (*reservation_p != NULL) {
        ++(*reservation_p)->refs;
        return UCS_OK;
    }

    reservation = malloc(sizeof(*reservation));
    if (reservation != NULL) {
        *reservation = (uct_cuda_rc_reservation_t){.peer        = peer,
                                                   .remote_base = base,
                                                   .size        = size,
                                                   .refs        = 1,
                                                   .node        = node};
    }
    if ((reservation == NULL) ||
        !uct_cuda_rc_tree_add(&peer->reservations, &reservation->node)) {
        ucs_error("no memory to import a VMM allocation");
        free(reservation);
        return UCS_ERR_NO_MEMORY;
    }

    status = UCT_CUDA_RC_MAP_CALL(cuMemAddressReserve, &reservation->base, size,
                                  0, 0, 0);
    if (status != UCS_OK) {
        uct_cuda_rc_tree_remove(&peer->reservations, &node);
        free(reservation);
        return status;
    }

    ucs_list_head_init(&reservation->chunks);
    *reservation_p = reservation;
    return UCS_OK;
}

/* A retired reservation is freed with the last import that uses it */
static void
uct_cuda_rc_reservation_retire(uct_cuda_rc_reservation_t *reservation)
{
    uct_cuda_rc_chunk_t *chunk, *next;

    reservation->is_retired = 1;
    uct_cuda_rc_tree_remove(&reservation->peer->reservations,
                            &reservation->node);
    ucs_list_for_each_safe (chunk, next, &reservation->chunks, link) {
        uct_cuda_rc_chunk_uncache(chunk);
    }
}

/* The reservation must have all of the import's chunks */
static ucs_status_t
uct_cuda_rc_reservation_use(const uct_cuda_rc_reservation_t *reservation,
                            uct_cuda_rc_import_t *import,
                            uct_cuda_rc_chunk_use_t **uses_p, size_t *count_p)
{
    const uct_cuda_rc_allocation_t *allocation = &import->allocation;
    uint64_t address                           = allocation->base;
    size_t count                               = 0;

    do {
        (void)uct_cuda_rc_chunk_next(reservation, allocation, &address);
        ++count;
    } while (address < allocation->base + allocation->size);

    *uses_p = malloc(count * sizeof(**uses_p));
    if (*uses_p == NULL) {
        ucs_error("no memory to import %zu chunks", count);
        return UCS_ERR_NO_MEMORY;
    }

    address = allocation->base;
    for (uct_cuda_rc_chunk_use_t *use = *uses_p; use < *uses_p + count; ++use) {
        use->chunk  = uct_cuda_rc_chunk_next(reservation, allocation, &address);
        use->import = import;
        ucs_list_add_tail(&use->chunk->uses, &use->link);
    }

    *count_p = count;
    return UCS_OK;
}

ucs_status_t uct_cuda_rc_reservation_get(uct_cuda_rc_import_t *import,
                                         uct_cuda_rc_chunk_use_t **uses_p,
                                         size_t *count_p)
{
    uct_cuda_rc_reservation_t *reservation;
    ucs_status_t status;

    /* A new reservation has no conflicting chunks, so this loops at most
     * twice */
    do {
        status = uct_cuda_rc_reservation_find(import->peer, &import->allocation,
                                              &reservation);
        if (status != UCS_OK) {
            return status;
        }

        status = uct_cuda_rc_reservation_fill(reservation, &import->allocation);
        if (status == UCS_ERR_ALREADY_EXISTS) {
            uct_cuda_rc_reservation_retire(reservation);
        } else if (status == UCS_OK) {
            status = uct_cuda_rc_reservation_use(reservation, import, uses_p,
                                                 count_p);
        }
        uct_cuda_rc_reservation_unref(reservation);
    } while (status == UCS_ERR_ALREADY_EXISTS);

    return status;
}

void uct_cuda_rc_reservation_put(uct_cuda_rc_chunk_use_t *uses, size_t count)
{
    for (size_t i = 0; i < count; ++i) {
        ucs_list_del(&uses[i].link);
        uct_cuda_rc_chunk_destroy_if_unused(uses[i].chunk);
    }
    free(uses);
}
