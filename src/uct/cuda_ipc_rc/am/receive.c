/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "receive.h"
#include "conn.h"

#include <common/shared_memory.h>
#include <ucs/debug/log_def.h>
#include <uct/cuda_ipc_rc/base/counters.h>

#include <stdlib.h>

/* Nanoseconds between sweeps, for each idle sender. That is about ten times
 * what a look at its queue takes, so sweeps take a tenth of the time at most.
 */
#define UCT_CUDA_RC_AM_SWEEP_TIME 40

static void uct_cuda_rc_am_sender_free(uct_cuda_rc_am_iface_t *iface,
                                       uct_cuda_rc_am_sender_t *sender)
{
    ucs_list_del(&sender->link);
    uct_cuda_rc_am_conn_cleanup(iface, &sender->conn);
    free(sender);
}

static void uct_cuda_rc_am_report_no_descriptor(uct_cuda_rc_am_iface_t *iface)
{
    if (!iface->lacks_descriptors) {
        iface->lacks_descriptors = 1;
        ucs_error("a peer's messages wait until cuda_rc can open a descriptor "
                  "for them; see \"ulimit -n\"");
    }
}

/* Reads the handshake, if that has come. It peeks first, since the kernel drops
 * a descriptor that finds no room, and the sender's messages with it. */
static void uct_cuda_rc_am_sender_greet(uct_cuda_rc_am_iface_t *iface,
                                        uct_cuda_rc_am_sender_t *sender)
{
    uct_cuda_rc_am_conn_t *conn = &sender->conn;
    int fd                      = UCT_CUDA_RC_NO_FD;
    uct_cuda_rc_message_t message;
    ucs_status_t status;

    status = uct_cuda_rc_socket_peek(conn->fd, &message, &fd);
    if (status == UCS_ERR_EXCEEDS_LIMIT) {
        uct_cuda_rc_am_report_no_descriptor(iface);
        return;
    }
    if (status == UCS_INPROGRESS) {
        return;
    }

    if ((status != UCS_OK) || (message.type != UCT_CUDA_RC_MESSAGE_QUEUE) ||
        (message.number != iface->address.secret)) {
        ucs_debug("refusing a connection that lacks this worker's address");
    } else if ((conn->queue = ucx_cuda_shared_map(fd, sizeof(*conn->queue))) ==
               NULL) {
        ucs_error("cuda_rc cannot map a peer's queue: %m");
    }

    if (fd != UCT_CUDA_RC_NO_FD) {
        close(fd);
    }
    if ((conn->queue == NULL) ||
        (uct_cuda_rc_socket_recv(conn->fd, &message, NULL) != UCS_OK)) {
        uct_cuda_rc_am_sender_free(iface, sender);
    } else {
        iface->lacks_descriptors = 0;
        uct_cuda_rc_am_list_move(&iface->active_senders, &sender->link);
    }
}

void uct_cuda_rc_am_senders_accept(uct_cuda_rc_am_iface_t *iface)
{
    uct_cuda_rc_am_sender_t *sender;
    ucs_status_t status;
    int fd;

    while ((status = uct_cuda_rc_socket_accept(iface->listener, &fd)) ==
           UCS_OK) {
        sender = calloc(1, sizeof(*sender));
        if (sender == NULL) {
            ucs_error("no memory for a cuda_rc connection");
            uct_cuda_rc_socket_close(&fd);
            continue;
        }

        sender->conn.fd = fd;
        ucs_list_add_tail(&iface->new_senders, &sender->link);
        if (uct_cuda_rc_am_watch(iface, &sender->conn.fd, &sender->conn) ==
            UCS_OK) {
            uct_cuda_rc_am_sender_greet(iface, sender);
        } else {
            uct_cuda_rc_am_sender_free(iface, sender);
        }
    }

    if (status == UCS_ERR_IO_ERROR) {
        uct_cuda_rc_am_report_no_descriptor(iface);
    }
}

void uct_cuda_rc_am_senders_check(uct_cuda_rc_am_iface_t *iface)
{
    uct_cuda_rc_am_sender_t *sender, *next;

    ucs_list_for_each_safe (sender, next, &iface->active_senders, link) {
        if ((sender->tail == sender->checked_tail) &&
            (sender->conn.fd != UCT_CUDA_RC_NO_FD)) {
            uct_cuda_rc_am_list_move(&iface->idle_senders, &sender->link);
        }
        sender->checked_tail = sender->tail;
    }

    ucs_list_for_each_safe (sender, next, &iface->new_senders, link) {
        uct_cuda_rc_am_sender_greet(iface, sender);
    }

    iface->next_sweep = 0;
}

void uct_cuda_rc_am_sender_hang_up(uct_cuda_rc_am_iface_t *iface,
                                   uct_cuda_rc_am_sender_t *sender)
{
    uct_cuda_rc_am_conn_hang_up(iface, &sender->conn);
    uct_cuda_rc_am_list_move(&iface->active_senders, &sender->link);
}

static int uct_cuda_rc_am_sender_has_sent(const uct_cuda_rc_am_sender_t *sender)
{
    return sender->conn.queue->head != sender->tail;
}

static void uct_cuda_rc_am_senders_sweep(uct_cuda_rc_am_iface_t *iface,
                                         uint64_t now)
{
    uct_cuda_rc_am_sender_t *sender, *next;

    iface->next_sweep = now;
    ucs_list_for_each_safe (sender, next, &iface->idle_senders, link) {
        if (uct_cuda_rc_am_sender_has_sent(sender)) {
            uct_cuda_rc_am_list_move(&iface->active_senders, &sender->link);
        } else {
            iface->next_sweep += UCT_CUDA_RC_AM_SWEEP_TIME;
        }
    }
}

static void uct_cuda_rc_am_handle(const uct_cuda_rc_am_iface_t *iface,
                                  const uct_cuda_rc_am_t *am)
{
    const uct_am_handler_t *handler = &iface->super.am[am->id];

    /* Without a descriptor, the handler copies what it wants to keep */
    if (handler->cb != NULL) {
        (void)handler->cb(handler->arg, am->payload, am->length, 0);
    } else {
        ucs_warn("cuda_rc drops active message %d, which has no handler",
                 am->id);
    }
}

/* Stops at what has been written by now, so that each sender gets its turn */
static unsigned uct_cuda_rc_am_sender_deliver(uct_cuda_rc_am_iface_t *iface,
                                              uct_cuda_rc_am_sender_t *sender)
{
    uct_cuda_rc_queue_t *queue = sender->conn.queue;
    const uint64_t head        = queue->head;
    unsigned count             = 0;
    uct_cuda_rc_am_t am;
    const char *flaw;

    for (; sender->tail != head; ++count) {
        flaw = uct_cuda_rc_queue_peek(queue, head, sender->tail, &am);
        if (flaw != NULL) {
            ucs_error("cuda_rc drops a peer's queue: %s", flaw);
            uct_cuda_rc_am_conn_hang_up(iface, &sender->conn);
            break;
        }

        uct_cuda_rc_am_handle(iface, &am);
        sender->tail += UCT_CUDA_RC_RECORD_SIZE(am.length);
        atomic_store_explicit(&queue->tail, sender->tail, memory_order_release);
    }

    if (sender->conn.fd == UCT_CUDA_RC_NO_FD) {
        uct_cuda_rc_am_sender_free(iface, sender);
    } else if (count > 0) {
        /* Again, now ordered before the read of the flag */
        queue->tail = sender->tail;
        if (uct_cuda_rc_queue_take_request(&queue->wants_room)) {
            uct_cuda_rc_am_conn_wake(&sender->conn);
        }
    }

    return count;
}

unsigned uct_cuda_rc_am_senders_deliver(uct_cuda_rc_am_iface_t *iface,
                                        uint64_t now)
{
    uct_cuda_rc_am_sender_t *sender, *next;
    unsigned count = 0;

    if (now >= iface->next_sweep) {
        uct_cuda_rc_am_senders_sweep(iface, now);
    }

    ucs_list_for_each_safe (sender, next, &iface->active_senders, link) {
        count += uct_cuda_rc_am_sender_deliver(iface, sender);
    }

    if (count > 0) {
        uct_cuda_rc_count(UCT_CUDA_RC_ACTIVE_MESSAGES, count);
    }
    return count;
}

int uct_cuda_rc_am_sender_await(const uct_cuda_rc_am_sender_t *sender)
{
    /* Look first too, to spare a sender that is under way another wake-up */
    if (uct_cuda_rc_am_sender_has_sent(sender)) {
        return 0;
    }

    sender->conn.queue->wants_message = 1;
    return !uct_cuda_rc_am_sender_has_sent(sender);
}

void uct_cuda_rc_am_senders_cleanup(uct_cuda_rc_am_iface_t *iface)
{
    ucs_list_link_t *const lists[] = {
            &iface->new_senders, &iface->active_senders, &iface->idle_senders};
    uct_cuda_rc_am_sender_t *sender, *next;

    for (size_t i = 0; i < ucs_static_array_size(lists); ++i) {
        ucs_list_for_each_safe (sender, next, lists[i], link) {
            uct_cuda_rc_am_sender_free(iface, sender);
        }
    }
}
