/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "client.h"

#include <common/pointer.h>
#include <uct/cuda_ipc_rc/base/identity.h>
#include <uct/cuda_ipc_rc/base/slow_path.h>
#include <uct/cuda_ipc_rc/base/socket.h>

#include <unistd.h>

KHASH_IMPL(uct_cuda_rc_records, uint64_t, uct_cuda_rc_record_t, 1,
           kh_int64_hash_func, kh_int64_hash_equal)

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
    uct_cuda_rc_socket_close(&client->fd);
    kh_destroy_inplace(uct_cuda_rc_records, &client->watched);
    free(client);
}

static ucs_status_t
uct_cuda_rc_client_watch(uct_cuda_rc_client_t *client,
                         const uct_cuda_rc_message_t *message)
{
    int put_result;

    for (uint32_t i = 0; i < message->count; ++i) {
        const khiter_t iter = kh_put(uct_cuda_rc_records, &client->watched,
                                     message->records[i].buffer_id,
                                     &put_result);

        if (put_result == UCS_KH_PUT_FAILED) {
            ucs_error("no memory to watch an exported buffer");
            return UCS_ERR_NO_MEMORY;
        }
        kh_val(&client->watched, iter) = message->records[i];
    }

    return UCS_OK;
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
uct_cuda_rc_client_open_chunk(uct_cuda_rc_message_t *message, int *fd_p)
{
    const uct_cuda_rc_record_t key = message->records[0];
    const uct_cuda_rc_record_t had = message->records[1];
    ucx_cuda_pointer_t chunk;
    const ucs_status_t status = ucx_cuda_pointer_query(had.base, 1, &chunk);

    if (status != UCS_OK) {
        return status;
    }

    if ((chunk.kind != UCX_CUDA_MEMORY_VMM) ||
        (chunk.buffer_id > key.buffer_id) ||
        !ucx_cuda_range_contains(key.base, key.size, chunk.base, chunk.size)) {
        return UCS_ERR_NO_ELEM;
    }

    message->records[0] = (uct_cuda_rc_record_t){
            chunk.base, chunk.size, chunk.buffer_id,
            uct_cuda_rc_process_secret(chunk.base, chunk.size,
                                       chunk.buffer_id)};
    return (chunk.buffer_id == had.buffer_id) ?
                   UCS_OK :
                   uct_cuda_rc_export_chunk_fd(&chunk, fd_p);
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

static ucs_status_t uct_cuda_rc_client_answer(uct_cuda_rc_client_t *client,
                                              uct_cuda_rc_message_t *message)
{
    int fd = UCT_CUDA_RC_NO_FD;
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    status = ucx_cuda_relax(&scope);
    if (status == UCS_OK) {
        status = (message->type == UCT_CUDA_RC_MESSAGE_OPEN_CHUNK) ?
                         uct_cuda_rc_client_open_chunk(message, &fd) :
                         uct_cuda_rc_client_open_pool(message->records, &fd);
        ucx_cuda_unrelax(&scope);
    }

    if ((status != UCS_OK) && (status != UCS_ERR_NO_ELEM)) {
        uct_cuda_rc_slow_path_report_failure(UCT_CUDA_RC_FAILED_EXPORT);
    }

    if ((status == UCS_ERR_NO_ELEM) &&
        (message->type == UCT_CUDA_RC_MESSAGE_OPEN_POOL)) {
        message->type = UCT_CUDA_RC_MESSAGE_FREED;
    } else {
        message->type  = UCT_CUDA_RC_MESSAGE_OPENED;
        message->count = (status == UCS_OK);
    }
    if (status != UCS_OK) {
        return uct_cuda_rc_socket_send(client->fd, message, UCT_CUDA_RC_NO_FD);
    }

    status = uct_cuda_rc_socket_send(client->fd, message, fd);
    if (fd != UCT_CUDA_RC_NO_FD) {
        close(fd);
    }
    return status;
}

static int uct_cuda_rc_message_has_secrets(const uct_cuda_rc_message_t *message)
{
    const uint32_t count = (message->type == UCT_CUDA_RC_MESSAGE_OPEN_CHUNK) ?
                                   1 :
                                   message->count;

    for (const uct_cuda_rc_record_t *record = message->records;
         record < message->records + count; ++record) {
        if (record->secret != uct_cuda_rc_process_secret(record->base,
                                                         record->size,
                                                         record->buffer_id)) {
            return 0;
        }
    }

    return 1;
}

ucs_status_t uct_cuda_rc_client_serve(uct_cuda_rc_client_t *client)
{
    uct_cuda_rc_message_t message;
    const ucs_status_t status = uct_cuda_rc_socket_recv(client->fd, &message,
                                                        NULL);

    if (status != UCS_OK) {
        return (status == UCS_INPROGRESS) ? UCS_OK : status;
    }

    if (!uct_cuda_rc_message_has_secrets(&message)) {
        ucs_diag("refusing a process that asks for GPU memory without its key");
        return UCS_ERR_REJECTED;
    }

    switch (message.type) {
    case UCT_CUDA_RC_MESSAGE_WATCH:
        return uct_cuda_rc_client_watch(client, &message);
    case UCT_CUDA_RC_MESSAGE_OPEN_CHUNK:
    case UCT_CUDA_RC_MESSAGE_OPEN_POOL:
        return uct_cuda_rc_client_answer(client, &message);
    default:
        ucs_diag("an importer sent an owner's message");
        return UCS_ERR_INVALID_PARAM;
    }
}

/* If the socket is full, the buffers stay watched and are reported later */
static ucs_status_t
uct_cuda_rc_client_send_frees(uct_cuda_rc_client_t *client,
                              uct_cuda_rc_message_t *message)
{
    const ucs_status_t status = uct_cuda_rc_socket_send(client->fd, message,
                                                        UCT_CUDA_RC_NO_FD);

    for (uint32_t i = 0; (status == UCS_OK) && (i < message->count); ++i) {
        kh_del(uct_cuda_rc_records, &client->watched,
               kh_get(uct_cuda_rc_records, &client->watched,
                      message->records[i].buffer_id));
    }

    message->count = 0;
    return status;
}

/* A failed query does not prove that the buffer was freed */
static int uct_cuda_rc_record_is_freed(const uct_cuda_rc_record_t *record)
{
    unsigned long long buffer_id;

    return (ucx_cuda_pointer_buffer_id(UCS_LOG_LEVEL_DEBUG, record->base,
                                       &buffer_id) == UCS_OK) &&
           (buffer_id != record->buffer_id);
}

ucs_status_t uct_cuda_rc_client_report_frees(uct_cuda_rc_client_t *client)
{
    khash_t(uct_cuda_rc_records) *watched = &client->watched;
    ucs_status_t status                   = UCS_OK;
    uct_cuda_rc_message_t message;

    uct_cuda_rc_message_init(&message, UCT_CUDA_RC_MESSAGE_FREED);
    for (khiter_t i = kh_begin(watched);
         (i != kh_end(watched)) && (status == UCS_OK); ++i) {
        if (kh_exist(watched, i) &&
            uct_cuda_rc_record_is_freed(&kh_val(watched, i))) {
            message.records[message.count++] = kh_val(watched, i);
        }
        if (message.count == UCT_CUDA_RC_MAX_RECORDS) {
            status = uct_cuda_rc_client_send_frees(client, &message);
        }
    }

    if (message.count > 0) {
        status = uct_cuda_rc_client_send_frees(client, &message);
    }

    return (status == UCS_INPROGRESS) ? UCS_OK : status;
}
