/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "data.h"
#include "manifest.h"
#include "operation.h"

#include <common/cuda_call.h>

#include <stdlib.h>

static void ucp_ext_list_data_moved(void *operation, ucs_status_t status,
                                    void *arg)
{
    ucp_ext_list_item_t *array = arg;
    ucp_ext_list_peer_t *peer  = array->request->peer;

    if (array->request->is_send) {
        --peer->num_tag_sends;
    } else if (array->tag_receive != NULL) {
        --peer->num_tag_receives;
    } else {
        --peer->num_gets;
    }

    array->tag_receive = NULL;
    if ((status != UCS_ERR_CANCELED) || !peer->has_remote_close) {
        ucp_ext_list_note_failure(peer, status);
    }
    ucp_ext_list_note_completion(array->request);
    ucp_ext_own_ucx.ucp_request_free(operation);
}

static void ucp_ext_list_data_received(void *operation, ucs_status_t status,
                                       const ucp_tag_recv_info_t *info,
                                       void *arg)
{
    ucp_ext_list_data_moved(operation, status, arg);
}

static ucp_request_param_t ucp_ext_list_data_param(ucp_ext_list_item_t *array)
{
    return (ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                 UCP_OP_ATTR_FIELD_USER_DATA,
                                 .cb.send   = ucp_ext_list_data_moved,
                                 .user_data = array};
}

/* Returns the UCP request, if the operation is in flight */
static void *ucp_ext_list_data_started(ucp_ext_list_request_t *request,
                                       uint64_t *count_p,
                                       ucs_status_ptr_t result)
{
    if (!UCS_PTR_IS_PTR(result)) {
        ucp_ext_list_note_failure(request->peer, UCS_PTR_STATUS(result));
        return NULL;
    }

    ++request->num_operations;
    ++*count_p;
    return result;
}

/* Lets the sender put into a GPU array only if we could tell that it has
 * stopped doing so */
static int ucp_ext_list_data_may_expose(ucp_ext_list_peer_t *peer,
                                        const ucp_ext_list_process_t *sender)
{
    if (!ucp_ext_list_process_is_local(sender)) {
        return 1;
    }

    if (peer->pidfd < 0) {
        peer->pidfd = ucp_ext_list_process_open(sender);
    }
    return (peer->pidfd >= 0) && (sender->pid != 0);
}

static void *ucp_ext_list_data_receive_tag(ucp_ext_list_item_t *array,
                                           const ucp_ext_list_process_t *sender)
{
    ucp_request_param_t param = ucp_ext_list_data_param(array);
    ucp_ext_list_peer_t *peer = array->request->peer;
    void *buffer              = (void *)array->address;
    size_t count              = array->size;

    /* UCP gives out no key for a list of buffers, and copies into it itself */
    if (array->is_on_gpu && !ucp_ext_list_data_may_expose(peer, sender)) {
        array->iov = (ucp_dt_iov_t){buffer, count};
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
        param.datatype = ucp_dt_make_iov();
        buffer         = &array->iov;
        count          = 1;
    }

    /* One tag serves all requests, as both sides post in the same order */
    param.cb.recv = ucp_ext_list_data_received;
    return ucp_ext_list_data_started(
            array->request, &peer->num_tag_receives,
            ucp_ext_own_ucx.ucp_tag_recv_nbx(peer->worker->worker, buffer,
                                             count, peer->receive_tag + 1,
                                             UINT64_MAX, &param));
}

static void
ucp_ext_list_data_post_receives(ucp_ext_list_request_t *request,
                                const ucp_ext_list_manifest_t *manifest,
                                ucp_ext_list_message_t *data_request)
{
    ucp_ext_list_peer_t *peer = request->peer;
    uint32_t *wanted          = (uint32_t *)data_request->body;
    size_t num_wanted         = 0;

    for (uint32_t i = 0; (i < request->count) && (peer->failure == UCS_OK);
         ++i) {
        const ucp_ext_list_entry_t *entry = &manifest->entries[i];
        ucp_ext_list_item_t *array        = &request->arrays[i];
        ucp_request_param_t param         = ucp_ext_list_data_param(array);

        if ((array->size == 0) || array->is_repeated) {
            continue;
        }

        if (array->is_on_gpu && (entry->key != UCP_EXT_LIST_NO_KEY)) {
            ucp_ext_list_data_started(
                    request, &peer->num_gets,
                    ucp_ext_own_ucx.ucp_get_nbx(
                            peer->data_ep, (void *)array->address, array->size,
                            entry->address, request->rkeys[entry->key],
                            &param));
            continue;
        }

        array->tag_receive   = ucp_ext_list_data_receive_tag(array,
                                                             &manifest->sender);
        wanted[num_wanted++] = i;
    }

    data_request->length = num_wanted * sizeof(*wanted);
}

static void
ucp_ext_list_data_start_receive(ucp_ext_list_request_t *request,
                                const ucp_ext_list_message_t *manifest)
{
    const ucp_ext_list_header_t header = {
            .type    = UCP_EXT_LIST_MESSAGE_REQUEST_DATA,
            .send_id = request->remote_id};
    ucp_ext_list_message_t *message = ucp_ext_list_message_new(
            &header, request->count * sizeof(uint32_t));
    ucp_ext_list_peer_t *peer = request->peer;

    if (message == NULL) {
        ucp_ext_list_note_failure(peer, UCS_ERR_NO_MEMORY);
        return;
    }

    ucp_ext_list_note_failure(peer,
                              ucp_ext_list_manifest_unpack(manifest, request));
    ucp_ext_list_data_post_receives(request, ucp_ext_list_manifest_of(manifest),
                                    message);
    if ((message->length > 0) && (peer->failure == UCS_OK)) {
        /* UCP may have the sender put a tag message into its place */
        request->is_exposed = 1;
        ucp_ext_list_message_send(peer, message);
    } else {
        free(message);
    }
}

static void
ucp_ext_list_data_start_send(ucp_ext_list_request_t *request,
                             const ucp_ext_list_message_t *data_request)
{
    const uint32_t *wanted    = (const uint32_t *)data_request->body;
    const size_t count        = data_request->length / sizeof(*wanted);
    ucp_ext_list_peer_t *peer = request->peer;
    ucp_request_param_t param;
    ucp_ext_list_item_t *array;

    for (size_t i = 0; (i < count) && (peer->failure == UCS_OK); ++i) {
        if (wanted[i] >= request->count) {
            ucp_ext_list_note_failure(peer, UCS_ERR_OUT_OF_RANGE);
            return;
        }

        array = &request->arrays[wanted[i]];
        param = ucp_ext_list_data_param(array);
        ucp_ext_list_data_started(request, &peer->num_tag_sends,
                                  ucp_ext_own_ucx.ucp_tag_send_nbx(
                                          peer->data_ep, (void *)array->address,
                                          array->size, peer->send_tag + 1,
                                          &param));
    }
}

/* The transports map and copy in the context that is current */
static void ucp_ext_list_data_in_context(
        ucp_ext_list_request_t *request, const ucp_ext_list_message_t *message,
        void (*start)(ucp_ext_list_request_t *, const ucp_ext_list_message_t *))
{
    ucx_cuda_scope_t scope;
    ucs_status_t status;

    if (request->cuda_context == NULL) {
        start(request, message);
        return;
    }

    status = ucx_cuda_enter(request->cuda_context, &scope);
    ucp_ext_list_note_failure(request->peer, status);
    if (status == UCS_OK) {
        start(request, message);
        ucx_cuda_leave(&scope);
    }
}

void ucp_ext_list_data_receive(ucp_ext_list_request_t *request,
                               const ucp_ext_list_message_t *manifest)
{
    ucp_ext_list_data_in_context(request, manifest,
                                 ucp_ext_list_data_start_receive);
}

void ucp_ext_list_data_send(ucp_ext_list_request_t *request,
                            const ucp_ext_list_message_t *data_request)
{
    ucp_ext_list_data_in_context(request, data_request,
                                 ucp_ext_list_data_start_send);
}
