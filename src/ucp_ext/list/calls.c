/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The public calls on peers and requests that take the worker's lock */

#include "access.h"
#include "address.h"
#include "error.h"
#include "peer.h"
#include "progress.h"
#include "protocol.h"
#include "request.h"

#include <common/clock.h>
#include <ucp_ext/base/check.h>

/* A wait first progresses by itself, which answers sooner than a woken thread
 */
#define UCP_EXT_LIST_SPIN_TIME 0.01

/* In seconds. A deadline that is this far off does not overflow. */
#define UCP_EXT_LIST_FOREVER 1e9

/* The member of `params` if its field is set, and otherwise the default */
#define UCP_EXT_LIST_PARAM(_field, _member, _default) \
    (((params != NULL) && (params->field_mask & (_field))) ? params->_member : \
                                                             (_default))

#define UCP_EXT_LIST_HAS_ONLY(_fields) \
    ((params == NULL) || ((params->field_mask & ~(uint64_t)(_fields)) == 0))

ucs_status_t ucp_ext_list_peer_connect(ucp_ext_list_worker_h worker,
                                       const ucp_ext_list_peer_params_t *params,
                                       ucp_ext_list_peer_h *peer_p)
{
    const void *ucp_address;
    ucs_status_t status;
    const char *flaw;
    uint64_t id;

    if (!UCP_EXT_REQUIRE(worker != NULL) || !UCP_EXT_REQUIRE(params != NULL) ||
        !UCP_EXT_REQUIRE(peer_p != NULL) ||
        !UCP_EXT_REQUIRE(params->field_mask ==
                         UCP_EXT_LIST_PEER_PARAM_FIELD_ADDRESS) ||
        !UCP_EXT_REQUIRE(params->address != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    flaw = ucp_ext_list_address_read(params->address, params->address_length,
                                     &id, &ucp_address);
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
                     ucp_ext_list_peer_get(worker, id, ucp_address, peer_p);

    /* The other side may have sent, closed and freed its arrays by now. No
     * receive must be matched before its CLOSE is read. */
    if (status == UCS_OK) {
        ucp_ext_list_progress(worker);
    }
    ucp_ext_list_wake_thread(worker);
    ucp_ext_list_unlock(worker);
    return status;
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

static ucs_status_t ucp_ext_list_post(ucp_ext_list_peer_t *peer, int is_send,
                                      const ucp_ext_list_array_t *arrays,
                                      size_t count,
                                      const ucp_ext_list_params_t *params,
                                      ucp_ext_list_request_h *request_p)
{
    const ucp_ext_list_post_t post = {
            .is_send = is_send,
            .arrays  = arrays,
            .count   = count,
            .tag     = UCP_EXT_LIST_PARAM(UCP_EXT_LIST_PARAM_FIELD_TAG, tag, 0),
            .streams = UCP_EXT_LIST_PARAM(UCP_EXT_LIST_PARAM_FIELD_STREAMS,
                                          streams, NULL),
            .num_streams = UCP_EXT_LIST_PARAM(UCP_EXT_LIST_PARAM_FIELD_STREAMS,
                                              num_streams, 0)};
    ucs_status_t status;

    if (!UCP_EXT_REQUIRE(peer != NULL) || !UCP_EXT_REQUIRE(request_p != NULL) ||
        !UCP_EXT_REQUIRE((arrays != NULL) || (count == 0)) ||
        !UCP_EXT_REQUIRE((post.streams != NULL) || (post.num_streams == 0)) ||
        !UCP_EXT_REQUIRE(
                UCP_EXT_LIST_HAS_ONLY(UCP_EXT_LIST_PARAM_FIELD_TAG |
                                      UCP_EXT_LIST_PARAM_FIELD_STREAMS))) {
        return UCS_ERR_INVALID_PARAM;
    }

    status = ucp_ext_list_lock_open(peer);
    if (status != UCS_OK) {
        return status;
    }

    status = ucp_ext_list_request_create(peer, &post, request_p);
    if (status == UCS_OK) {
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
    return ucp_ext_list_post(peer, 1, arrays, count, params, request_p);
}

ucs_status_t ucp_ext_list_recv(ucp_ext_list_peer_h peer,
                               const ucp_ext_list_array_t *arrays, size_t count,
                               const ucp_ext_list_params_t *params,
                               ucp_ext_list_request_h *request_p)
{
    return ucp_ext_list_post(peer, 0, arrays, count, params, request_p);
}

static ucs_status_t ucp_ext_list_lock_request(ucp_ext_list_request_t *request)
        UCX_CUDA_ACQUIRES_IF(UCS_OK, request->worker->lock)
{
    return UCP_EXT_REQUIRE(request != NULL) ?
                   ucp_ext_list_lock(request->worker) :
                   UCS_ERR_INVALID_PARAM;
}

static uint64_t ucp_ext_list_nanoseconds(double seconds)
{
    return ucs_min(seconds, UCP_EXT_LIST_FOREVER) * UCX_CUDA_SEC;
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

ucs_status_t ucp_ext_list_request_cancel(ucp_ext_list_request_h request)
{
    const ucs_status_t status = ucp_ext_list_lock_request(request);

    if (status == UCS_OK) {
        ucp_ext_list_protocol_cancel(request);
        ucp_ext_list_wake_thread(request->worker);
        ucp_ext_list_unlock(request->worker);
    }
    return status;
}
