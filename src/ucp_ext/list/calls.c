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

static void ucx_py_unlock(ucx_py_worker_t *worker)
{
    ucx_py_progress_wake_thread(worker);
    pthread_mutex_unlock(&worker->lock);
}

ucs_status_t ucx_py_peer_connect(ucx_py_worker_t *worker, const void *address,
                                 uint64_t send_tag, uint64_t receive_tag,
                                 ucx_py_peer_t **peer_p)
{
    ucs_status_t status = UCS_ERR_CONNECTION_RESET;

    pthread_mutex_lock(&worker->lock);
    if (worker->is_closed) {
        ucs_error("the worker was closed");
    } else {
        status = ucx_py_peer_create(worker, address, send_tag, receive_tag,
                                    peer_p);
    }

    /* The other side may have sent, closed and freed its arrays by now. No
     * receive must be matched before its CLOSE is read. */
    if (status == UCS_OK) {
        ucx_py_progress(worker);
    }
    ucx_py_unlock(worker);
    return status;
}

int ucx_py_peer_is_open(ucx_py_peer_t *peer)
{
    int is_open;

    pthread_mutex_lock(&peer->worker->lock);
    is_open = (peer->state == UCX_PY_PEER_OPEN);
    pthread_mutex_unlock(&peer->worker->lock);
    return is_open;
}

void ucx_py_peer_disconnect(ucx_py_peer_t *peer, const char *reason)
{
    pthread_mutex_lock(&peer->worker->lock);
    ucx_py_peer_close(peer, "%s", reason);
    ucx_py_unlock(peer->worker);
}

ucs_status_t ucx_py_post(ucx_py_peer_t *peer,
                         const ucx_py_post_params_t *params,
                         ucx_py_request_t **request_p)
{
    ucs_status_t status = UCS_ERR_CONNECTION_RESET;

    pthread_mutex_lock(&peer->worker->lock);
    if (peer->state != UCX_PY_PEER_OPEN) {
        ucs_error("%s", peer->reason);
    } else {
        status = ucx_py_request_create(peer, params, request_p);
    }

    if ((status == UCS_OK) && ((*request_p)->state == UCX_PY_REQUEST_QUEUED)) {
        ucx_py_protocol_post(*request_p);
    } else if (status == UCS_OK) {
        /* Python raises at once, and frees the request once it is released */
        status = (*request_p)->result.status;
    }
    ucx_py_unlock(peer->worker);
    return status;
}

void ucx_py_notify(ucx_py_worker_t *worker, ucx_py_request_t *request, int fd)
{
    pthread_mutex_lock(&worker->lock);
    request->notify_fd = fd;
    pthread_mutex_unlock(&worker->lock);
}

void ucx_py_cancel(ucx_py_worker_t *worker, ucx_py_request_t *request)
{
    pthread_mutex_lock(&worker->lock);
    if (!request->result.is_done) {
        ucx_py_protocol_cancel(request);
    }
    ucx_py_unlock(worker);
}
