/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "running.h"
#include "access.h"
#include "fork.h"
#include "listener.h"
#include "operation.h"
#include "path.h"
#include "peer.h"
#include "progress.h"

#include <common/clock.h>
#include <common/thread.h>
#include <ucp_ext/base/check.h>
#include <ucp_ext/base/log.h>

#include <stdlib.h>

/* Copies may be stuck behind the program's kernels, and a peer may be stopped
 */
#define UCP_EXT_LIST_WORKER_CLOSE_TIMEOUT (5 * UCX_CUDA_SEC)

/* For UCP to drop its receives, which needs nothing of the other side */
#define UCP_EXT_LIST_DROP_TIMEOUT UCX_CUDA_SEC

pthread_mutex_t ucp_ext_list_create_lock = PTHREAD_MUTEX_INITIALIZER;

/* Its holder takes no other lock, so a fork may take it */
static pthread_mutex_t ucp_ext_list_running_lock = PTHREAD_MUTEX_INITIALIZER;
static UCS_LIST_HEAD(ucp_ext_list_running);

/* Whether this process was forked while a worker ran */
static int ucp_ext_list_lacks_ucx_thread;

static void ucp_ext_list_running_before_fork(void)
        UCX_CUDA_ACQUIRES(ucp_ext_list_running_lock)
                UCX_CUDA_ACQUIRES(ucp_ext_list_paths_lock)
{
    pthread_mutex_lock(&ucp_ext_list_running_lock);
    pthread_mutex_lock(&ucp_ext_list_paths_lock);
}

static void ucp_ext_list_running_after_fork(void)
        UCX_CUDA_RELEASES(ucp_ext_list_running_lock)
                UCX_CUDA_RELEASES(ucp_ext_list_paths_lock)
{
    pthread_mutex_unlock(&ucp_ext_list_paths_lock);
    pthread_mutex_unlock(&ucp_ext_list_running_lock);
}

static void ucp_ext_list_running_in_child(void)
        UCX_CUDA_RELEASES(ucp_ext_list_running_lock)
                UCX_CUDA_RELEASES(ucp_ext_list_paths_lock)
{
    ucp_ext_list_worker_t *worker;

    ucs_list_for_each (worker, &ucp_ext_list_running, link) {
        ucp_ext_list_fork_drop_sockets(worker);
        ucp_ext_list_lacks_ucx_thread |= !worker->is_finished;
    }
    ucp_ext_list_paths_in_child();

    ++ucp_ext_list_fork_depth;
    pthread_mutex_init(&ucp_ext_list_create_lock, NULL);
    ucp_ext_list_running_after_fork();
}

/* After UCX and the driver have started, so that exit() comes to us first */
static void ucp_ext_list_running_init(void)
{
    if ((pthread_atfork(ucp_ext_list_running_before_fork,
                        ucp_ext_list_running_after_fork,
                        ucp_ext_list_running_in_child) != 0) ||
        (atexit(ucp_ext_list_shutdown) != 0)) {
        ucs_warn("no memory for the handlers of fork() and exit()");
    }
}

ucs_status_t ucp_ext_list_running_check_fork(void)
{
    return ucp_ext_list_lacks_ucx_thread ?
                   ucp_ext_fail(UCS_ERR_REJECTED,
                                "UCX cannot work in a child that was forked "
                                "while a worker was open; fork before making "
                                "one, or spawn the process") :
                   UCS_OK;
}

void ucp_ext_list_running_add(ucp_ext_list_worker_t *worker)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, ucp_ext_list_running_init);
    ++worker->refcount;
    pthread_mutex_lock(&ucp_ext_list_running_lock);
    ucs_list_add_tail(&ucp_ext_list_running, &worker->link);
    pthread_mutex_unlock(&ucp_ext_list_running_lock);
}

/* Takes this process's workers out of the list: all, or the finished ones */
static void ucp_ext_list_running_take(ucs_list_link_t *taken, int takes_all)
{
    ucp_ext_list_worker_t *worker, *next;

    pthread_mutex_lock(&ucp_ext_list_running_lock);
    ucs_list_for_each_safe (worker, next, &ucp_ext_list_running, link) {
        if ((worker->fork_depth == ucp_ext_list_fork_depth) &&
            (takes_all || worker->is_finished)) {
            ucs_list_del(&worker->link);
            ucs_list_add_tail(taken, &worker->link);
        }
    }
    pthread_mutex_unlock(&ucp_ext_list_running_lock);
}

static void ucp_ext_list_running_join(ucs_list_link_t *taken)
{
    ucp_ext_list_worker_t *worker, *next;

    ucs_list_for_each_safe (worker, next, taken, link) {
        pthread_join(worker->thread, NULL);
        ucp_ext_list_worker_put(worker);
    }
}

static void ucp_ext_list_worker_begin_close(ucp_ext_list_worker_t *worker)
        UCX_CUDA_REQUIRES(worker->lock)
{
    ucp_ext_list_peer_t *peer;

    worker->is_closed      = 1;
    worker->close_deadline = ucx_cuda_now() + UCP_EXT_LIST_WORKER_CLOSE_TIMEOUT;
    ucs_list_for_each (peer, &worker->peers, link) {
        ucp_ext_list_peer_shut(peer, UCP_EXT_LIST_WORKER_CLOSED);
    }
    ucp_ext_list_listeners_shut(worker);
    ucp_ext_list_wake_thread(worker);
}

static void ucp_ext_list_worker_await_close(ucp_ext_list_worker_t *worker)
        UCX_CUDA_REQUIRES(worker->lock)
{
    while (!worker->is_finished && (ucx_cuda_now() < worker->close_deadline)) {
        ucx_cuda_cond_wait_until(&worker->request_done, &worker->lock,
                                 worker->close_deadline);
    }
}

/* Fails the peers that still await data, and returns whether there are any. A
 * get over a GPU lane awaits nothing of the sender. */
static int ucp_ext_list_worker_fail_readers(ucp_ext_list_worker_t *worker)
        UCX_CUDA_REQUIRES(worker->lock)
{
    ucp_ext_list_peer_t *peer;
    int has_readers = 0;

    ucs_list_for_each (peer, &worker->peers, link) {
        if ((peer->num_tag_receives > 0) ||
            ((peer->num_gets > 0) && !peer->has_gpu_lane)) {
            ucp_ext_list_note_failure(peer, UCS_ERR_TIMED_OUT);
            has_readers = 1;
        }
    }
    return has_readers;
}

/* Otherwise a stopped sender's data would land after the close has returned */
static void ucp_ext_list_worker_drop_receives(ucp_ext_list_worker_t *worker)
        UCX_CUDA_REQUIRES(worker->lock)
{
    const uint64_t end = ucx_cuda_now() + UCP_EXT_LIST_DROP_TIMEOUT;

    while (!worker->is_finished && ucp_ext_list_worker_fail_readers(worker) &&
           (ucx_cuda_now() < end)) {
        ucp_ext_list_progress(worker);
        ucp_ext_list_wake_thread(worker);
    }
}

ucs_status_t ucp_ext_list_worker_close(ucp_ext_list_worker_h worker)
{
    UCS_LIST_HEAD(finished);
    ucs_status_t status;

    if (!UCP_EXT_REQUIRE(worker != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    status = ucp_ext_list_lock(worker);
    if (status != UCS_OK) {
        return status;
    }

    ucp_ext_list_worker_begin_close(worker);
    ucp_ext_list_worker_await_close(worker);
    ucp_ext_list_worker_drop_receives(worker);
    status = (worker->num_requests == 0) ? UCS_OK : UCS_INPROGRESS;
    ucp_ext_list_unlock(worker);

    /* Others that gave up on a peer may have heard from it since */
    ucp_ext_list_running_take(&finished, 0);
    ucp_ext_list_running_join(&finished);
    return status;
}

void ucp_ext_list_worker_destroy(ucp_ext_list_worker_h worker)
{
    if (worker == NULL) {
        return;
    }

    if (!worker->is_closed) {
        (void)ucp_ext_list_worker_close(worker);
    }
    ucp_ext_list_worker_put(worker);
}

/* No thread may be in UCX or the driver while those shut down */
void ucp_ext_list_shutdown(void)
{
    ucp_ext_list_worker_t *worker;
    UCS_LIST_HEAD(all);

    ucp_ext_list_running_take(&all, 1);
    ucs_list_for_each (worker, &all, link) {
        pthread_mutex_lock(&worker->lock);
        if (!worker->is_closed) {
            ucp_ext_list_worker_begin_close(worker);
        }
        pthread_mutex_unlock(&worker->lock);
    }

    ucs_list_for_each (worker, &all, link) {
        pthread_mutex_lock(&worker->lock);
        ucp_ext_list_worker_await_close(worker);
        worker->is_abandoned = 1;
        ucp_ext_list_wake_thread(worker);
        pthread_mutex_unlock(&worker->lock);
    }
    ucp_ext_list_running_join(&all);
}
