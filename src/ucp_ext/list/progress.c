/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "progress.h"
#include "access.h"
#include "buffer.h"
#include "listener.h"
#include "operation.h"
#include "peer.h"
#include "protocol.h"
#include "request.h"

#include <common/cuda_call.h>
#include <common/thread.h>
#include <ucs/sys/math.h>

#include <poll.h>
#include <sched.h>

/* How long the thread stays out after a caller's wait. A program that waits in
 * a loop then pays for no wake-up, and does not share the lock. */
#define UCP_EXT_LIST_CALLER_PERIOD (500 * UCX_CUDA_USEC)

#define UCP_EXT_LIST_POLL_MSEC 1

static unsigned ucp_ext_list_progress_requests(ucp_ext_list_worker_t *worker)
{
    ucp_ext_list_request_t *request;
    unsigned count = 0;

    for (; !ucs_list_is_empty(&worker->ready); ++count) {
        request = ucs_list_extract_head(&worker->ready, ucp_ext_list_request_t,
                                        ready_link);
        request->is_ready = 0;
        if (request->num_operations == 0) {
            ucp_ext_list_protocol_advance(request);
        }
    }
    return count;
}

unsigned ucp_ext_list_progress(ucp_ext_list_worker_t *worker)
{
    ucp_ext_list_peer_t *peer, *next;
    ucp_ext_list_message_t *message;
    ucx_cuda_scope_t scope;
    unsigned count;
    int has_context;

    /* If the context has failed, the operations report that themselves */
    has_context = (worker->cuda_context != NULL) &&
                  (ucx_cuda_enter(worker->cuda_context, &scope) == UCS_OK);

    count = ucp_ext_own_ucx.ucp_worker_progress(worker->worker);
    if (worker->waiter != NULL) {
        count += ucp_ext_waiter_progress(worker->waiter);
    }

    count += ucp_ext_list_listeners_progress(worker);
    ucs_list_for_each_safe (peer, next, &worker->peers, link) {
        for (; (message = ucp_ext_list_message_receive(peer)) != NULL;
             ++count) {
            ucp_ext_list_protocol_handle(peer, message);
        }
        count += ucp_ext_list_peer_progress(peer, count == 0);
    }
    count += ucp_ext_list_progress_requests(worker);

    if (has_context) {
        ucx_cuda_leave(&scope);
    }
    return count;
}

/* Lets the other threads take the lock, and other processes the core */
static void ucp_ext_list_progress_yield(ucp_ext_list_worker_t *worker)
        UCX_CUDA_REQUIRES(worker->lock)
{
    pthread_mutex_unlock(&worker->lock);
    sched_yield();
    pthread_mutex_lock(&worker->lock);
}

static void ucp_ext_list_progress_sleep(ucp_ext_list_worker_t *worker,
                                        int timeout)
        UCX_CUDA_REQUIRES(worker->lock)
{
    struct pollfd fds[] = {{.fd = worker->worker_fd, .events = POLLIN},
                           {.fd = worker->waiter_fd, .events = POLLIN}};
    ucs_status_t status = ucp_ext_own_ucx.ucp_worker_arm(worker->worker);
    const ucp_ext_list_peer_t *peer;
    int needs_polling;

    if ((status == UCS_OK) && (worker->waiter != NULL)) {
        status = ucp_ext_waiter_arm(worker->waiter);
    }
    if (status == UCS_ERR_BUSY) {
        ucp_ext_list_progress_yield(worker);
        return;
    }

    /* If arming failed, no descriptor can be relied on */
    needs_polling = (status != UCS_OK);
    ucs_list_for_each (peer, &worker->peers, link) {
        needs_polling |= ucp_ext_list_peer_needs_polling(peer);
    }

    worker->is_polling = 1;
    pthread_mutex_unlock(&worker->lock);
    poll(fds, ucs_static_array_size(fds),
         needs_polling ? UCP_EXT_LIST_POLL_MSEC : timeout);
    pthread_mutex_lock(&worker->lock);
    worker->is_polling = 0;
}

void ucp_ext_list_progress_or_sleep(ucp_ext_list_worker_t *worker)
{
    const uint64_t now    = ucx_cuda_now();
    const uint64_t expiry = ucp_ext_list_buffers_expire(worker, now);

    if (now < worker->callers_until) {
        ucx_cuda_cond_wait_until(&worker->thread_needed, &worker->lock,
                                 worker->callers_until);
    } else if (ucp_ext_list_progress(worker)) {
        ucp_ext_list_progress_yield(worker);
    } else {
        ucp_ext_list_progress_sleep(
                worker, (expiry == UINT64_MAX) ?
                                -1 :
                                (int)((expiry - now) / UCX_CUDA_MSEC) + 1);
    }
}

void ucp_ext_list_progress_wait(ucp_ext_list_request_t *request, uint64_t spin,
                                uint64_t timeout)
{
    ucp_ext_list_worker_t *worker = request->worker;
    const uint64_t start          = ucx_cuda_now();
    uint64_t now                  = start;

    /* A close makes every request done, so UCP is not touched after one */
    while (!ucp_ext_list_request_is_done(request)) {
        worker->callers_until = now + UCP_EXT_LIST_CALLER_PERIOD;
        ucp_ext_list_wake_thread(worker);
        if (!ucp_ext_list_progress(worker)) {
            ucp_ext_list_progress_yield(worker);
        }

        now = ucx_cuda_now();
        if (now - start >= ucs_min(spin, timeout)) {
            break;
        }
    }

    if (!ucp_ext_list_request_is_done(request)) {
        worker->callers_until = 0;
        pthread_cond_signal(&worker->thread_needed);
    }
    while (!ucp_ext_list_request_is_done(request) &&
           (ucx_cuda_now() - start < timeout)) {
        ucx_cuda_cond_wait_until(&worker->request_done, &worker->lock,
                                 start + timeout);
    }
}
