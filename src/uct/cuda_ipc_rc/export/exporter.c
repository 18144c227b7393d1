/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "exporter.h"
#include "buffers.h"
#include "client.h"
#include "frees.h"

#include <common/clock.h>
#include <common/cuda_call.h>
#include <common/thread.h>
#include <uct/cuda_ipc_rc/base/identity.h>
#include <uct/cuda_ipc_rc/base/socket.h>

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define UCT_CUDA_RC_RECHECK_MSEC 200
#define UCT_CUDA_RC_RESTART_TIME (100 * UCX_CUDA_MSEC)
#define UCT_CUDA_RC_MAX_EVENTS   16

/* Buffers in each round of polling, which then takes under 2 ms */
#define UCT_CUDA_RC_MAX_POLLED 16384

/* The descriptors are constant while the thread runs */
static struct {
    pthread_mutex_t lock; /* Guards all but `clients`; the thread never locks */
    atomic_int is_running;
    atomic_int is_serving; /* Stays set until the thread has ended */
    /* Earliest retry after a failure to start */
    uint64_t restart_at UCX_CUDA_GUARDED_BY(lock);
    pthread_t thread UCX_CUDA_GUARDED_BY(lock);
    int listener;
    int stop_fd;
    int epoll_fd;
    ucs_list_link_t clients; /* Owned by the thread */
} uct_cuda_rc_exporter = {.lock = PTHREAD_MUTEX_INITIALIZER};

static ucs_status_t uct_cuda_rc_exporter_poll_on(int fd, uint32_t events,
                                                 uct_cuda_rc_client_t *client)
{
    struct epoll_event event = {.events = events, .data.ptr = client};

    if (epoll_ctl(uct_cuda_rc_exporter.epoll_fd, EPOLL_CTL_ADD, fd, &event) !=
        0) {
        ucs_diag("cannot poll on descriptor %d: %m", fd);
        return UCS_ERR_IO_ERROR;
    }

    return UCS_OK;
}

static void uct_cuda_rc_exporter_drop(uct_cuda_rc_client_t *client)
{
    /* A close does not leave the epoll set while a forked child has a copy */
    (void)epoll_ctl(uct_cuda_rc_exporter.epoll_fd, EPOLL_CTL_DEL, client->fd,
                    NULL);
    ucs_list_del(&client->link);
    uct_cuda_rc_client_destroy(client);
}

static void uct_cuda_rc_exporter_accept(void)
{
    uct_cuda_rc_client_t *client;

    while (uct_cuda_rc_client_accept(uct_cuda_rc_exporter.listener, &client) ==
           UCS_OK) {
        ucs_list_add_tail(&uct_cuda_rc_exporter.clients, &client->link);
        if (uct_cuda_rc_exporter_poll_on(client->fd, EPOLLIN, client) !=
            UCS_OK) {
            uct_cuda_rc_exporter_drop(client);
        }
    }
}

static void uct_cuda_rc_exporter_serve(void)
{
    struct epoll_event events[UCT_CUDA_RC_MAX_EVENTS];
    const int count = epoll_wait(uct_cuda_rc_exporter.epoll_fd, events,
                                 UCT_CUDA_RC_MAX_EVENTS,
                                 UCT_CUDA_RC_RECHECK_MSEC);

    if ((count < 0) && (errno != EINTR)) {
        ucs_error("epoll_wait failed: %m");
        sleep(1);
    }

    for (int i = 0; i < count; ++i) {
        uct_cuda_rc_client_t *client = events[i].data.ptr;

        if ((client != NULL) && (uct_cuda_rc_client_serve(client) != UCS_OK)) {
            uct_cuda_rc_exporter_drop(client);
        }
    }
}

static void *uct_cuda_rc_exporter_main(void *arg)
{
    uct_cuda_rc_client_t *client, *next;
    uint64_t recheck_at = 0;

    while (uct_cuda_rc_exporter.is_running) {
        uct_cuda_rc_exporter_serve();
        uct_cuda_rc_exporter_accept();
        if (ucx_cuda_now() < recheck_at) {
            continue;
        }

        recheck_at = ucx_cuda_now() +
                     (UCT_CUDA_RC_RECHECK_MSEC * UCX_CUDA_MSEC);
        uct_cuda_rc_buffers_poll(UCT_CUDA_RC_MAX_POLLED);
        uct_cuda_rc_subscribers_tell();
    }

    /* First, so that an importer that is dropped finds its next call refused */
    uct_cuda_rc_socket_close(&uct_cuda_rc_exporter.listener);
    ucs_list_for_each_safe (client, next, &uct_cuda_rc_exporter.clients, link) {
        uct_cuda_rc_exporter_drop(client);
    }
    return NULL;
}

static ucs_status_t uct_cuda_rc_exporter_launch(void)
        UCX_CUDA_REQUIRES(uct_cuda_rc_exporter.lock)
{
    ucs_status_t status;

    /* Edge-triggered, or the thread would spin while accept() finds no free
     * descriptor. Every round of the loop tries to accept anyway. */
    status = uct_cuda_rc_exporter_poll_on(uct_cuda_rc_exporter.listener,
                                          EPOLLIN | EPOLLET, NULL);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_cuda_rc_exporter_poll_on(uct_cuda_rc_exporter.stop_fd, EPOLLIN,
                                          NULL);
    if (status != UCS_OK) {
        return status;
    }

    ucs_list_head_init(&uct_cuda_rc_exporter.clients);
    uct_cuda_rc_exporter.is_running = 1;
    uct_cuda_rc_exporter.is_serving = 1;
    status = ucx_cuda_thread_create(&uct_cuda_rc_exporter.thread,
                                    "cuda_rc export", uct_cuda_rc_exporter_main,
                                    NULL);
    uct_cuda_rc_exporter.is_running = (status == UCS_OK);
    uct_cuda_rc_exporter.is_serving = (status == UCS_OK);
    return status;
}

static ucs_status_t uct_cuda_rc_exporter_open(void)
        UCX_CUDA_REQUIRES(uct_cuda_rc_exporter.lock)
{
    if (uct_cuda_rc_buffers_open(!uct_cuda_rc_frees_are_seen()) != UCS_OK) {
        goto err;
    }

    if (uct_cuda_rc_socket_listen(uct_cuda_rc_process.id,
                                  &uct_cuda_rc_exporter.listener) != UCS_OK) {
        goto err_close_buffers;
    }

    uct_cuda_rc_exporter.stop_fd = eventfd(0, EFD_CLOEXEC);
    if (uct_cuda_rc_exporter.stop_fd < 0) {
        ucs_diag("eventfd failed: %m");
        goto err_close_listener;
    }

    uct_cuda_rc_exporter.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (uct_cuda_rc_exporter.epoll_fd < 0) {
        ucs_diag("epoll_create1 failed: %m");
        goto err_close_stop_fd;
    }

    if (uct_cuda_rc_exporter_launch() == UCS_OK) {
        return UCS_OK;
    }

    close(uct_cuda_rc_exporter.epoll_fd);
err_close_stop_fd:
    close(uct_cuda_rc_exporter.stop_fd);
err_close_listener:
    uct_cuda_rc_socket_close(&uct_cuda_rc_exporter.listener);
err_close_buffers:
    uct_cuda_rc_buffers_close();
err:
    return UCS_ERR_IO_ERROR;
}

ucs_status_t uct_cuda_rc_exporter_start(void)
{
    ucs_status_t status;

    /* The thread itself comes here, and must not wait for its own stop */
    if (uct_cuda_rc_exporter.is_serving) {
        return UCS_OK;
    }

    pthread_mutex_lock(&uct_cuda_rc_exporter.lock);
    if (!uct_cuda_rc_exporter.is_running &&
        (ucx_cuda_now() >= uct_cuda_rc_exporter.restart_at) &&
        (uct_cuda_rc_exporter_open() != UCS_OK)) {
        uct_cuda_rc_exporter.restart_at = ucx_cuda_now() +
                                          UCT_CUDA_RC_RESTART_TIME;
    }
    status = uct_cuda_rc_exporter.is_running ? UCS_OK : UCS_ERR_IO_ERROR;
    pthread_mutex_unlock(&uct_cuda_rc_exporter.lock);
    return status;
}

void uct_cuda_rc_exporter_stop(void)
{
    pthread_mutex_lock(&uct_cuda_rc_exporter.lock);
    if (uct_cuda_rc_exporter.is_running) {
        uct_cuda_rc_buffers_revoke_all();
        uct_cuda_rc_exporter.is_running = 0;

        /* Should this fail, the thread notices at its next round */
        (void)eventfd_write(uct_cuda_rc_exporter.stop_fd, 1);
        pthread_join(uct_cuda_rc_exporter.thread, NULL);
        uct_cuda_rc_exporter.is_serving = 0;
        uct_cuda_rc_buffers_close();
        close(uct_cuda_rc_exporter.epoll_fd);
        close(uct_cuda_rc_exporter.stop_fd);
    }
    pthread_mutex_unlock(&uct_cuda_rc_exporter.lock);
}
