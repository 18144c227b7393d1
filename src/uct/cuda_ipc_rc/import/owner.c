/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "owner.h"

#include <common/clock.h>
#include <ucs/debug/log_def.h>
#include <uct/cuda_ipc_rc/base/slow_path.h>
#include <uct/cuda_ipc_rc/base/socket.h>

#include <poll.h>
#include <stdlib.h>
#include <string.h>

/* An owner that is stopped, as by a debugger, costs one timeout per back-off */
#define UCT_CUDA_RC_ANSWER_TIME   (2 * UCX_CUDA_SEC)
#define UCT_CUDA_RC_BACK_OFF_TIME (10 * UCX_CUDA_SEC)

void uct_cuda_rc_owner_init(uct_cuda_rc_owner_t *owner, uint64_t id)
{
    *owner = (uct_cuda_rc_owner_t){.id         = id,
                                   .watch_fd   = UCT_CUDA_RC_NO_FD,
                                   .request_fd = UCT_CUDA_RC_NO_FD};
    ucs_list_head_init(&owner->unsent);
    ucs_list_head_init(&owner->sent);
}

void uct_cuda_rc_owner_watch(uct_cuda_rc_owner_t *owner,
                             uct_cuda_rc_watch_t *watch)
{
    ucs_list_add_tail(&owner->unsent, &watch->link);
}

void uct_cuda_rc_watch_remove(uct_cuda_rc_watch_t *watch)
{
    if (watch->tree != NULL) {
        uct_cuda_rc_tree_remove(watch->tree, &watch->node);
        watch->tree = NULL;
    }
    ucs_list_del(&watch->link);
    ucs_list_head_init(&watch->link);
}

int uct_cuda_rc_owner_is_of_interest(const uct_cuda_rc_owner_t *owner)
{
    return !ucs_list_is_empty(&owner->unsent) ||
           !ucs_list_is_empty(&owner->sent) ||
           (ucx_cuda_now() < owner->ask_again_at);
}

static void uct_cuda_rc_watches_report(ucs_list_link_t *freed)
{
    while (!ucs_list_is_empty(freed)) {
        uct_cuda_rc_watch_t *watch = ucs_list_head(freed, uct_cuda_rc_watch_t,
                                                   link);

        uct_cuda_rc_watch_remove(watch);
        watch->on_freed(watch);
    }
}

/* Moves the sent watches back to `unsent`, for the next connection */
static void uct_cuda_rc_owner_disconnect(uct_cuda_rc_owner_t *owner)
{
    uct_cuda_rc_socket_close(&owner->watch_fd);
    while (!ucs_list_is_empty(&owner->sent)) {
        uct_cuda_rc_watch_t *watch = ucs_list_head(&owner->sent,
                                                   uct_cuda_rc_watch_t, link);

        uct_cuda_rc_watch_remove(watch);
        uct_cuda_rc_owner_watch(owner, watch);
    }
}

void uct_cuda_rc_owner_forget(uct_cuda_rc_owner_t *owner)
{
    owner->is_gone = 1;
    uct_cuda_rc_socket_close(&owner->request_fd);
    uct_cuda_rc_owner_disconnect(owner);
    uct_cuda_rc_watches_report(&owner->unsent);
}

static ucs_status_t uct_cuda_rc_owner_connect(uct_cuda_rc_owner_t *owner,
                                              int *fd_p)
{
    const ucs_status_t status = (*fd_p == UCT_CUDA_RC_NO_FD) ?
                                        uct_cuda_rc_socket_connect(owner->id,
                                                                   fd_p) :
                                        UCS_OK;

    owner->is_in_reach |= (status == UCS_OK);
    return status;
}

/* Several watches may share a buffer id, so the tree is keyed by id and by the
 * watch's address. The search range here matches any address. */
static void uct_cuda_rc_owner_handle_frees(uct_cuda_rc_owner_t *owner,
                                           const uct_cuda_rc_message_t *message)
{
    uct_cuda_rc_watch_t *watch;

    for (uint32_t i = 0; i < message->count; ++i) {
        const uct_cuda_rc_node_t any = {
                .group = {message->records[i].buffer_id}, .size = UINT64_MAX};

        while ((watch = UCT_CUDA_RC_TREE_FIND(&owner->sent_by_id,
                                              uct_cuda_rc_watch_t, &any)) !=
               NULL) {
            uct_cuda_rc_watch_remove(watch);
            watch->on_freed(watch);
        }
    }
}

static void uct_cuda_rc_owner_receive(uct_cuda_rc_owner_t *owner)
{
    uct_cuda_rc_message_t message;
    ucs_status_t status;

    while (((status = uct_cuda_rc_socket_recv(owner->watch_fd, &message,
                                              NULL)) == UCS_OK) &&
           (message.type == UCT_CUDA_RC_MESSAGE_FREED)) {
        uct_cuda_rc_owner_handle_frees(owner, &message);
    }

    if (status != UCS_INPROGRESS) {
        uct_cuda_rc_owner_disconnect(owner);
    }
}

static ucs_status_t uct_cuda_rc_owner_send_watches(uct_cuda_rc_owner_t *owner)
{
    uct_cuda_rc_message_t message;
    uct_cuda_rc_watch_t *watch;
    ucs_status_t status;

    uct_cuda_rc_message_init(&message, UCT_CUDA_RC_MESSAGE_WATCH);
    ucs_list_for_each (watch, &owner->unsent, link) {
        message.records[message.count++] = watch->buffer;
        if (message.count == UCT_CUDA_RC_MAX_RECORDS) {
            break;
        }
    }

    status = uct_cuda_rc_socket_send(owner->watch_fd, &message,
                                     UCT_CUDA_RC_NO_FD);
    for (uint32_t i = 0; (status == UCS_OK) && (i < message.count); ++i) {
        watch       = ucs_list_head(&owner->unsent, uct_cuda_rc_watch_t, link);
        watch->node = (uct_cuda_rc_node_t){.group = {watch->buffer.buffer_id},
                                           .base  = (uintptr_t)watch,
                                           .size  = 1};
        if (!uct_cuda_rc_tree_add(&owner->sent_by_id, &watch->node)) {
            return UCS_ERR_NO_MEMORY;
        }

        watch->tree = &owner->sent_by_id;
        ucs_list_del(&watch->link);
        ucs_list_add_tail(&owner->sent, &watch->link);
    }

    return status;
}

void uct_cuda_rc_owner_poll(uct_cuda_rc_owner_t *owner)
{
    ucs_status_t status;

    if (owner->watch_fd != UCT_CUDA_RC_NO_FD) {
        uct_cuda_rc_owner_receive(owner);
    }

    if (ucs_list_is_empty(&owner->unsent)) {
        return;
    }

    /* A closed connection does not prove that the owner died; a refusal does */
    status = uct_cuda_rc_owner_connect(owner, &owner->watch_fd);
    if ((status == UCS_ERR_NOT_CONNECTED) && owner->is_in_reach) {
        uct_cuda_rc_owner_forget(owner);
    }

    /* After a failed send, the next poll sees the connection's end or
     * retries */
    while ((status == UCS_OK) && !ucs_list_is_empty(&owner->unsent)) {
        status = uct_cuda_rc_owner_send_watches(owner);
    }
}

void uct_cuda_rc_owner_drop_idle(uct_cuda_rc_owner_t *owner)
{
    ucs_list_link_t *const lists[] = {&owner->unsent, &owner->sent};
    uct_cuda_rc_watch_t *watch, *next;

    for (size_t i = 0; i < ucs_static_array_size(lists); ++i) {
        ucs_list_for_each_safe (watch, next, lists[i], link) {
            watch->drop_if_idle(watch);
        }
    }
}

static ucs_status_t uct_cuda_rc_owner_exchange(uct_cuda_rc_owner_t *owner,
                                               uct_cuda_rc_message_t *message,
                                               int *fd_p)
{
    const uint64_t deadline = ucx_cuda_now() + UCT_CUDA_RC_ANSWER_TIME;
    struct pollfd answer    = {.fd = owner->request_fd, .events = POLLIN};
    ucs_status_t status;

    status = uct_cuda_rc_socket_send(owner->request_fd, message,
                                     UCT_CUDA_RC_NO_FD);
    if (status != UCS_OK) {
        return status;
    }

    while ((status = uct_cuda_rc_socket_recv(owner->request_fd, message,
                                             fd_p)) == UCS_INPROGRESS) {
        const uint64_t now = ucx_cuda_now();

        if (now >= deadline) {
            owner->ask_again_at = now + UCT_CUDA_RC_BACK_OFF_TIME;
            return UCS_ERR_TIMED_OUT;
        }

        /* Whatever poll() returns, the loop tries the socket again */
        (void)poll(&answer, 1, (int)((deadline - now) / UCX_CUDA_MSEC) + 1);
    }

    return status;
}

ucs_status_t uct_cuda_rc_owner_request(uct_cuda_rc_owner_t *owner,
                                       uct_cuda_rc_message_type_t type,
                                       uct_cuda_rc_record_t *records,
                                       unsigned count, int *fd_p)
{
    uct_cuda_rc_message_t message;
    ucs_status_t status;

    *fd_p = UCT_CUDA_RC_NO_FD;
    if (ucx_cuda_now() < owner->ask_again_at) {
        return UCS_ERR_UNREACHABLE;
    }

    uct_cuda_rc_message_init(&message, type);
    message.count = count;
    memcpy(message.records, records, count * sizeof(*records));
    status = uct_cuda_rc_owner_connect(owner, &owner->request_fd);
    if (status == UCS_OK) {
        status = uct_cuda_rc_owner_exchange(owner, &message, fd_p);
    }

    if (status != UCS_OK) {
        /* Close, so that a late answer is not taken for the next request's */
        uct_cuda_rc_socket_close(&owner->request_fd);
        if (status == UCS_ERR_TIMED_OUT) {
            uct_cuda_rc_slow_path_report(UCT_CUDA_RC_SLOW_OWNER_STOPPED);
        } else if (!owner->is_in_reach ||
                   ((status != UCS_ERR_NOT_CONNECTED) &&
                    (status != UCS_ERR_CONNECTION_RESET))) {
            uct_cuda_rc_slow_path_report(UCT_CUDA_RC_SLOW_NO_DESCRIPTOR);
        }
        return UCS_ERR_UNREACHABLE;
    }

    if ((message.type != UCT_CUDA_RC_MESSAGE_OPENED) || (message.count == 0)) {
        ucs_diag("the owner of a GPU buffer has freed it, or cannot export it");
        return (message.type == UCT_CUDA_RC_MESSAGE_FREED) ?
                       UCS_ERR_NO_ELEM :
                       UCS_ERR_UNREACHABLE;
    }

    records[0] = message.records[0];
    return UCS_OK;
}
