/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "listener.h"
#include "access.h"
#include "address.h"
#include "error.h"
#include "message.h"
#include "path.h"
#include "peer.h"

#include <common/clock.h>
#include <ucp_ext/base/check.h>
#include <ucs/sys/math.h>

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define UCP_EXT_LIST_LISTENER_CLOSED "the listener was closed"

struct ucp_ext_list_listener {
    ucs_list_link_t link; /* In the worker's list, while it is open */
    ucp_ext_list_worker_t *worker;
    uint64_t id;
    int is_closed;
    ucp_ext_list_path_t path;

    /* Greetings, each with a reference to its peer */
    ucs_list_link_t clients;
    int fd; /* A semaphore that counts them, and one more for the close */
};

void ucp_ext_list_listener_greet(ucp_ext_list_peer_t *peer,
                                 uint64_t listener_id)
{
    const ucp_ext_list_header_t header = {.type = UCP_EXT_LIST_MESSAGE_GREETING,
                                          .send_id = peer->generation,
                                          .tag     = listener_id};
    ucp_ext_list_message_t *greeting;

    if ((peer->greeted_id == listener_id) ||
        (peer->state != UCP_EXT_LIST_PEER_OPEN)) {
        return;
    }

    peer->greeted_id = listener_id;
    greeting = ucp_ext_list_message_new(&header, peer->worker->address_length);
    if (greeting != NULL) {
        memcpy(greeting->body, peer->worker->address, greeting->length);
    }
    ucp_ext_list_message_send(peer, greeting);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the completion frees it */
}

static void ucp_ext_list_listener_turn_away(ucp_ext_list_message_t *greeting)
{
    ucp_ext_list_peer_shut(greeting->peer, UCP_EXT_LIST_LISTENER_CLOSED);
    ucp_ext_list_peer_free(greeting->peer);
    free(greeting);
}

/* Takes the greeting over. A client that we cannot reach cannot be told. */
static void ucp_ext_list_listeners_answer(ucp_ext_list_worker_t *worker,
                                          ucp_ext_list_message_t *greeting)
{
    ucp_ext_list_listener_t *listener;
    const void *ucp_address;
    uint64_t id;

    if ((greeting->header.type != UCP_EXT_LIST_MESSAGE_GREETING) ||
        (ucp_ext_list_address_read(greeting->body, greeting->length, &id,
                                   &ucp_address) != NULL) ||
        (ucp_ext_list_peer_get(worker, id, ucp_address,
                               greeting->header.send_id,
                               &greeting->peer) != UCS_OK)) {
        free(greeting);
        return;
    }

    ucs_list_for_each (listener, &worker->listeners, link) {
        if (listener->id == greeting->header.tag) {
            ucs_list_add_tail(&listener->clients, &greeting->link);
            (void)eventfd_write(listener->fd, 1);
            return;
        }
    }
    ucp_ext_list_listener_turn_away(greeting);
}

unsigned ucp_ext_list_listeners_progress(ucp_ext_list_worker_t *worker)
{
    ucp_ext_list_message_t *greeting;
    unsigned count = 0;

    for (; worker->has_listened &&
           ((greeting = ucp_ext_list_message_receive_greeting(worker)) != NULL);
         ++count) {
        ucp_ext_list_listeners_answer(worker, greeting);
    }
    return count;
}

static void ucp_ext_list_listener_shut(ucp_ext_list_listener_t *listener)
{
    ucp_ext_list_message_t *greeting, *next;

    if (listener->is_closed) {
        return;
    }

    listener->is_closed = 1;
    ucs_list_del(&listener->link);
    ucp_ext_list_path_remove(&listener->path);
    ucs_list_for_each_safe (greeting, next, &listener->clients, link) {
        ucp_ext_list_listener_turn_away(greeting);
    }
    (void)eventfd_write(listener->fd, 1);
}

void ucp_ext_list_listeners_shut(ucp_ext_list_worker_t *worker)
{
    ucp_ext_list_listener_t *listener, *next;

    ucs_list_for_each_safe (listener, next, &worker->listeners, link) {
        ucp_ext_list_listener_shut(listener);
    }
}

static ucs_status_t
ucp_ext_list_listener_open(ucp_ext_list_listener_t *listener, const char *path)
{
    ucp_ext_list_worker_t *worker = listener->worker;
    ucs_status_t status           = ucp_ext_list_lock(worker);

    if (status != UCS_OK) {
        return status;
    }

    listener->id = ++worker->last_id;
    status       = worker->is_closed ?
                           ucp_ext_fail(UCS_ERR_CONNECTION_RESET,
                                        UCP_EXT_LIST_WORKER_CLOSED) :
                           ucp_ext_list_path_publish(&listener->path, path,
                                                     listener->id, worker->address,
                                                     worker->address_length);
    if (status == UCS_OK) {
        ++worker->refcount;
        worker->has_listened = 1;
        ucs_list_add_tail(&worker->listeners, &listener->link);
    }
    ucp_ext_list_unlock(worker);
    return status;
}

ucs_status_t ucp_ext_list_listener_create(ucp_ext_list_worker_h worker,
                                          const char *path,
                                          ucp_ext_list_listener_h *listener_p)
{
    ucp_ext_list_listener_t *listener;
    ucs_status_t status;
    int error;

    if (!UCP_EXT_REQUIRE(worker != NULL) || !UCP_EXT_REQUIRE(path != NULL) ||
        !UCP_EXT_REQUIRE(listener_p != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    listener = calloc(1, sizeof(*listener));
    if (listener == NULL) {
        return ucp_ext_list_no_memory();
    }

    ucs_list_head_init(&listener->clients);
    listener->worker = worker;
    listener->fd     = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
    status           = (listener->fd < 0) ?
                               ucp_ext_fail(UCS_ERR_IO_ERROR, "eventfd failed: %m") :
                               ucp_ext_list_listener_open(listener, path);
    if (status == UCS_OK) {
        *listener_p = listener;
        return UCS_OK;
    }

    error = errno;
    if (listener->fd >= 0) {
        close(listener->fd);
    }
    free(listener);
    errno = error;
    return status;
}

static ucs_status_t
ucp_ext_list_listener_take(ucp_ext_list_listener_t *listener,
                           ucp_ext_list_peer_h *peer_p)
{
    ucs_status_t status = ucp_ext_list_lock(listener->worker);
    ucp_ext_list_message_t *greeting;
    eventfd_t one;

    if (status != UCS_OK) {
        return status;
    }

    if (listener->is_closed) {
        status = ucp_ext_fail(UCS_ERR_CONNECTION_RESET,
                              UCP_EXT_LIST_LISTENER_CLOSED);
    } else if (ucs_list_is_empty(&listener->clients)) {
        status = ucp_ext_fail(UCS_ERR_TIMED_OUT,
                              "no worker has connected to %s",
                              listener->path.name);
    } else {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses the unlink */
        greeting = ucs_list_extract_head(&listener->clients,
                                         ucp_ext_list_message_t, link);
        *peer_p  = greeting->peer;
        free(greeting);
        (void)eventfd_read(listener->fd, &one);
    }
    ucp_ext_list_unlock(listener->worker);
    return status;
}

ucs_status_t ucp_ext_list_listener_accept(ucp_ext_list_listener_h listener,
                                          double timeout,
                                          ucp_ext_list_peer_h *peer_p)
{
    const uint64_t start = ucx_cuda_now();
    ucs_status_t status;
    double left;

    if (!UCP_EXT_REQUIRE(listener != NULL) || !UCP_EXT_REQUIRE(timeout >= 0) ||
        !UCP_EXT_REQUIRE(peer_p != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    for (;;) {
        status = ucp_ext_list_listener_take(listener, peer_p);
        left   = (timeout * 1e3) -
               ((double)(ucx_cuda_now() - start) / UCX_CUDA_MSEC);
        if ((status != UCS_ERR_TIMED_OUT) || (left <= 0)) {
            return status;
        }
        poll(&(struct pollfd){.fd = listener->fd, .events = POLLIN}, 1,
             (int)ucs_min(left + 1, INT_MAX));
    }
}

ucs_status_t ucp_ext_list_listener_get_efd(ucp_ext_list_listener_h listener,
                                           int *fd_p)
{
    if (!UCP_EXT_REQUIRE(listener != NULL) || !UCP_EXT_REQUIRE(fd_p != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    *fd_p = listener->fd;
    return UCS_OK;
}

ucs_status_t ucp_ext_list_listener_close(ucp_ext_list_listener_h listener)
{
    ucs_status_t status;

    if (!UCP_EXT_REQUIRE(listener != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    status = ucp_ext_list_lock(listener->worker);
    if (status == UCS_OK) {
        ucp_ext_list_listener_shut(listener);
        ucp_ext_list_wake_thread(listener->worker);
        ucp_ext_list_unlock(listener->worker);
    }
    return status;
}

void ucp_ext_list_listener_destroy(ucp_ext_list_listener_h listener)
{
    if ((listener != NULL) &&
        (ucp_ext_list_listener_close(listener) == UCS_OK)) {
        close(listener->fd);
        ucp_ext_list_worker_put(listener->worker);
        free(listener);
    }
}
