/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "data.h"
#include "operation.h"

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
    /* Naming the type spares UCP a look-up, but only for host memory */
    return (ucp_request_param_t){
            .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                            UCP_OP_ATTR_FIELD_USER_DATA |
                            (array->is_on_gpu ? 0 :
                                                UCP_OP_ATTR_FIELD_MEMORY_TYPE),
            .cb.send     = ucp_ext_list_data_moved,
            .user_data   = array,
            .memory_type = UCS_MEMORY_TYPE_HOST};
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

void ucp_ext_list_data_get(ucp_ext_list_item_t *array, uint64_t address,
                           uint64_t length, uint64_t remote_address,
                           ucp_rkey_h rkey)
{
    const ucp_request_param_t param = ucp_ext_list_data_param(array);
    ucp_ext_list_peer_t *peer       = array->request->peer;

    if (peer->failure == UCS_OK) {
        ucp_ext_list_data_started(
                array->request, &peer->num_gets,
                ucp_ext_own_ucx.ucp_get_nbx(peer->data_ep, (void *)address,
                                            length, remote_address, rkey,
                                            &param));
    }
}

void ucp_ext_list_data_send(ucp_ext_list_item_t *array)
{
    const ucp_request_param_t param = ucp_ext_list_data_param(array);
    ucp_ext_list_peer_t *peer       = array->request->peer;

    if (peer->failure == UCS_OK) {
        ucp_ext_list_data_started(array->request, &peer->num_tag_sends,
                                  ucp_ext_own_ucx.ucp_tag_send_nbx(
                                          peer->data_ep, (void *)array->address,
                                          array->size, peer->send_tag + 1,
                                          &param));
    }
}

void ucp_ext_list_data_receive(ucp_ext_list_item_t *array)
{
    ucp_request_param_t param = ucp_ext_list_data_param(array);
    ucp_ext_list_peer_t *peer = array->request->peer;

    param.cb.recv = ucp_ext_list_data_received;
    if (peer->failure == UCS_OK) {
        array->tag_receive = ucp_ext_list_data_started(
                array->request, &peer->num_tag_receives,
                ucp_ext_own_ucx.ucp_tag_recv_nbx(
                        peer->worker->worker, (void *)array->address,
                        array->size, peer->receive_tag + 1, UINT64_MAX,
                        &param));
    }
}
