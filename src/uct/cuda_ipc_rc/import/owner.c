/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "owner.h"
#include "reaper.h"

#include <common/clock.h>
#include <ucs/debug/log_def.h>
#include <ucs/sys/math.h>
#include <uct/cuda_ipc_rc/base/slow_path.h>
#include <uct/cuda_ipc_rc/base/socket.h>

#include <poll.h>
#include <unistd.h>

/* An owner that is stopped, as by a debugger, costs one timeout per back-off */
#define UCT_CUDA_RC_ANSWER_TIME    (2 * UCX_CUDA_SEC)
#define UCT_CUDA_RC_BACK_OFF_TIME  (10 * UCX_CUDA_SEC)
#define UCT_CUDA_RC_SUBSCRIBE_TIME (100 * UCX_CUDA_MSEC)

void uct_cuda_rc_owner_init(uct_cuda_rc_owner_t *owner, uint64_t id)
{
    *owner = (uct_cuda_rc_owner_t){.id         = id,
                                   .watch_fd   = UCT_CUDA_RC_NO_FD,
                                   .request_fd = UCT_CUDA_RC_NO_FD};
    ucs_list_head_init(&owner->watches);
}

/* Sets our bit for the buffer, and returns whether it is still allocated */
static int uct_cuda_rc_owner_mark(uct_cuda_rc_owner_t *owner,
                                  const uct_cuda_rc_record_t *buffer)
{
    if (owner->bit != 0) {
        owner->table->slots[buffer->slot].importers |= owner->bit;
    }
    return !uct_cuda_rc_owner_has_freed(owner, buffer->slot, buffer->buffer_id);
}

/* Several watches may share a buffer id, so the tree is keyed by id and by the
 * watch's address */
ucs_status_t uct_cuda_rc_owner_watch(uct_cuda_rc_owner_t *owner,
                                     uct_cuda_rc_watch_t *watch)
{
    if (!uct_cuda_rc_owner_mark(owner, &watch->buffer)) {
        return UCS_ERR_INVALID_ADDR;
    }

    watch->node = (uct_cuda_rc_node_t){.group = {watch->buffer.buffer_id},
                                       .base  = (uintptr_t)watch,
                                       .size  = 1};
    if (!uct_cuda_rc_tree_add(&owner->watches_by_id, &watch->node)) {
        return UCS_ERR_NO_MEMORY;
    }

    watch->tree = &owner->watches_by_id;
    ucs_list_add_tail(&owner->watches, &watch->link);
    return UCS_OK;
}

void uct_cuda_rc_watch_remove(uct_cuda_rc_watch_t *watch)
{
    if (watch->tree != NULL) {
        uct_cuda_rc_tree_remove(watch->tree, &watch->node);
        ucs_list_del(&watch->link);
        watch->tree = NULL;
    }
}

static void uct_cuda_rc_watch_report(uct_cuda_rc_watch_t *watch)
{
    uct_cuda_rc_watch_remove(watch);
    watch->on_freed(watch);
}

/* Reports the watches that the table has freed, or all of a dead owner's. A
 * report may change other watches, so this takes them from a list of its own.
 */
static void uct_cuda_rc_owner_review(uct_cuda_rc_owner_t *owner)
{
    UCS_LIST_HEAD(unseen);

    ucs_list_splice_tail(&unseen, &owner->watches);
    ucs_list_head_init(&owner->watches);
    while (!ucs_list_is_empty(&unseen)) {
        uct_cuda_rc_watch_t *watch = ucs_list_extract_head(
                &unseen, uct_cuda_rc_watch_t, link);

        ucs_list_add_tail(&owner->watches, &watch->link);
        if (owner->is_gone || !uct_cuda_rc_owner_mark(owner, &watch->buffer)) {
            uct_cuda_rc_watch_report(watch);
        }
    }
}

int uct_cuda_rc_owner_is_of_interest(const uct_cuda_rc_owner_t *owner)
{
    return (owner->watch_fd != UCT_CUDA_RC_NO_FD) ||
           !ucs_list_is_empty(&owner->watches) ||
           (ucx_cuda_now() < owner->ask_again_at);
}

static void uct_cuda_rc_owner_unsubscribe(uct_cuda_rc_owner_t *owner)
{
    uct_cuda_rc_reaper_unlisten(owner->watch_fd);
    uct_cuda_rc_socket_close(&owner->watch_fd);
    owner->bit            = 0;
    owner->awaited_number = 0;
}

void uct_cuda_rc_owner_forget(uct_cuda_rc_owner_t *owner)
{
    owner->is_gone = 1;
    uct_cuda_rc_socket_close(&owner->request_fd);
    uct_cuda_rc_owner_unsubscribe(owner);
    while (!ucs_list_is_empty(&owner->watches)) {
        uct_cuda_rc_owner_review(owner);
    }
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

/* UCS_INPROGRESS if nothing has come in time */
static ucs_status_t uct_cuda_rc_owner_receive(int fd, uint64_t timeout,
                                              uct_cuda_rc_message_t *message,
                                              int *passed_fd_p)
{
    const uint64_t deadline = ucx_cuda_now() + timeout;
    ucs_status_t status;
    uint64_t now;

    while (((status = uct_cuda_rc_socket_recv(fd, message, passed_fd_p)) ==
            UCS_INPROGRESS) &&
           ((now = ucx_cuda_now()) < deadline)) {
        /* Whatever poll() returns, the loop tries the socket again */
        (void)poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1,
                   (int)((deadline - now) / UCX_CUDA_MSEC) + 1);
    }

    return status;
}

static ucs_status_t uct_cuda_rc_owner_receive_table(uct_cuda_rc_owner_t *owner,
                                                    uint64_t timeout)
{
    uct_cuda_rc_message_t message;
    int fd = UCT_CUDA_RC_NO_FD;
    ucs_status_t status;

    status = uct_cuda_rc_owner_receive(owner->watch_fd, timeout, &message, &fd);
    if (fd != UCT_CUDA_RC_NO_FD) {
        if (owner->table == NULL) {
            owner->table = uct_cuda_rc_table_map(fd);
        }
        close(fd);
    }
    if (status != UCS_OK) {
        return status;
    }
    if (owner->table == NULL) {
        return UCS_ERR_IO_ERROR;
    }

    owner->bit = UCS_BIT(message.number % 64);
    uct_cuda_rc_owner_review(owner);
    return UCS_OK;
}

/* A closed connection does not prove that the owner died; a refusal does */
static ucs_status_t uct_cuda_rc_owner_call(uct_cuda_rc_owner_t *owner,
                                           int *fd_p)
{
    const ucs_status_t status = uct_cuda_rc_owner_connect(owner, fd_p);

    if ((status == UCS_ERR_NOT_CONNECTED) && owner->is_in_reach) {
        uct_cuda_rc_owner_forget(owner);
        uct_cuda_rc_reaper_hurry();
    }
    return status;
}

static void uct_cuda_rc_owner_ask_for_table(uct_cuda_rc_owner_t *owner)
{
    uct_cuda_rc_message_t message;
    const ucs_status_t status = uct_cuda_rc_owner_call(owner, &owner->watch_fd);

    uct_cuda_rc_message_init(&message, UCT_CUDA_RC_MESSAGE_SUBSCRIBE);
    message.records[message.count++] = owner->proof;
    if ((status != UCS_OK) ||
        (uct_cuda_rc_socket_send(owner->watch_fd, &message,
                                 UCT_CUDA_RC_NO_FD) != UCS_OK) ||
        (uct_cuda_rc_reaper_listen(owner->watch_fd) != UCS_OK)) {
        uct_cuda_rc_owner_unsubscribe(owner);
        uct_cuda_rc_reaper_wake();
    }
}

/* Tries again in the reaper's next round, as the cause may be a lack of
 * descriptors that lasts */
static void uct_cuda_rc_owner_await_table(uct_cuda_rc_owner_t *owner,
                                          uint64_t timeout)
{
    if ((owner->watch_fd != UCT_CUDA_RC_NO_FD) && (owner->bit == 0) &&
        UCS_STATUS_IS_ERR(uct_cuda_rc_owner_receive_table(owner, timeout))) {
        uct_cuda_rc_owner_unsubscribe(owner);
        uct_cuda_rc_reaper_wake();
    }
}

void uct_cuda_rc_owner_subscribe(uct_cuda_rc_owner_t *owner,
                                 const uct_cuda_rc_record_t *proof)
{
    if ((owner->watch_fd == UCT_CUDA_RC_NO_FD) && !owner->is_gone) {
        owner->proof = *proof;
        uct_cuda_rc_owner_ask_for_table(owner);
        uct_cuda_rc_owner_await_table(owner, UCT_CUDA_RC_SUBSCRIBE_TIME);
    }
}

void uct_cuda_rc_owner_probe(uct_cuda_rc_owner_t *owner)
{
    int fd = UCT_CUDA_RC_NO_FD;

    if (owner->is_in_reach && !owner->is_gone) {
        (void)uct_cuda_rc_owner_call(owner, &fd);
        uct_cuda_rc_socket_close(&fd);
    }
}

static void uct_cuda_rc_owner_handle_frees(uct_cuda_rc_owner_t *owner,
                                           const uct_cuda_rc_message_t *message)
{
    uct_cuda_rc_watch_t *watch;

    for (uint32_t i = 0; i < message->count; ++i) {
        const uct_cuda_rc_node_t any = {
                .group = {message->records[i].buffer_id}, .size = UINT64_MAX};

        /* A buffer whose free has failed can be in the table again */
        while (((watch = UCT_CUDA_RC_TREE_FIND(&owner->watches_by_id,
                                               uct_cuda_rc_watch_t, &any)) !=
                NULL) &&
               !uct_cuda_rc_owner_mark(owner, &watch->buffer)) {
            uct_cuda_rc_watch_report(watch);
        }
    }

    if (message->number != 0) {
        owner->awaited_number = message->number;
        uct_cuda_rc_reaper_hurry();
    }
}

void uct_cuda_rc_owner_poll(uct_cuda_rc_owner_t *owner)
{
    uct_cuda_rc_message_t message;
    ucs_status_t status;

    if (owner->bit != 0) {
        while (((status = uct_cuda_rc_socket_recv(owner->watch_fd, &message,
                                                  NULL)) == UCS_OK) &&
               (message.type == UCT_CUDA_RC_MESSAGE_FREED)) {
            uct_cuda_rc_owner_handle_frees(owner, &message);
        }
        if (status != UCS_INPROGRESS) {
            uct_cuda_rc_owner_unsubscribe(owner);
        }
    }

    if (owner->watch_fd != UCT_CUDA_RC_NO_FD) {
        uct_cuda_rc_owner_await_table(owner, 0);
    } else if (owner->is_in_reach && !ucs_list_is_empty(&owner->watches)) {
        uct_cuda_rc_owner_ask_for_table(owner);
    }
}

void uct_cuda_rc_owner_acknowledge(uct_cuda_rc_owner_t *owner)
{
    uct_cuda_rc_message_t message;

    if (owner->awaited_number != 0) {
        uct_cuda_rc_message_init(&message, UCT_CUDA_RC_MESSAGE_RELEASED);
        message.number        = owner->awaited_number;
        owner->awaited_number = 0;

        /* The owner does not wait for ever */
        (void)uct_cuda_rc_socket_send(owner->watch_fd, &message,
                                      UCT_CUDA_RC_NO_FD);
    }
}

void uct_cuda_rc_owner_drop_idle(uct_cuda_rc_owner_t *owner)
{
    uct_cuda_rc_watch_t *watch, *next;

    ucs_list_for_each_safe (watch, next, &owner->watches, link) {
        watch->drop_if_idle(watch);
    }
}

static ucs_status_t uct_cuda_rc_owner_fail(uct_cuda_rc_owner_t *owner,
                                           ucs_status_t status)
{
    /* Close, so that a late answer is not taken for the next request's */
    uct_cuda_rc_socket_close(&owner->request_fd);
    if (status == UCS_INPROGRESS) {
        owner->ask_again_at = ucx_cuda_now() + UCT_CUDA_RC_BACK_OFF_TIME;
        uct_cuda_rc_slow_path_report(UCT_CUDA_RC_SLOW_OWNER_STOPPED);
    } else if (!owner->is_in_reach || ((status != UCS_ERR_NOT_CONNECTED) &&
                                       (status != UCS_ERR_CONNECTION_RESET))) {
        uct_cuda_rc_slow_path_report(UCT_CUDA_RC_SLOW_NO_DESCRIPTOR);
    }
    return UCS_ERR_UNREACHABLE;
}

ucs_status_t uct_cuda_rc_owner_next_answer(uct_cuda_rc_owner_t *owner,
                                           uct_cuda_rc_message_t *message,
                                           int *fd_p)
{
    const ucs_status_t status = uct_cuda_rc_owner_receive(
            owner->request_fd, UCT_CUDA_RC_ANSWER_TIME, message, fd_p);

    if (status != UCS_OK) {
        message->number = 0;
        return uct_cuda_rc_owner_fail(owner, status);
    }

    owner->ask_again_at = 0;
    if (((message->type == UCT_CUDA_RC_MESSAGE_RENEW) && (fd_p == NULL)) ||
        ((message->type == UCT_CUDA_RC_MESSAGE_ANSWER) &&
         (message->count > 0))) {
        return UCS_OK;
    }

    ucs_diag("the owner of a GPU buffer has freed it, or cannot export it");
    return (message->type == UCT_CUDA_RC_MESSAGE_FREED) ? UCS_ERR_INVALID_ADDR :
                                                          UCS_ERR_UNREACHABLE;
}

ucs_status_t uct_cuda_rc_owner_request(uct_cuda_rc_owner_t *owner,
                                       uct_cuda_rc_message_t *message,
                                       int *fd_p)
{
    ucs_status_t status;

    /* Staging can stand in for a descriptor, but for no other answer */
    if ((fd_p != NULL) && (ucx_cuda_now() < owner->ask_again_at)) {
        return UCS_ERR_UNREACHABLE;
    }

    status = uct_cuda_rc_owner_connect(owner, &owner->request_fd);
    if (status == UCS_OK) {
        status = uct_cuda_rc_socket_send(owner->request_fd, message,
                                         UCT_CUDA_RC_NO_FD);
    }

    return (status == UCS_OK) ?
                   uct_cuda_rc_owner_next_answer(owner, message, fd_p) :
                   uct_cuda_rc_owner_fail(owner, status);
}

void uct_cuda_rc_owner_refresh(uct_cuda_rc_owner_t *owner)
{
    uct_cuda_rc_message_t message;

    uct_cuda_rc_message_init(&message, UCT_CUDA_RC_MESSAGE_POLL);
    message.records[message.count++] = owner->proof;

    /* An owner that does not answer is stopped or dead, and frees nothing */
    (void)uct_cuda_rc_owner_request(owner, &message, NULL);
}
