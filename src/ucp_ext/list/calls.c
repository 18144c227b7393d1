/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The public calls on peers and requests that take the worker's lock */

#include "access.h"
#include "address.h"
#include "error.h"
#include "listener.h"
#include "path.h"
#include "peer.h"
#include "progress.h"
#include "protocol.h"
#include "request.h"

#include <common/clock.h>
#include <ucp_ext/base/check.h>

#include <poll.h>
#include <stdlib.h>

/* A wait first progresses by itself, which answers sooner than a woken thread
 */
#define UCP_EXT_LIST_SPIN_TIME 0.01

/* Between two looks for a listener */
#define UCP_EXT_LIST_RETRY_MSEC 5

/* In seconds. A deadline that is this far off does not overflow. */
#define UCP_EXT_LIST_FOREVER 1e9

/* The member of `params` if its field is set, and otherwise the default */
#define UCP_EXT_LIST_PARAM(_field, _member, _default) \
    (((params != NULL) && (params->field_mask & (_field))) ? params->_member : \
                                                             (_default))

#define UCP_EXT_LIST_HAS_ONLY(_fields) \
    ((params == NULL) || ((params->field_mask & ~(uint64_t)(_fields)) == 0))

/* Greets the listener, unless its id is zero */
static ucs_status_t ucp_ext_list_connect(ucp_ext_list_worker_t *worker,
                                         const void *address, size_t length,
                                         uint64_t listener_id,
                                         ucp_ext_list_peer_h *peer_p)
{
    const void *ucp_address;
    ucs_status_t status;
    const char *flaw;
    uint64_t id;

    flaw = ucp_ext_list_address_read(address, length, &id, &ucp_address);
    if (flaw != NULL) {
        return ucp_ext_fail(UCS_ERR_INVALID_PARAM, "%s", flaw);
    }

    status = ucp_ext_list_lock(worker);
    if (status != UCS_OK) {
        return status;
    }

    status = worker->is_closed ?
                     ucp_ext_fail(UCS_ERR_CONNECTION_RESET,
                                  UCP_EXT_LIST_WORKER_CLOSED) :
                     ucp_ext_list_peer_get(worker, id, ucp_address, 0, peer_p);

    if ((status == UCS_OK) && (listener_id != 0)) {
        ucp_ext_list_listener_greet(*peer_p, listener_id);
    }

    /* The other side may have sent, closed and freed its arrays by now. No
     * receive must be matched before its CLOSE is read. */
    if (status == UCS_OK) {
        ucp_ext_list_progress(worker);
    }
    ucp_ext_list_wake_thread(worker);
    ucp_ext_list_unlock(worker);
    return status;
}

static uint64_t ucp_ext_list_nanoseconds(double seconds)
{
    return ucs_min(seconds, UCP_EXT_LIST_FOREVER) * UCX_CUDA_SEC;
}

static ucs_status_t ucp_ext_list_connect_path(ucp_ext_list_worker_t *worker,
                                              const char *path, double timeout,
                                              ucp_ext_list_peer_h *peer_p)
{
    const uint64_t end = ucx_cuda_now() + ucp_ext_list_nanoseconds(timeout);
    ucp_ext_list_notice_t *notice;
    ucs_status_t status;
    size_t length;

    while (((status = ucp_ext_list_path_read(path, &notice, &length)) ==
            UCS_ERR_TIMED_OUT) &&
           !worker->is_closed && (ucx_cuda_now() < end)) {
        poll(NULL, 0, UCP_EXT_LIST_RETRY_MSEC);
    }
    if (status != UCS_OK) {
        return worker->is_closed ? ucp_ext_fail(UCS_ERR_CONNECTION_RESET,
                                                UCP_EXT_LIST_WORKER_CLOSED) :
                                   status;
    }

    status = ucp_ext_list_connect(worker, notice->address, length,
                                  notice->listener_id, peer_p);
    free(notice);
    return status;
}

ucs_status_t ucp_ext_list_peer_connect(ucp_ext_list_worker_h worker,
                                       const ucp_ext_list_peer_params_t *params,
                                       ucp_ext_list_peer_h *peer_p)
{
    const double timeout = UCP_EXT_LIST_PARAM(
            UCP_EXT_LIST_PEER_PARAM_FIELD_TIMEOUT, timeout, 0);
    const char *path    = UCP_EXT_LIST_PARAM(UCP_EXT_LIST_PEER_PARAM_FIELD_PATH,
                                             path, NULL);
    const void *address = UCP_EXT_LIST_PARAM(
            UCP_EXT_LIST_PEER_PARAM_FIELD_ADDRESS, address, NULL);

    if (!UCP_EXT_REQUIRE(worker != NULL) || !UCP_EXT_REQUIRE(params != NULL) ||
        !UCP_EXT_REQUIRE(peer_p != NULL) ||
        !UCP_EXT_REQUIRE(
                UCP_EXT_LIST_HAS_ONLY(UCP_EXT_LIST_PEER_PARAM_FIELD_ADDRESS |
                                      UCP_EXT_LIST_PEER_PARAM_FIELD_PATH |
                                      UCP_EXT_LIST_PEER_PARAM_FIELD_TIMEOUT)) ||
        !UCP_EXT_REQUIRE((address == NULL) != (path == NULL)) ||
        !UCP_EXT_REQUIRE(timeout >= 0)) {
        return UCS_ERR_INVALID_PARAM;
    }

    return (path != NULL) ?
                   ucp_ext_list_connect_path(worker, path, timeout, peer_p) :
                   ucp_ext_list_connect(worker, address, params->address_length,
                                        0, peer_p);
}

/* Leaves the worker locked only if the peer is open */
static ucs_status_t ucp_ext_list_lock_open(ucp_ext_list_peer_t *peer)
        UCX_CUDA_ACQUIRES_IF(UCS_OK, peer->worker->lock)
{
    ucs_status_t status = ucp_ext_list_lock(peer->worker);

    if ((status == UCS_OK) && (peer->state != UCP_EXT_LIST_PEER_OPEN)) {
        status = ucp_ext_fail(UCS_ERR_CONNECTION_RESET, "%s", peer->reason);
        ucp_ext_list_unlock(peer->worker);
    }
    return status;
}

ucs_status_t ucp_ext_list_peer_check_status(ucp_ext_list_peer_h peer)
{
    ucs_status_t status;

    if (!UCP_EXT_REQUIRE(peer != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    status = ucp_ext_list_lock_open(peer);
    if (status == UCS_OK) {
        ucp_ext_list_unlock(peer->worker);
    }
    return status;
}

ucs_status_t ucp_ext_list_peer_close(ucp_ext_list_peer_h peer,
                                     const char *reason)
{
    ucs_status_t status;

    if (!UCP_EXT_REQUIRE(peer != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    status = ucp_ext_list_lock(peer->worker);
    if (status == UCS_OK) {
        ucp_ext_list_peer_shut(
                peer, "%s", (reason != NULL) ? reason : "the peer was closed");
        ucp_ext_list_wake_thread(peer->worker);
        ucp_ext_list_unlock(peer->worker);
    }
    return status;
}

static ucs_status_t
ucp_ext_list_check_claim(const ucp_ext_list_peer_t *peer,
                         const ucp_ext_list_request_t *probe)
{
    return ((probe->worker == peer->worker) &&
            (probe->state == UCP_EXT_LIST_REQUEST_CLAIMED) &&
            (probe->peer == peer)) ?
                   UCS_OK :
                   ucp_ext_fail(UCS_ERR_INVALID_PARAM,
                                "the probe holds no send of this peer");
}

/* Fills in the rest of `post`. `fields` are those that the call takes. */
static ucs_status_t ucp_ext_list_post(ucp_ext_list_peer_t *peer,
                                      ucp_ext_list_post_t *post,
                                      const ucp_ext_list_params_t *params,
                                      uint64_t fields,
                                      ucp_ext_list_request_h *request_p)
{
    ucp_ext_list_request_t *probe = UCP_EXT_LIST_PARAM(
            UCP_EXT_LIST_PARAM_FIELD_PROBE, probe, NULL);
    ucs_status_t status;

    post->tag     = UCP_EXT_LIST_PARAM(UCP_EXT_LIST_PARAM_FIELD_TAG, tag, 0);
    post->streams = UCP_EXT_LIST_PARAM(UCP_EXT_LIST_PARAM_FIELD_STREAMS,
                                       streams, NULL);
    post->num_streams = UCP_EXT_LIST_PARAM(UCP_EXT_LIST_PARAM_FIELD_STREAMS,
                                           num_streams, 0);
    post->header = UCP_EXT_LIST_PARAM(UCP_EXT_LIST_PARAM_FIELD_HEADER, header,
                                      NULL);
    post->header_length = UCP_EXT_LIST_PARAM(UCP_EXT_LIST_PARAM_FIELD_HEADER,
                                             header_length, 0);
    if (!UCP_EXT_REQUIRE(peer != NULL) || !UCP_EXT_REQUIRE(request_p != NULL) ||
        !UCP_EXT_REQUIRE(
                UCP_EXT_LIST_HAS_ONLY(UCP_EXT_LIST_PARAM_FIELD_TAG | fields)) ||
        !UCP_EXT_REQUIRE((post->arrays != NULL) || (post->count == 0)) ||
        !UCP_EXT_REQUIRE((post->streams != NULL) || (post->num_streams == 0)) ||
        !UCP_EXT_REQUIRE((post->header != NULL) ||
                         (post->header_length == 0))) {
        return UCS_ERR_INVALID_PARAM;
    }

    status = ucp_ext_list_lock_open(peer);
    if (status != UCS_OK) {
        return status;
    }

    status = (probe != NULL) ? ucp_ext_list_check_claim(peer, probe) : UCS_OK;
    if (status == UCS_OK) {
        status = ucp_ext_list_request_create(peer, post, request_p);
    }
    if ((status == UCS_OK) && (probe != NULL)) {
        ucp_ext_list_protocol_post_probed(*request_p, probe);
    } else if (status == UCS_OK) {
        ucp_ext_list_protocol_post(*request_p);
    }
    ucp_ext_list_wake_thread(peer->worker);
    ucp_ext_list_unlock(peer->worker);
    return status;
}

ucs_status_t ucp_ext_list_send(ucp_ext_list_peer_h peer,
                               const ucp_ext_list_array_t *arrays, size_t count,
                               const ucp_ext_list_params_t *params,
                               ucp_ext_list_request_h *request_p)
{
    ucp_ext_list_post_t post = {.is_send = 1, .arrays = arrays, .count = count};

    return ucp_ext_list_post(peer, &post, params,
                             UCP_EXT_LIST_PARAM_FIELD_STREAMS |
                                     UCP_EXT_LIST_PARAM_FIELD_HEADER,
                             request_p);
}

ucs_status_t ucp_ext_list_recv(ucp_ext_list_peer_h peer,
                               const ucp_ext_list_array_t *arrays, size_t count,
                               const ucp_ext_list_params_t *params,
                               ucp_ext_list_request_h *request_p)
{
    ucp_ext_list_post_t post = {.arrays = arrays, .count = count};

    return ucp_ext_list_post(peer, &post, params,
                             UCP_EXT_LIST_PARAM_FIELD_STREAMS |
                                     UCP_EXT_LIST_PARAM_FIELD_PROBE,
                             request_p);
}

ucs_status_t ucp_ext_list_probe(ucp_ext_list_peer_h peer,
                                const ucp_ext_list_params_t *params,
                                ucp_ext_list_request_h *probe_p)
{
    ucp_ext_list_post_t post = {.is_probe = 1};

    return ucp_ext_list_post(peer, &post, params, 0, probe_p);
}

ucs_status_t ucp_ext_list_reject(ucp_ext_list_peer_h peer,
                                 ucp_ext_list_request_h probe,
                                 const char *reason)
{
    ucs_status_t status;

    if (!UCP_EXT_REQUIRE(peer != NULL) || !UCP_EXT_REQUIRE(probe != NULL) ||
        !UCP_EXT_REQUIRE(reason != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    status = ucp_ext_list_lock_open(peer);
    if (status != UCS_OK) {
        return status;
    }

    status = ucp_ext_list_check_claim(peer, probe);
    if (status == UCS_OK) {
        ucp_ext_list_protocol_reject(probe, reason);
    }
    ucp_ext_list_wake_thread(peer->worker);
    ucp_ext_list_unlock(peer->worker);
    return status;
}

static ucs_status_t ucp_ext_list_lock_request(ucp_ext_list_request_t *request)
        UCX_CUDA_ACQUIRES_IF(UCS_OK, request->worker->lock)
{
    return UCP_EXT_REQUIRE(request != NULL) ?
                   ucp_ext_list_lock(request->worker) :
                   UCS_ERR_INVALID_PARAM;
}

ucs_status_t ucp_ext_list_request_wait(ucp_ext_list_request_h request,
                                       const ucp_ext_list_wait_params_t *params)
{
    const double timeout = UCP_EXT_LIST_PARAM(
            UCP_EXT_LIST_WAIT_PARAM_FIELD_TIMEOUT, timeout,
            UCP_EXT_LIST_FOREVER);
    const double spin_time = UCP_EXT_LIST_PARAM(
            UCP_EXT_LIST_WAIT_PARAM_FIELD_SPIN_TIME, spin_time,
            UCP_EXT_LIST_SPIN_TIME);
    ucs_status_t status;

    if (!UCP_EXT_REQUIRE(timeout >= 0) || !UCP_EXT_REQUIRE(spin_time >= 0) ||
        !UCP_EXT_REQUIRE(UCP_EXT_LIST_HAS_ONLY(
                UCP_EXT_LIST_WAIT_PARAM_FIELD_TIMEOUT |
                UCP_EXT_LIST_WAIT_PARAM_FIELD_SPIN_TIME))) {
        return UCS_ERR_INVALID_PARAM;
    }

    status = ucp_ext_list_lock_request(request);
    if (status != UCS_OK) {
        return status;
    }

    ucp_ext_list_progress_wait(request, ucp_ext_list_nanoseconds(spin_time),
                               ucp_ext_list_nanoseconds(timeout));
    ucp_ext_list_unlock(request->worker);
    return ucp_ext_list_request_check_status(request);
}

ucs_status_t ucp_ext_list_request_notify(ucp_ext_list_request_h request, int fd)
{
    const ucs_status_t status = ucp_ext_list_lock_request(request);

    if (status == UCS_OK) {
        request->notify_fd = fd;
        ucp_ext_list_unlock(request->worker);
    }
    return status;
}

static ucs_status_t ucp_ext_list_cancel(ucp_ext_list_request_t *request,
                                        int may_close)
{
    const ucs_status_t status = ucp_ext_list_lock_request(request);

    if (status == UCS_OK) {
        ucp_ext_list_protocol_cancel(request, may_close);
        ucp_ext_list_wake_thread(request->worker);
        ucp_ext_list_unlock(request->worker);
    }
    return status;
}

ucs_status_t ucp_ext_list_request_cancel(ucp_ext_list_request_h request)
{
    return ucp_ext_list_cancel(request, 1);
}

ucs_status_t ucp_ext_list_request_withdraw(ucp_ext_list_request_h request)
{
    return ucp_ext_list_cancel(request, 0);
}
