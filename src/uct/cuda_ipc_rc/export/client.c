/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "client.h"
#include "buffers.h"
#include "export.h"
#include "registrations.h"

#include <common/pointer.h>
#include <uct/cuda_ipc_rc/base/identity.h>
#include <uct/cuda_ipc_rc/base/slow_path.h>
#include <uct/cuda_ipc_rc/base/socket.h>

#include <stdlib.h>
#include <unistd.h>

ucs_status_t uct_cuda_rc_client_accept(int listener,
                                       uct_cuda_rc_client_t **client_p)
{
    ucs_status_t status;
    int fd;

    status = uct_cuda_rc_socket_accept(listener, &fd);
    if (status != UCS_OK) {
        return status;
    }

    *client_p = calloc(1, sizeof(**client_p));
    if (*client_p == NULL) {
        ucs_error("no memory for an importer's connection");
        uct_cuda_rc_socket_close(&fd);
        return UCS_ERR_NO_MEMORY;
    }

    (*client_p)->fd = fd;
    return UCS_OK;
}

void uct_cuda_rc_client_destroy(uct_cuda_rc_client_t *client)
{
    uct_cuda_rc_subscriber_remove(&client->subscriber);
    uct_cuda_rc_socket_close(&client->fd);
    free(client);
}

static ucs_status_t uct_cuda_rc_export_chunk_fd(const ucx_cuda_pointer_t *chunk,
                                                int *fd_p)
{
    CUmemGenericAllocationHandle handle;
    unsigned long long buffer_id;
    ucs_status_t status;

    status = UCX_CUDA_TRY(cuMemRetainAllocationHandle, &handle,
                          (void *)chunk->base);
    if (status != UCS_OK) {
        return status;
    }

    /* The program may have mapped another chunk at this address meanwhile */
    status = ucx_cuda_pointer_buffer_id(UCS_LOG_LEVEL_DEBUG, chunk->base,
                                        &buffer_id);
    if (status == UCS_OK) {
        status = (buffer_id != chunk->buffer_id) ?
                         UCS_ERR_NO_ELEM :
                         UCX_CUDA_TRY(
                                 cuMemExportToShareableHandle, fd_p, handle,
                                 CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    }

    UCX_CUDA_CLEANUP(cuMemRelease, handle);
    return status;
}

/* Refuses a chunk that is newer than the key: it has replaced one of the
 * key's */
static ucs_status_t
uct_cuda_rc_client_open_chunk(const uct_cuda_rc_record_t *key, uint64_t address,
                              uct_cuda_rc_record_t *record, int *fd_p)
{
    uct_cuda_rc_allocation_t listed;
    ucx_cuda_pointer_t chunk;
    ucs_status_t status;

    status = ucx_cuda_pointer_query(address, 1, &chunk);
    if (status != UCS_OK) {
        return status;
    }

    if ((chunk.kind != UCX_CUDA_MEMORY_VMM) ||
        (chunk.buffer_id > key->buffer_id) ||
        !ucx_cuda_range_contains(key->base, key->size, chunk.base,
                                 chunk.size)) {
        return UCS_ERR_NO_ELEM;
    }

    listed  = (uct_cuda_rc_allocation_t){.kind      = UCT_CUDA_RC_KEY_VMM,
                                         .buffer_id = chunk.buffer_id,
                                         .base      = chunk.base,
                                         .size      = chunk.size};
    status  = uct_cuda_rc_buffers_add(&listed, 0);
    *record = uct_cuda_rc_record_of(&listed);
    return (status == UCS_OK) ? uct_cuda_rc_export_chunk_fd(&chunk, fd_p) :
                                status;
}

static ucs_status_t uct_cuda_rc_client_open_pool(uct_cuda_rc_record_t *key,
                                                 int *fd_p)
{
    ucx_cuda_pointer_t buffer;
    const ucs_status_t status = ucx_cuda_pointer_query(key->base, 1, &buffer);

    if (status != UCS_OK) {
        return status;
    }

    if ((buffer.kind != UCX_CUDA_MEMORY_POOL) ||
        (buffer.buffer_id != key->buffer_id)) {
        return UCS_ERR_NO_ELEM;
    }

    *key = (uct_cuda_rc_record_t){.base = buffer.pool.block_base,
                                  .size = buffer.pool.block_size};
    return UCX_CUDA_TRY(cuMemPoolExportToShareableHandle, fd_p,
                        buffer.pool.handle,
                        CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
}

/* Sends the message's first record and the descriptor, or else the refusal that
 * the status calls for */
static ucs_status_t uct_cuda_rc_client_answer(uct_cuda_rc_client_t *client,
                                              uct_cuda_rc_message_t *message,
                                              ucs_status_t status, int fd)
{
    if ((status != UCS_OK) && (status != UCS_ERR_NO_ELEM)) {
        uct_cuda_rc_slow_path_report_failure(UCT_CUDA_RC_FAILED_EXPORT);
    }

    message->type  = (status == UCS_ERR_NO_ELEM) ? UCT_CUDA_RC_MESSAGE_FREED :
                                                   UCT_CUDA_RC_MESSAGE_ANSWER;
    message->count = (status == UCS_OK);
    if (status != UCS_OK) {
        return uct_cuda_rc_socket_send(client->fd, message, UCT_CUDA_RC_NO_FD);
    }

    status = uct_cuda_rc_socket_send(client->fd, message, fd);
    if (fd != UCT_CUDA_RC_NO_FD) {
        close(fd);
    }
    return status;
}

/* The importer maps each chunk while the next is being exported */
static ucs_status_t
uct_cuda_rc_client_open_chunks(uct_cuda_rc_client_t *client,
                               uct_cuda_rc_message_t *message)
{
    const uct_cuda_rc_record_t key = message->records[0];
    uct_cuda_rc_record_t *chunk    = &message->records[0];
    uint64_t address               = message->records[1].base;
    const uint64_t end             = address + message->records[1].size;
    unsigned count                 = 0;
    ucs_status_t status;
    int fd = UCT_CUDA_RC_NO_FD;

    do {
        status  = uct_cuda_rc_client_open_chunk(&key, address, chunk, &fd);
        address = chunk->base + chunk->size;
        message->number = (status == UCS_OK) && (address < end) &&
                          (++count < UCT_CUDA_RC_MAX_CHUNKS);
        status = uct_cuda_rc_client_answer(client, message, status, fd);
    } while ((status == UCS_OK) && message->number);

    return status;
}

/* The table revokes a buffer when its free is called, but the free may have
 * failed, or may be waiting for a stream that needs this importer */
static int uct_cuda_rc_key_may_renew(const uct_cuda_rc_key_t *key,
                                     const uct_cuda_rc_allocation_t *current)
{
    const uct_cuda_rc_allocation_t *old = &key->allocation;

    return (current->kind == old->kind) &&
           ((current->buffer_id <= old->buffer_id) ||
            ((old->kind == UCT_CUDA_RC_KEY_VMM) &&
             uct_cuda_rc_registration_stands(key->address, key->length,
                                             key->registration)));
}

static ucs_status_t uct_cuda_rc_client_renew(uct_cuda_rc_client_t *client,
                                             uct_cuda_rc_message_t *message)
{
    uct_cuda_rc_key_t key = message->key;
    uct_cuda_rc_allocation_t current;

    if ((uct_cuda_rc_export(key.address, key.length, 0, &current) != UCS_OK) ||
        !uct_cuda_rc_key_may_renew(&key, &current)) {
        return uct_cuda_rc_client_answer(client, message, UCS_ERR_NO_ELEM,
                                         UCT_CUDA_RC_NO_FD);
    }

    key.allocation = current;
    uct_cuda_rc_key_write(&key, &message->key);
    return uct_cuda_rc_socket_send(client->fd, message, UCT_CUDA_RC_NO_FD);
}

static int uct_cuda_rc_message_has_secret(const uct_cuda_rc_message_t *message)
{
    const uct_cuda_rc_record_t record =
            (message->type == UCT_CUDA_RC_MESSAGE_RENEW) ?
                    uct_cuda_rc_record_of(&message->key.allocation) :
                    message->records[0];

    return (record.buffer_id < UCT_CUDA_RC_FIRST_REGISTRATION) &&
           (record.secret == uct_cuda_rc_process_secret(record.base,
                                                        record.size,
                                                        record.buffer_id));
}

static ucs_status_t uct_cuda_rc_client_handle(uct_cuda_rc_client_t *client,
                                              uct_cuda_rc_message_t *message)
{
    int fd = UCT_CUDA_RC_NO_FD;
    ucs_status_t status;

    switch (message->type) {
    case UCT_CUDA_RC_MESSAGE_SUBSCRIBE:
        return uct_cuda_rc_subscriber_add(&client->subscriber, client->fd,
                                          uct_cuda_rc_buffers_fd());
    case UCT_CUDA_RC_MESSAGE_OPEN_CHUNKS:
        return uct_cuda_rc_client_open_chunks(client, message);
    case UCT_CUDA_RC_MESSAGE_OPEN_POOL:
        status = uct_cuda_rc_client_open_pool(message->records, &fd);
        return uct_cuda_rc_client_answer(client, message, status, fd);
    case UCT_CUDA_RC_MESSAGE_POLL:
        uct_cuda_rc_buffers_poll(SIZE_MAX);
        return uct_cuda_rc_client_answer(client, message, UCS_OK, fd);
    default:
        return uct_cuda_rc_client_renew(client, message);
    }
}

ucs_status_t uct_cuda_rc_client_serve(uct_cuda_rc_client_t *client)
{
    uct_cuda_rc_message_t message;
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    status = uct_cuda_rc_socket_recv(client->fd, &message, NULL);
    if (status != UCS_OK) {
        return (status == UCS_INPROGRESS) ? UCS_OK : status;
    }

    if (message.type == UCT_CUDA_RC_MESSAGE_RELEASED) {
        uct_cuda_rc_subscriber_has_released(&client->subscriber,
                                            message.number);
        return UCS_OK;
    }

    if ((message.type == UCT_CUDA_RC_MESSAGE_FREED) ||
        (message.type >= UCT_CUDA_RC_MESSAGE_ANSWER)) {
        ucs_diag("an importer sent a message that is no request");
        return UCS_ERR_INVALID_PARAM;
    }

    if (!uct_cuda_rc_message_has_secret(&message)) {
        ucs_diag("refusing a process that asks for GPU memory without its key");
        return UCS_ERR_REJECTED;
    }

    status = ucx_cuda_relax(&scope);
    if (status == UCS_OK) {
        status = uct_cuda_rc_client_handle(client, &message);
        ucx_cuda_unrelax(&scope);
    }
    return status;
}
