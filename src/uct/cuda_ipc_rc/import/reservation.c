/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "reservation.h"
#include "descriptor.h"
#include "mapping.h"

#include <common/pointer.h>
#include <uct/cuda_ipc_rc/base/counters.h>
#include <uct/cuda_ipc_rc/base/socket.h>

#include <inttypes.h>
#include <stdlib.h>

struct uct_cuda_rc_reservation {
    uct_cuda_rc_peer_t *peer;
    uint64_t remote_base;
    uint64_t size;
    CUdeviceptr base;
    unsigned refs; /* One for each chunk, the watch, and a call that adds chunks
                    */
    int is_retired;          /* New keys go to a new reservation */
    uct_cuda_rc_node_t node; /* In the peer's reservations, until retired */
    void *tree;              /* The chunks, by the owner's addresses */
    ucs_list_link_t chunks;
    uct_cuda_rc_watch_t
            watch; /* Of no buffer, so only the owner's end ends it */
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

static void uct_cuda_rc_reservation_let_go(uct_cuda_rc_watch_t *watch)
{
    uct_cuda_rc_reservation_t *reservation = ucs_container_of(
            watch, uct_cuda_rc_reservation_t, watch);

    uct_cuda_rc_watch_remove(watch);
    reservation->peer->kept_reservation = NULL;
    uct_cuda_rc_reservation_unref(reservation);
}

/* An owner tends to map its next chunks where it has unmapped the last. So its
 * newest reservation stays even while it is empty. */
static void uct_cuda_rc_reservation_keep(uct_cuda_rc_reservation_t *reservation)
{
    uct_cuda_rc_peer_t *peer = reservation->peer;

    if (peer->kept_reservation != NULL) {
        uct_cuda_rc_reservation_let_go(peer->kept_reservation);
    }

    reservation->watch.on_freed     = uct_cuda_rc_reservation_let_go;
    reservation->watch.drop_if_idle = uct_cuda_rc_reservation_let_go;
    if (uct_cuda_rc_owner_watch(&peer->owner, &reservation->watch) == UCS_OK) {
        peer->kept_reservation = &reservation->watch;
        ++reservation->refs;
    }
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

    status = uct_cuda_rc_owner_watch(&reservation->peer->owner, &chunk->watch);
    if (status == UCS_OK) {
        status = uct_cuda_rc_chunk_map(chunk->base, buffer->size, fd);
    }
    if (status != UCS_OK) {
        uct_cuda_rc_watch_remove(&chunk->watch);
        uct_cuda_rc_tree_remove(&reservation->tree, &chunk->node);
        free(chunk);
        return status;
    }

    uct_cuda_rc_count_mapping(1);
    ucs_list_head_init(&chunk->uses);
    ucs_list_add_tail(&reservation->chunks, &chunk->link);
    ++reservation->refs;
    return UCS_OK;
}

static int uct_cuda_rc_chunk_is_current(const uct_cuda_rc_chunk_t *chunk)
{
    return chunk->is_cached &&
           !uct_cuda_rc_owner_has_freed(&chunk->reservation->peer->owner,
                                        chunk->watch.buffer.slot,
                                        chunk->watch.buffer.buffer_id);
}

/* Unmaps a chunk that its owner has freed. UCS_ERR_ALREADY_EXISTS if it is
 * still in use. */
static ucs_status_t uct_cuda_rc_chunk_evict(uct_cuda_rc_chunk_t *chunk)
{
    const int is_idle = ucs_list_is_empty(&chunk->uses);

    uct_cuda_rc_chunk_on_freed(&chunk->watch);
    return is_idle ? UCS_OK : UCS_ERR_ALREADY_EXISTS;
}

/* Maps the chunk of an answer, in place of any that it overlaps, and advances
 * *address_p past it */
static ucs_status_t
uct_cuda_rc_reservation_take(uct_cuda_rc_reservation_t *reservation,
                             const uct_cuda_rc_allocation_t *allocation,
                             const uct_cuda_rc_record_t *buffer, int fd,
                             uint64_t *address_p)
{
    ucs_status_t status = UCS_OK;
    uct_cuda_rc_chunk_t *old;

    if (fd == UCT_CUDA_RC_NO_FD) {
        return uct_cuda_rc_descriptor_is_missing();
    }
    if ((buffer->base != *address_p) ||
        !ucx_cuda_range_contains(allocation->base, allocation->size,
                                 buffer->base, buffer->size)) {
        ucs_diag("an owner has not sent the chunk at 0x%" PRIx64, *address_p);
        return UCS_ERR_UNREACHABLE;
    }

    while ((status == UCS_OK) &&
           ((old = uct_cuda_rc_chunk_find(reservation, buffer->base,
                                          buffer->size)) != NULL)) {
        status = uct_cuda_rc_chunk_evict(old);
    }

    *address_p += buffer->size;
    return (status == UCS_OK) ?
                   uct_cuda_rc_chunk_create(reservation, buffer, fd) :
                   status;
}

/* Asks for the chunks from *address_p to `end`, and advances *address_p past
 * those that come */
static ucs_status_t
uct_cuda_rc_reservation_fetch(uct_cuda_rc_reservation_t *reservation,
                              const uct_cuda_rc_allocation_t *allocation,
                              uint64_t *address_p, uint64_t end)
{
    uct_cuda_rc_owner_t *owner = &reservation->peer->owner;
    ucs_status_t status, result = UCS_OK;
    uct_cuda_rc_message_t message;
    int fd = UCT_CUDA_RC_NO_FD;

    uct_cuda_rc_message_init(&message, UCT_CUDA_RC_MESSAGE_OPEN_CHUNKS);
    message.records[message.count++] = uct_cuda_rc_record_of(allocation);
    message.records[message.count++] = (uct_cuda_rc_record_t){
            .base = *address_p, .size = end - *address_p};
    status = uct_cuda_rc_owner_request(owner, &message, &fd);

    /* Read on after a failure, or the next request would get these answers */
    for (;;) {
        if (result == UCS_OK) {
            result = (status != UCS_OK) ?
                             status :
                             uct_cuda_rc_reservation_take(
                                     reservation, allocation, message.records,
                                     fd, address_p);
        }
        uct_cuda_rc_descriptor_close(fd);
        if (message.number == 0) {
            return result;
        }

        fd     = UCT_CUDA_RC_NO_FD;
        status = uct_cuda_rc_owner_next_answer(owner, &message, &fd);
    }
}

static ucs_status_t
uct_cuda_rc_reservation_fill_gaps(uct_cuda_rc_reservation_t *reservation,
                                  const uct_cuda_rc_allocation_t *allocation)
{
    const uint64_t end = allocation->base + allocation->size;
    uint64_t address = allocation->base, gap_end = end;
    ucs_status_t status = UCS_OK;

    while ((status == UCS_OK) && (address < end)) {
        uct_cuda_rc_chunk_t *chunk = uct_cuda_rc_chunk_find(
                reservation, address, gap_end - address);

        if (chunk == NULL) {
            status  = uct_cuda_rc_reservation_fetch(reservation, allocation,
                                                    &address, gap_end);
            gap_end = end;
        } else if (!uct_cuda_rc_chunk_is_current(chunk)) {
            status = uct_cuda_rc_chunk_evict(chunk);
        } else if (chunk->node.base > address) {
            gap_end = chunk->node.base;
        } else {
            address = chunk->node.base + chunk->node.size;
            gap_end = end;
        }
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
        if (!uct_cuda_rc_chunk_is_current(chunk)) {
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
    ucs_status_t status = UCS_OK;

    for (unsigned tries = 0;
         (status == UCS_OK) &&
         !uct_cuda_rc_reservation_has_run(reservation, allocation);
         ++tries) {
        if (tries == 2) {
            return UCS_ERR_INVALID_ADDR;
        }

        /* Either the key is stale, or a chunk is and the table is yet to say so
         */
        if (tries == 1) {
            uct_cuda_rc_owner_refresh(&reservation->peer->owner);
        }
        status = uct_cuda_rc_reservation_fill_gaps(reservation, allocation);
    }

    return status;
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
    uct_cuda_rc_reservation_keep(reservation);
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
    uct_cuda_rc_listing_t *listings;
    uct_cuda_rc_chunk_use_t *uses;

    do {
        (void)uct_cuda_rc_chunk_next(reservation, allocation, &address);
        ++count;
    } while (address < allocation->base + allocation->size);

    uses     = calloc(count, sizeof(*uses));
    listings = calloc(count + 1, sizeof(*listings));
    if ((uses == NULL) || (listings == NULL)) {
        ucs_error("no memory to import %zu chunks", count);
        free(uses);
        free(listings);
        return UCS_ERR_NO_MEMORY;
    }

    address = allocation->base;
    for (size_t i = 0; i < count; ++i) {
        uct_cuda_rc_chunk_t *chunk = uct_cuda_rc_chunk_next(
                reservation, allocation, &address);

        uses[i] = (uct_cuda_rc_chunk_use_t){.chunk = chunk, .import = import};
        listings[i] = (uct_cuda_rc_listing_t){chunk->watch.buffer.slot,
                                              chunk->watch.buffer.buffer_id};
        ucs_list_add_tail(&chunk->uses, &uses[i].link);
    }

    import->chunks = listings;
    *uses_p        = uses;
    *count_p       = count;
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
