/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "staging.h"
#include "buffer.h"
#include "copier.h"
#include "data.h"
#include "error.h"
#include "operation.h"
#include "request.h"

#include <stdlib.h>
#include <string.h>

/* The control messages wait behind an inline chunk */
#define UCP_EXT_LIST_INLINE_SIZE UCS_MBYTE

/* The receiver reads one half while the other is filled. Chunks from the GPU
 * fill a whole buffer, as two processes may have to take turns at that GPU. */
#define UCP_EXT_LIST_UPLOAD_SIZE (16 * UCS_MBYTE)

/* Limits how long a chunk of tiny arrays holds the worker's lock */
#define UCP_EXT_LIST_MAX_PIECES 8192

/* A place in the packed bytes */
typedef struct {
    size_t step;
    uint64_t offset; /* Into that step's array */
} ucp_ext_list_cursor_t;

struct ucp_ext_list_staging {
    ucp_ext_list_request_t *request;
    ucs_list_link_t link;   /* A send's, in its peer's list */
    ucs_list_link_t chunks; /* The one being packed, or those that have come */
    ucp_ext_list_buffer_t *buffer;
    ucp_ext_list_cursor_t cursor;
    int has_strided_gpu_array;

    /* Of a send */
    uint64_t bytes_left;
    unsigned num_sent;
    unsigned num_unread;
    ucp_ext_list_route_t route; /* Of the unread chunks */

    /* Of a receive's oldest chunk. Strided arrays first land in the buffer. */
    ucp_rkey_h rkey;
    uint64_t bytes_read;
    ucp_ext_list_cursor_t landed_at;
    uint64_t bytes_landed;

    size_t num_steps;
    ucp_ext_list_step_t steps[];
};

/* Goes over the pieces that fit into `room` bytes and share a route */
typedef struct {
    const ucp_ext_list_staging_t *staging;
    ucp_ext_list_cursor_t cursor;
    uint64_t room;
    uint64_t used;
    ucp_ext_list_route_t route;
} ucp_ext_list_walk_t;

static ucp_ext_list_route_t
ucp_ext_list_route_at(const ucp_ext_list_staging_t *staging,
                      ucp_ext_list_cursor_t cursor)
{
    return (cursor.step < staging->num_steps) ?
                   staging->steps[cursor.step].route :
                   UCP_EXT_LIST_ROUTE_NONE;
}

static ucp_ext_list_walk_t
ucp_ext_list_walk(const ucp_ext_list_staging_t *staging,
                  ucp_ext_list_cursor_t cursor, uint64_t room)
{
    return (ucp_ext_list_walk_t){staging, cursor, room, 0,
                                 ucp_ext_list_route_at(staging, cursor)};
}

static int ucp_ext_list_is_strided(const ucp_ext_list_item_t *array)
{
    return (array->order != UCP_EXT_LIST_CONTIGUOUS) && !array->is_like_source;
}

static uint64_t ucp_ext_list_padded(uint64_t length)
{
    return length + (-length % UCP_EXT_LIST_MAX_WORD);
}

static int ucp_ext_list_walk_next(ucp_ext_list_walk_t *walk,
                                  ucp_ext_list_piece_t *piece)
{
    ucp_ext_list_cursor_t *cursor = &walk->cursor;
    ucp_ext_list_item_t *array;

    if ((walk->used == walk->room) ||
        (cursor->step == walk->staging->num_steps) ||
        (ucp_ext_list_route_at(walk->staging, *cursor) != walk->route)) {
        return 0;
    }

    array = &walk->staging->request
                     ->arrays[walk->staging->steps[cursor->step].index];
    *piece = (ucp_ext_list_piece_t){
            .array      = array,
            .is_strided = ucp_ext_list_is_strided(array),
            .offset     = cursor->offset,
            .length     = ucs_min(array->size - cursor->offset,
                                  walk->room - walk->used),
            .place      = walk->used};

    walk->used += ucp_ext_list_padded(piece->length);
    cursor->offset += piece->length;
    if (cursor->offset == array->size) {
        *cursor = (ucp_ext_list_cursor_t){cursor->step + 1, 0};
    }
    return 1;
}

void ucp_ext_list_staging_start(ucp_ext_list_request_t *request,
                                const ucp_ext_list_step_t *steps, size_t count)
{
    ucp_ext_list_staging_t *staging;

    if (count == 0) {
        return;
    }

    staging = calloc(1, sizeof(*staging) + (count * sizeof(*steps)));
    if (staging == NULL) {
        ucp_ext_list_note_failure(request->peer, UCS_ERR_NO_MEMORY);
        return;
    }

    staging->request   = request;
    staging->num_steps = count;
    ucs_list_head_init(&staging->chunks);
    for (size_t i = 0; i < count; ++i) {
        const ucp_ext_list_item_t *array = &request->arrays[steps[i].index];

        staging->steps[i] = steps[i];
        staging->bytes_left += ucp_ext_list_padded(array->size);
        staging->has_strided_gpu_array |= array->is_on_gpu &&
                                          ucp_ext_list_is_strided(array);
    }

    request->staging = staging;
    if (request->is_send) {
        ucs_list_add_tail(&request->peer->staged_sends, &staging->link);
        ucp_ext_list_note_ready(request);
    }
}

static void ucp_ext_list_staging_drop_chunk(ucp_ext_list_staging_t *staging)
{
    if (staging->rkey != NULL) {
        ucp_ext_own_ucx.ucp_rkey_destroy(staging->rkey);
    }

    staging->rkey       = NULL;
    staging->bytes_read = 0;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses the unlink */
    free(ucs_list_extract_head(&staging->chunks, ucp_ext_list_message_t, link));
}

static ucp_ext_list_staging_t *
ucp_ext_list_staging_in_turn(const ucp_ext_list_peer_t *peer)
{
    return ucs_list_is_empty(&peer->staged_sends) ?
                   NULL :
                   ucs_list_head(&peer->staged_sends, ucp_ext_list_staging_t,
                                 link);
}

void ucp_ext_list_staging_cleanup(ucp_ext_list_request_t *request)
{
    ucp_ext_list_staging_t *staging = request->staging, *next;

    if (staging == NULL) {
        return;
    }

    if (request->is_send) {
        ucs_list_del(&staging->link);
        next = ucp_ext_list_staging_in_turn(request->peer);
        if (next != NULL) {
            ucp_ext_list_note_ready(next->request);
        }
    }

    while (!ucs_list_is_empty(&staging->chunks)) {
        ucp_ext_list_staging_drop_chunk(staging);
    }
    ucp_ext_list_buffer_put(request->worker, &staging->buffer);
    free(staging);
    request->staging = NULL;
}

/* Strided GPU arrays cannot do without one */
static ucs_status_t
ucp_ext_list_staging_need_buffer(ucp_ext_list_staging_t *staging, size_t size)
{
    if ((staging->buffer == NULL) && staging->has_strided_gpu_array) {
        staging->buffer = ucp_ext_list_buffer_get(staging->request->worker,
                                                  size);
        if (staging->buffer == NULL) {
            return ucp_ext_fail(UCS_ERR_NO_MEMORY,
                                "no buffer for a strided GPU array: %s",
                                ucx_cuda_last_failure());
        }
    }
    return UCS_OK;
}

static ucs_status_t ucp_ext_list_staging_finish(ucp_ext_list_copier_t *copier)
{
    const ucs_status_t status = ucp_ext_list_copier_finish(copier);

    return (status == UCS_OK) ?
                   UCS_OK :
                   ucp_ext_fail(status, "%s", ucx_cuda_last_failure());
}

/* Packs the next chunk, at an address in the buffer or else inline */
static ucs_status_t ucp_ext_list_staging_pack(ucp_ext_list_staging_t *staging,
                                              CUdeviceptr address,
                                              uint64_t room)
{
    const ucp_ext_list_header_t header = {
            .type       = UCP_EXT_LIST_MESSAGE_CHUNK,
            .receive_id = staging->request->remote_id};
    const ucp_ext_list_buffer_t *buffer = staging->buffer;
    ucp_ext_list_walk_t walk     = ucp_ext_list_walk(staging, staging->cursor,
                                                     room);
    ucp_ext_list_copier_t copier = {.request = staging->request,
                                    .on_gpu  = address};
    ucp_ext_list_message_t *message;
    ucp_ext_list_piece_t piece;
    ucp_ext_list_chunk_t *chunk;

    for (int i = 0;
         (i < UCP_EXT_LIST_MAX_PIECES) && ucp_ext_list_walk_next(&walk, &piece);
         ++i) {
    }

    message = ucp_ext_list_message_new(
            &header,
            sizeof(*chunk) + ((address != 0) ? buffer->key_length : walk.used));
    if (message == NULL) {
        return ucp_ext_list_no_memory();
    }

    ucs_list_add_tail(&staging->chunks, &message->link);
    chunk  = (ucp_ext_list_chunk_t *)message->body;
    *chunk = (ucp_ext_list_chunk_t){address, walk.used};
    if (address != 0) {
        memcpy(chunk->rest, buffer->key, buffer->key_length);
    } else {
        copier.on_host = chunk->rest;
        copier.on_gpu  = (buffer != NULL) ? buffer->address : 0;
    }

    walk = ucp_ext_list_walk(staging, staging->cursor, chunk->length);
    while (ucp_ext_list_walk_next(&walk, &piece)) {
        if (address == 0) {
            memset(chunk->rest + piece.place + piece.length, 0,
                   walk.used - piece.place - piece.length);
        }
        ucp_ext_list_copier_add(&copier, &piece);
    }

    staging->cursor = walk.cursor;
    staging->route  = walk.route;
    staging->bytes_left -= walk.used;
    ucp_ext_list_note_ready(staging->request);
    return ucp_ext_list_staging_finish(&copier);
}

static ucs_status_t
ucp_ext_list_staging_pack_next(ucp_ext_list_staging_t *staging,
                               CUcontext context, ucp_ext_list_route_t route)
{
    const int is_upload           = (route == UCP_EXT_LIST_ROUTE_UPLOAD);
    ucp_ext_list_worker_t *worker = staging->request->worker;
    ucs_status_t status;
    uint64_t room;

    if ((route != UCP_EXT_LIST_ROUTE_INLINE) && (context != NULL) &&
        (staging->buffer == NULL)) {
        staging->buffer = ucp_ext_list_buffer_get(
                worker, is_upload ? ucs_min(staging->bytes_left,
                                            UCP_EXT_LIST_UPLOAD_SIZE) :
                                    staging->bytes_left);
    }

    if ((route == UCP_EXT_LIST_ROUTE_INLINE) || (context == NULL) ||
        (staging->buffer == NULL)) {
        status = ucp_ext_list_staging_need_buffer(staging,
                                                  UCP_EXT_LIST_INLINE_SIZE);
        return (status == UCS_OK) ?
                       ucp_ext_list_staging_pack(staging, 0,
                                                 UCP_EXT_LIST_INLINE_SIZE) :
                       status;
    }

    worker->cuda_context = context;
    room                 = staging->buffer->size;
    if (!is_upload) {
        return ucp_ext_list_staging_pack(staging, staging->buffer->address,
                                         room);
    }

    room = ucs_min(room, UCP_EXT_LIST_UPLOAD_SIZE) / 2;
    return ucp_ext_list_staging_pack(
            staging,
            staging->buffer->address + ((staging->num_sent % 2) * room), room);
}

static ucs_status_t ucp_ext_list_staging_send(ucp_ext_list_staging_t *staging,
                                              CUcontext context)
{
    const ucp_ext_list_route_t route = ucp_ext_list_route_at(staging,
                                                             staging->cursor);
    const unsigned window            = ((route == UCP_EXT_LIST_ROUTE_BUFFER) ||
                             (route != staging->route)) ?
                                               1 :
                                               2;
    ucp_ext_list_request_t *request  = staging->request;

    if (ucp_ext_list_staging_in_turn(request->peer) != staging) {
        return UCS_OK;
    }

    if (!ucs_list_is_empty(&staging->chunks)) {
        ++staging->num_sent;
        ++staging->num_unread;
        ucp_ext_list_message_send(request->peer,
                                  ucs_list_extract_head(&staging->chunks,
                                                        ucp_ext_list_message_t,
                                                        link));
    }
    if (staging->num_unread >= window) {
        return UCS_OK;
    }

    if (route == UCP_EXT_LIST_ROUTE_NONE) {
        ucp_ext_list_staging_cleanup(request);
        return UCS_OK;
    }

    /* There may be room for a larger one by now */
    if (staging->num_unread == 0) {
        ucp_ext_list_buffer_put(request->worker, &staging->buffer);
    }
    return ucp_ext_list_staging_pack_next(staging, context, route);
}

int ucp_ext_list_staging_on_chunk_done(ucp_ext_list_request_t *request)
{
    if ((request->staging == NULL) || (request->staging->num_unread == 0)) {
        return 0;
    }

    --request->staging->num_unread;
    ucp_ext_list_note_ready(request);
    return 1;
}

int ucp_ext_list_staging_on_chunk(ucp_ext_list_request_t *request,
                                  ucp_ext_list_message_t *message)
{
    const ucp_ext_list_chunk_t *chunk = (ucp_ext_list_chunk_t *)message->body;

    if ((request == NULL) || (request->staging == NULL) ||
        (message->length <= sizeof(*chunk)) || (chunk->length == 0) ||
        (chunk->length % UCP_EXT_LIST_MAX_WORD != 0) ||
        ((chunk->address == 0) &&
         (chunk->length != message->length - sizeof(*chunk)))) {
        return 0;
    }

    ucs_list_add_tail(&request->staging->chunks, &message->link);
    ucp_ext_list_note_ready(request);
    return 1;
}

static ucs_status_t
ucp_ext_list_staging_scatter(ucp_ext_list_staging_t *staging)
{
    ucp_ext_list_walk_t walk = ucp_ext_list_walk(staging, staging->landed_at,
                                                 staging->bytes_landed);
    ucp_ext_list_copier_t copier = {.request = staging->request,
                                    .on_gpu  = staging->buffer->address};
    ucp_ext_list_piece_t piece;

    while (ucp_ext_list_walk_next(&walk, &piece)) {
        if (piece.is_strided) {
            ucp_ext_list_copier_add(&copier, &piece);
        }
    }

    staging->bytes_landed = 0;
    return ucp_ext_list_staging_finish(&copier);
}

static ucs_status_t ucp_ext_list_staging_get(ucp_ext_list_staging_t *staging,
                                             const ucp_ext_list_chunk_t *chunk,
                                             ucp_ext_list_walk_t *walk)
{
    ucp_ext_list_piece_t piece;
    ucs_status_t status;
    ucp_rkey_h rkey;

    if (walk->route < UCP_EXT_LIST_ROUTE_UPLOAD) {
        return UCS_ERR_OUT_OF_RANGE;
    }

    if (staging->rkey == NULL) {
        status = UCP_EXT_LIST_CALL(ucp_ep_rkey_unpack,
                                   staging->request->peer->data_ep, chunk->rest,
                                   &rkey);
        if (status != UCS_OK) {
            return status;
        }
        staging->rkey = rkey;
    }

    staging->landed_at = walk->cursor;
    while (ucp_ext_list_walk_next(walk, &piece)) {
        ucp_ext_list_data_get(
                piece.array,
                piece.is_strided ? staging->buffer->address + piece.place :
                                   piece.array->address + piece.offset,
                piece.length,
                chunk->address + staging->bytes_read + piece.place,
                staging->rkey);
        staging->bytes_landed = piece.is_strided ? walk->used :
                                                   staging->bytes_landed;
    }
    return UCS_OK;
}

static ucs_status_t ucp_ext_list_staging_unpack(ucp_ext_list_staging_t *staging,
                                                ucp_ext_list_chunk_t *chunk,
                                                ucp_ext_list_walk_t *walk)
{
    ucp_ext_list_copier_t copier = {
            .request = staging->request,
            .on_host = chunk->rest + staging->bytes_read,
            .on_gpu = (staging->buffer != NULL) ? staging->buffer->address : 0};
    ucp_ext_list_piece_t piece;

    while (ucp_ext_list_walk_next(walk, &piece)) {
        ucp_ext_list_copier_add(&copier, &piece);
    }
    return ucp_ext_list_staging_finish(&copier);
}

/* Reads as much of the chunk as could land in the buffer */
static ucs_status_t ucp_ext_list_staging_read(ucp_ext_list_staging_t *staging,
                                              ucp_ext_list_chunk_t *chunk)
{
    uint64_t length     = chunk->length - staging->bytes_read;
    ucs_status_t status = ucp_ext_list_staging_need_buffer(staging, length);
    ucp_ext_list_walk_t walk;

    if (status != UCS_OK) {
        return status;
    }
    if (staging->buffer != NULL) {
        length = ucs_min(length, staging->buffer->size);
    }

    walk            = ucp_ext_list_walk(staging, staging->cursor, length);
    status          = (chunk->address != 0) ?
                              ucp_ext_list_staging_get(staging, chunk, &walk) :
                              ucp_ext_list_staging_unpack(staging, chunk, &walk);
    staging->cursor = walk.cursor;
    staging->bytes_read += length;
    return ((status == UCS_OK) && (walk.used < length)) ? UCS_ERR_OUT_OF_RANGE :
                                                          status;
}

static ucs_status_t
ucp_ext_list_staging_receive(ucp_ext_list_staging_t *staging)
{
    ucp_ext_list_request_t *request    = staging->request;
    const ucp_ext_list_header_t header = {
            .type    = UCP_EXT_LIST_MESSAGE_CHUNK_DONE,
            .send_id = request->remote_id};
    ucs_status_t status = UCS_OK;
    ucp_ext_list_chunk_t *chunk;

    while ((status == UCS_OK) && (request->peer->failure == UCS_OK) &&
           (request->num_operations == 0)) {
        if (ucs_list_is_empty(&staging->chunks)) {
            if (staging->cursor.step == staging->num_steps) {
                ucp_ext_list_staging_cleanup(request);
            }
            break;
        }

        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses the unlink */
        chunk = (ucp_ext_list_chunk_t *)ucs_list_head(
                        &staging->chunks, ucp_ext_list_message_t, link)
                        ->body;
        if (staging->bytes_landed > 0) {
            status = ucp_ext_list_staging_scatter(staging);
        } else if (staging->bytes_read < chunk->length) {
            status = ucp_ext_list_staging_read(staging, chunk);
        } else {
            ucp_ext_list_staging_drop_chunk(staging);
            ucp_ext_list_buffer_put(request->worker, &staging->buffer);
            ucp_ext_list_message_send_text(request->peer, &header, "");
        }
    }
    return status;
}

ucs_status_t ucp_ext_list_staging_advance(ucp_ext_list_request_t *request)
{
    CUcontext context = ucp_ext_list_request_context(request);
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    status = (context != NULL) ? ucx_cuda_enter(context, &scope) : UCS_OK;
    if (status != UCS_OK) {
        return status;
    }

    status = request->is_send ?
                     ucp_ext_list_staging_send(request->staging, context) :
                     ucp_ext_list_staging_receive(request->staging);
    if (context != NULL) {
        ucx_cuda_leave(&scope);
    }
    return status;
}
