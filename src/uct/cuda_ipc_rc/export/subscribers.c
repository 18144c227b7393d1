/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "subscribers.h"

#include <common/clock.h>
#include <common/thread.h>
#include <ucs/debug/log_def.h>
#include <ucs/sys/math.h>
#include <uct/cuda_ipc_rc/base/socket.h>

#include <stdlib.h>
#include <string.h>

/* With the wake-up, a free is then held up for less than 100 ms */
#define UCT_CUDA_RC_RELEASE_TIME (90 * UCX_CUDA_MSEC)

static struct {
    pthread_mutex_t lock; /* Also guards each subscriber */
    pthread_cond_t changed;
    ucs_list_link_t list UCX_CUDA_GUARDED_BY(lock);
    uint64_t last_number UCX_CUDA_GUARDED_BY(lock);
} uct_cuda_rc_subscribers = {
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .list = UCS_LIST_INITIALIZER(&uct_cuda_rc_subscribers.list,
                                     &uct_cuda_rc_subscribers.list)};

static void UCS_F_CTOR uct_cuda_rc_subscribers_init(void)
{
    ucx_cuda_cond_init(&uct_cuda_rc_subscribers.changed);
}

static unsigned uct_cuda_rc_subscribers_pick_bit(void)
        UCX_CUDA_REQUIRES(uct_cuda_rc_subscribers.lock)
{
    const uct_cuda_rc_subscriber_t *subscriber;
    uint64_t unused = UINT64_MAX;
    unsigned count  = 0;

    ucs_list_for_each (subscriber, &uct_cuda_rc_subscribers.list, link) {
        unused &= ~UCS_BIT(subscriber->bit);
        ++count;
    }

    return (unused != 0) ? (unsigned)__builtin_ctzll(unused) : (count % 64);
}

ucs_status_t uct_cuda_rc_subscriber_add(uct_cuda_rc_subscriber_t *subscriber,
                                        int fd, int table_fd)
{
    uct_cuda_rc_message_t answer;
    ucs_status_t status;

    if (subscriber->link.next != NULL) {
        return UCS_ERR_ALREADY_EXISTS;
    }

    pthread_mutex_lock(&uct_cuda_rc_subscribers.lock);
    subscriber->fd  = fd;
    subscriber->bit = uct_cuda_rc_subscribers_pick_bit();
    ucs_list_add_tail(&uct_cuda_rc_subscribers.list, &subscriber->link);

    uct_cuda_rc_message_init(&answer, UCT_CUDA_RC_MESSAGE_ANSWER);
    answer.number = subscriber->bit;
    status        = uct_cuda_rc_socket_send(fd, &answer, table_fd);
    pthread_mutex_unlock(&uct_cuda_rc_subscribers.lock);
    return status;
}

void uct_cuda_rc_subscriber_remove(uct_cuda_rc_subscriber_t *subscriber)
{
    pthread_mutex_lock(&uct_cuda_rc_subscribers.lock);
    if (subscriber->link.next != NULL) {
        ucs_list_del(&subscriber->link);
        free(subscriber->freed);
        pthread_cond_broadcast(&uct_cuda_rc_subscribers.changed);
    }
    pthread_mutex_unlock(&uct_cuda_rc_subscribers.lock);
}

/* A full socket keeps the rest for later */
static void uct_cuda_rc_subscriber_tell(uct_cuda_rc_subscriber_t *subscriber,
                                        uint64_t number)
{
    uct_cuda_rc_message_t message;

    /* The records of a free that waits may have gone out without its number */
    while ((subscriber->num_freed > 0) ||
           ((number != 0) && subscriber->needs_number)) {
        const size_t count = ucs_min(subscriber->num_freed,
                                     (size_t)UCT_CUDA_RC_MAX_RECORDS);
        const size_t rest  = subscriber->num_freed - count;

        uct_cuda_rc_message_init(&message, UCT_CUDA_RC_MESSAGE_FREED);
        message.count  = count;
        message.number = (rest == 0) ? number : 0;
        memcpy(message.records, &subscriber->freed[rest],
               count * sizeof(*message.records));
        if (uct_cuda_rc_socket_send(subscriber->fd, &message,
                                    UCT_CUDA_RC_NO_FD) != UCS_OK) {
            return;
        }

        subscriber->num_freed    = rest;
        subscriber->needs_number = (message.number == 0);
        subscriber->last_sent = ucs_max(subscriber->last_sent, message.number);
    }
}

void uct_cuda_rc_subscriber_has_released(uct_cuda_rc_subscriber_t *subscriber,
                                         uint64_t number)
{
    pthread_mutex_lock(&uct_cuda_rc_subscribers.lock);
    subscriber->last_released = number;
    subscriber->is_late &= (number < subscriber->last_sent);
    pthread_cond_broadcast(&uct_cuda_rc_subscribers.changed);
    pthread_mutex_unlock(&uct_cuda_rc_subscribers.lock);
}

static int uct_cuda_rc_subscriber_note(uct_cuda_rc_subscriber_t *subscriber,
                                       const uct_cuda_rc_record_t *buffer)
{
    if (subscriber->num_freed == subscriber->room) {
        const size_t room = (2 * subscriber->room) + UCT_CUDA_RC_MAX_RECORDS;
        void *freed = reallocarray(subscriber->freed, room, sizeof(*buffer));

        if (freed == NULL) {
            ucs_error("no memory to tell an importer of a free");
            return 0;
        }
        subscriber->freed = freed;
        subscriber->room  = room;
    }

    subscriber->freed[subscriber->num_freed++] = *buffer;
    return 1;
}

int uct_cuda_rc_subscribers_note(uint64_t bits,
                                 const uct_cuda_rc_record_t *buffer)
{
    uct_cuda_rc_subscriber_t *subscriber;
    int is_noted = 0;

    pthread_mutex_lock(&uct_cuda_rc_subscribers.lock);
    ucs_list_for_each (subscriber, &uct_cuda_rc_subscribers.list, link) {
        if (bits & UCS_BIT(subscriber->bit)) {
            is_noted |= uct_cuda_rc_subscriber_note(subscriber, buffer);
        }
    }
    pthread_mutex_unlock(&uct_cuda_rc_subscribers.lock);
    return is_noted;
}

void uct_cuda_rc_subscribers_tell(void)
{
    uct_cuda_rc_subscriber_t *subscriber;

    pthread_mutex_lock(&uct_cuda_rc_subscribers.lock);
    ucs_list_for_each (subscriber, &uct_cuda_rc_subscribers.list, link) {
        uct_cuda_rc_subscriber_tell(subscriber, 0);
    }
    pthread_mutex_unlock(&uct_cuda_rc_subscribers.lock);
}

/* Returns one that has yet to release what came up to this number, or NULL */
static uct_cuda_rc_subscriber_t *
uct_cuda_rc_subscribers_awaited(uint64_t number)
        UCX_CUDA_REQUIRES(uct_cuda_rc_subscribers.lock)
{
    uct_cuda_rc_subscriber_t *subscriber;

    ucs_list_for_each (subscriber, &uct_cuda_rc_subscribers.list, link) {
        if (!subscriber->is_late && (subscriber->last_released <
                                     ucs_min(subscriber->last_sent, number))) {
            return subscriber;
        }
    }

    return NULL;
}

void uct_cuda_rc_subscribers_await(void)
{
    const uint64_t deadline = ucx_cuda_now() + UCT_CUDA_RC_RELEASE_TIME;
    uct_cuda_rc_subscriber_t *subscriber;
    uint64_t number;

    pthread_mutex_lock(&uct_cuda_rc_subscribers.lock);
    number = ++uct_cuda_rc_subscribers.last_number;
    ucs_list_for_each (subscriber, &uct_cuda_rc_subscribers.list, link) {
        uct_cuda_rc_subscriber_tell(subscriber, number);
    }

    while ((subscriber = uct_cuda_rc_subscribers_awaited(number)) != NULL) {
        if (ucx_cuda_now() < deadline) {
            ucx_cuda_cond_wait_until(&uct_cuda_rc_subscribers.changed,
                                     &uct_cuda_rc_subscribers.lock, deadline);
        } else {
            ucs_diag("an importer has not released freed memory in time");
            subscriber->is_late = 1;
        }
    }
    pthread_mutex_unlock(&uct_cuda_rc_subscribers.lock);
}
