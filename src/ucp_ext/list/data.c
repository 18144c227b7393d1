/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "data.h"
#include "manifest.h"
#include "operation.h"

#include <common/cuda_call.h>

#include <stdlib.h>

static void ucx_py_data_moved(void *operation, ucs_status_t status, void *arg)
{
    ucx_py_array_t *array = arg;
    ucx_py_peer_t *peer   = array->request->peer;

    if (array->request->is_send) {
        --peer->num_tag_sends;
    } else if (array->tag_receive != NULL) {
        --peer->num_tag_receives;
    } else {
        --peer->num_gets;
    }

    array->tag_receive = NULL;
    if ((status != UCS_ERR_CANCELED) || !peer->has_remote_close) {
        ucx_py_note_failure(peer, status);
    }
    ucx_py_note_completion(array->request);
    ucp_request_free(operation);
}

static void ucx_py_data_received(void *operation, ucs_status_t status,
                                 const ucp_tag_recv_info_t *info, void *arg)
{
    ucx_py_data_moved(operation, status, arg);
}

static ucp_request_param_t ucx_py_data_param(ucx_py_array_t *array)
{
    return (ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                 UCP_OP_ATTR_FIELD_USER_DATA,
                                 .cb.send   = ucx_py_data_moved,
                                 .user_data = array};
}

/* Returns the UCP request, if the operation is in flight */
static void *ucx_py_data_started(ucx_py_request_t *request, uint64_t *count_p,
                                 ucs_status_ptr_t result)
{
    if (!UCS_PTR_IS_PTR(result)) {
        ucx_py_note_failure(request->peer, UCS_PTR_STATUS(result));
        return NULL;
    }

    ++request->num_operations;
    ++*count_p;
    return result;
}

/* Lets the sender put into a GPU array only if we could tell that it has
 * stopped doing so */
static int ucx_py_data_may_expose(ucx_py_peer_t *peer,
                                  const ucx_py_process_t *sender)
{
    if (!ucx_py_process_is_local(sender)) {
        return 1;
    }

    if (peer->pidfd < 0) {
        peer->pidfd = ucx_py_process_open(sender);
    }
    return (peer->pidfd >= 0) && (sender->pid != 0);
}

static void *ucx_py_data_receive_tag(ucx_py_array_t *array,
                                     const ucx_py_process_t *sender)
{
    ucp_request_param_t param = ucx_py_data_param(array);
    ucx_py_peer_t *peer       = array->request->peer;
    void *buffer              = (void *)array->address;
    size_t count              = array->size;

    /* UCP gives out no key for a list of buffers, and copies into it itself */
    if (array->is_on_gpu && !ucx_py_data_may_expose(peer, sender)) {
        array->iov = (ucp_dt_iov_t){buffer, count};
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
        param.datatype = ucp_dt_make_iov();
        buffer         = &array->iov;
        count          = 1;
    }

    /* One tag serves all requests, as both sides post in the same order */
    param.cb.recv = ucx_py_data_received;
    return ucx_py_data_started(array->request, &peer->num_tag_receives,
                               ucp_tag_recv_nbx(peer->worker->worker, buffer,
                                                count, peer->receive_tag + 1,
                                                UINT64_MAX, &param));
}

static void ucx_py_data_post_receives(ucx_py_request_t *request,
                                      const ucx_py_manifest_t *manifest,
                                      ucx_py_message_t *data_request)
{
    ucx_py_peer_t *peer = request->peer;
    uint32_t *wanted    = (uint32_t *)data_request->body;
    size_t num_wanted   = 0;

    for (uint32_t i = 0; (i < request->count) && (peer->failure == UCS_OK);
         ++i) {
        const ucx_py_entry_t *entry = &manifest->entries[i];
        ucx_py_array_t *array       = &request->arrays[i];
        ucp_request_param_t param   = ucx_py_data_param(array);

        if ((array->size == 0) || array->is_repeated) {
            continue;
        }

        if (array->is_on_gpu && (entry->key != UCX_PY_NO_KEY)) {
            ucx_py_data_started(
                    request, &peer->num_gets,
                    ucp_get_nbx(peer->data_ep, (void *)array->address,
                                array->size, entry->address,
                                request->rkeys[entry->key], &param));
            continue;
        }

        array->tag_receive = ucx_py_data_receive_tag(array, &manifest->sender);
        wanted[num_wanted++] = i;
    }

    data_request->length = num_wanted * sizeof(*wanted);
}

static void ucx_py_data_start_receive(ucx_py_request_t *request,
                                      const ucx_py_message_t *manifest)
{
    const ucx_py_header_t header = {.type    = UCX_PY_MESSAGE_REQUEST_DATA,
                                    .send_id = request->remote_id};
    ucx_py_message_t *message    = ucx_py_message_new(
               &header, request->count * sizeof(uint32_t));
    ucx_py_peer_t *peer = request->peer;

    if (message == NULL) {
        ucx_py_note_failure(peer, UCS_ERR_NO_MEMORY);
        return;
    }

    ucx_py_note_failure(peer, ucx_py_manifest_unpack(manifest, request));
    ucx_py_data_post_receives(request, ucx_py_manifest_of(manifest), message);
    if ((message->length > 0) && (peer->failure == UCS_OK)) {
        /* UCP may have the sender put a tag message into its place */
        request->is_exposed = 1;
        ucx_py_message_send(peer, message);
    } else {
        free(message);
    }
}

static void ucx_py_data_start_send(ucx_py_request_t *request,
                                   const ucx_py_message_t *data_request)
{
    const uint32_t *wanted = (const uint32_t *)data_request->body;
    const size_t count     = data_request->length / sizeof(*wanted);
    ucx_py_peer_t *peer    = request->peer;
    ucp_request_param_t param;
    ucx_py_array_t *array;

    for (size_t i = 0; (i < count) && (peer->failure == UCS_OK); ++i) {
        if (wanted[i] >= request->count) {
            ucx_py_note_failure(peer, UCS_ERR_OUT_OF_RANGE);
            return;
        }

        array = &request->arrays[wanted[i]];
        param = ucx_py_data_param(array);
        ucx_py_data_started(
                request, &peer->num_tag_sends,
                ucp_tag_send_nbx(peer->data_ep, (void *)array->address,
                                 array->size, peer->send_tag + 1, &param));
    }
}

/* The transports map and copy in the context that is current */
static void ucx_py_data_in_context(ucx_py_request_t *request,
                                   const ucx_py_message_t *message,
                                   void (*start)(ucx_py_request_t *,
                                                 const ucx_py_message_t *))
{
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    if (request->cuda_context == NULL) {
        start(request, message);
        return;
    }

    status = ucx_cuda_enter(request->cuda_context, &scope);
    ucx_py_note_failure(request->peer, status);
    if (status == UCS_OK) {
        start(request, message);
        ucx_cuda_leave(&scope);
    }
}

void ucx_py_data_receive(ucx_py_request_t *request,
                         const ucx_py_message_t *manifest)
{
    ucx_py_data_in_context(request, manifest, ucx_py_data_start_receive);
}

void ucx_py_data_send(ucx_py_request_t *request,
                      const ucx_py_message_t *data_request)
{
    ucx_py_data_in_context(request, data_request, ucx_py_data_start_send);
}
