/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The calls on peers and requests, which take the worker's lock */

#include "error.h"
#include "peer.h"
#include "progress.h"
#include "protocol.h"
#include "request.h"

static void ucp_ext_list_unlock(ucp_ext_list_worker_t *worker)
{
    ucp_ext_list_progress_wake_thread(worker);
    pthread_mutex_unlock(&worker->lock);
}

ucs_status_t ucp_ext_list_peer_connect(ucp_ext_list_worker_t *worker,
                                       const void *address, uint64_t send_tag,
                                       uint64_t receive_tag,
                                       ucp_ext_list_peer_t **peer_p)
{
    ucs_status_t status = UCS_ERR_CONNECTION_RESET;

    pthread_mutex_lock(&worker->lock);
    if (worker->is_closed) {
        ucs_error("the worker was closed");
    } else {
        status = ucp_ext_list_peer_create(worker, address, send_tag,
                                          receive_tag, peer_p);
    }

    /* The other side may have sent, closed and freed its arrays by now. No
     * receive must be matched before its CLOSE is read. */
    if (status == UCS_OK) {
        ucp_ext_list_progress(worker);
    }
    ucp_ext_list_unlock(worker);
    return status;
}

int ucp_ext_list_peer_is_open(ucp_ext_list_peer_t *peer)
{
    int is_open;

    pthread_mutex_lock(&peer->worker->lock);
    is_open = (peer->state == UCP_EXT_LIST_PEER_OPEN);
    pthread_mutex_unlock(&peer->worker->lock);
    return is_open;
}

void ucp_ext_list_peer_disconnect(ucp_ext_list_peer_t *peer, const char *reason)
{
    pthread_mutex_lock(&peer->worker->lock);
    ucp_ext_list_peer_shut(peer, "%s", reason);
    ucp_ext_list_unlock(peer->worker);
}

ucs_status_t ucp_ext_list_post(ucp_ext_list_peer_t *peer,
                               const ucp_ext_list_post_params_t *params,
                               ucp_ext_list_request_t **request_p)
{
    ucs_status_t status = UCS_ERR_CONNECTION_RESET;

    pthread_mutex_lock(&peer->worker->lock);
    if (peer->state != UCP_EXT_LIST_PEER_OPEN) {
        ucs_error("%s", peer->reason);
    } else {
        status = ucp_ext_list_request_create(peer, params, request_p);
    }

    if ((status == UCS_OK) &&
        ((*request_p)->state == UCP_EXT_LIST_REQUEST_QUEUED)) {
        ucp_ext_list_protocol_post(*request_p);
    } else if (status == UCS_OK) {
        /* Python raises at once, and frees the request once it is released */
        status = (*request_p)->result.status;
    }
    ucp_ext_list_unlock(peer->worker);
    return status;
}

void ucp_ext_list_notify(ucp_ext_list_worker_t *worker,
                         ucp_ext_list_request_t *request, int fd)
{
    pthread_mutex_lock(&worker->lock);
    request->notify_fd = fd;
    pthread_mutex_unlock(&worker->lock);
}

void ucp_ext_list_cancel(ucp_ext_list_worker_t *worker,
                         ucp_ext_list_request_t *request)
{
    pthread_mutex_lock(&worker->lock);
    if (!request->result.is_done) {
        ucp_ext_list_protocol_cancel(request);
    }
    ucp_ext_list_unlock(worker);
}
