/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "reaper.h"

#include <common/clock.h>
#include <common/thread.h>
#include <ucs/debug/log_def.h>
#include <ucs/sys/math.h>
#include <uct/cuda_ipc_rc/cuda/idle.h>
#include <uct/cuda_ipc_rc/cuda_ipc_rc.h>

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define UCT_CUDA_RC_REAPER_PERIOD (100 * UCX_CUDA_MSEC)

/* How often a busy process is looked at. For the first few looks an owner's
 * free is kept waiting, since a short kernel often follows a receive. */
#define UCT_CUDA_RC_BUSY_PERIOD_MSEC 1
#define UCT_CUDA_RC_BUSY_LOOKS       5

/* This much garbage starts a round early. An owner whose frees do not wait for
 * us could otherwise run out of GPU memory within one period. */
#define UCT_CUDA_RC_URGENT_GARBAGE (256 * UCS_MBYTE)

#define UCT_CUDA_RC_EXIT_WAIT_SEC 1
#define UCT_CUDA_RC_NEVER         UINT64_MAX

/* drain_lock is held while releasing from `garbage`, and stall_lock while
 * releasing from `stalling`. Either is taken before a peer's lock and
 * `lock`. */
static struct {
    pthread_mutex_t lock;
    pthread_mutex_t drain_lock;
    pthread_mutex_t stall_lock;
    ucs_list_link_t garbage UCX_CUDA_GUARDED_BY(lock);
    /* Garbage whose release stalls */
    ucs_list_link_t stalling UCX_CUDA_GUARDED_BY(lock);
    pthread_cond_t stall_ended;
    unsigned num_pauses UCX_CUDA_GUARDED_BY(lock);
    int is_stalling UCX_CUDA_GUARDED_BY(lock);
    size_t garbage_size UCX_CUDA_GUARDED_BY(lock);
    _Atomic uint64_t round_at;
    atomic_int is_enabled;
    int has_thread UCX_CUDA_GUARDED_BY(lock);

    /* Constant while the thread runs */
    uct_cuda_rc_reaper_params_t params;
    pthread_t thread;
    int epoll_fd;
    int wake_fd;
} uct_cuda_rc_reaper = {
        .lock        = PTHREAD_MUTEX_INITIALIZER,
        .drain_lock  = PTHREAD_MUTEX_INITIALIZER,
        .stall_lock  = PTHREAD_MUTEX_INITIALIZER,
        .garbage     = UCS_LIST_INITIALIZER(&uct_cuda_rc_reaper.garbage,
                                            &uct_cuda_rc_reaper.garbage),
        .stalling    = UCS_LIST_INITIALIZER(&uct_cuda_rc_reaper.stalling,
                                            &uct_cuda_rc_reaper.stalling),
        .stall_ended = PTHREAD_COND_INITIALIZER,
};

static void uct_cuda_rc_reaper_release_quick(void)
{
    uct_cuda_rc_garbage_t *garbage, *next;
    UCS_LIST_HEAD(batch);

    pthread_mutex_lock(&uct_cuda_rc_reaper.drain_lock);
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    ucs_list_splice_tail(&batch, &uct_cuda_rc_reaper.garbage);
    ucs_list_head_init(&uct_cuda_rc_reaper.garbage);
    uct_cuda_rc_reaper.garbage_size = 0;
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);

    ucs_list_for_each_safe (garbage, next, &batch, link) {
        if (!garbage->release(garbage, 0)) {
            uct_cuda_rc_reaper_add(garbage);
        }
    }
    pthread_mutex_unlock(&uct_cuda_rc_reaper.drain_lock);
}

static int uct_cuda_rc_reaper_may_stall(uct_cuda_rc_stall_t stall)
        UCX_CUDA_REQUIRES(uct_cuda_rc_reaper.lock)
{
    return !ucs_list_is_empty(&uct_cuda_rc_reaper.stalling) &&
           (uct_cuda_rc_reaper.num_pauses == 0) &&
           ((stall != UCT_CUDA_RC_STALL_IF_ALLOWED) ||
            uct_cuda_rc_reaper.params.may_stall) &&
           ((stall == UCT_CUDA_RC_STALL_FORCED) || uct_cuda_rc_idle_can_tell());
}

/* Only a drain adds to the list in quantity, so this ends */
static int uct_cuda_rc_reaper_release_stalling(uct_cuda_rc_stall_t stall)
{
    ucs_list_link_t *stalling = &uct_cuda_rc_reaper.stalling;
    int is_busy               = 0;

    pthread_mutex_lock(&uct_cuda_rc_reaper.stall_lock);
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    while (!is_busy && uct_cuda_rc_reaper_may_stall(stall)) {
        uct_cuda_rc_garbage_t *garbage = ucs_list_extract_head(
                stalling, uct_cuda_rc_garbage_t, link);

        uct_cuda_rc_reaper.is_stalling = 1;
        pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
        is_busy = !garbage->release(garbage, stall == UCT_CUDA_RC_STALL_FORCED);
        pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
        if (is_busy) {
            ucs_list_add_tail(stalling, &garbage->link);
        }
        uct_cuda_rc_reaper.is_stalling = 0;
        pthread_cond_broadcast(&uct_cuda_rc_reaper.stall_ended);
    }
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
    pthread_mutex_unlock(&uct_cuda_rc_reaper.stall_lock);
    return is_busy;
}

/* Quick garbage first, since releasing an import may add a close that stalls */
int uct_cuda_rc_reaper_drain(uct_cuda_rc_stall_t stall)
{
    uct_cuda_rc_reaper_release_quick();
    return (stall != UCT_CUDA_RC_STALL_NEVER) &&
           uct_cuda_rc_reaper_release_stalling(stall);
}

/* Returns whether a socket or the wake-up has ended the wait */
static int uct_cuda_rc_reaper_wait(int is_busy)
{
    const uint64_t now = ucx_cuda_now(), due = uct_cuda_rc_reaper.round_at;
    struct epoll_event event;
    eventfd_t count;
    int msec;

    if (due <= now) {
        msec = 0;
    } else if (is_busy) {
        msec = UCT_CUDA_RC_BUSY_PERIOD_MSEC;
    } else {
        msec = (due == UCT_CUDA_RC_NEVER) ?
                       -1 :
                       (int)((due - now) / UCX_CUDA_MSEC) + 1;
    }

    if (epoll_wait(uct_cuda_rc_reaper.epoll_fd, &event, 1, msec) <= 0) {
        return 0;
    }

    (void)eventfd_read(uct_cuda_rc_reaper.wake_fd, &count);
    return 1;
}

static int uct_cuda_rc_reaper_is_due(void)
{
    return ucx_cuda_now() >= uct_cuda_rc_reaper.round_at;
}

static void *uct_cuda_rc_reaper_main(void *arg)
{
    const uct_cuda_rc_reaper_params_t *params = &uct_cuda_rc_reaper.params;
    uint64_t busy_looks                       = 0;
    int has_peers                             = 0;

    while (uct_cuda_rc_reaper.is_enabled) {
        const int was_busy = (busy_looks > 0);
        int is_round, is_busy;

        if (uct_cuda_rc_reaper_wait(was_busy) || uct_cuda_rc_reaper_is_due()) {
            has_peers = params->poll();
        }

        is_round = uct_cuda_rc_reaper_is_due();
        if (is_round) {
            uct_cuda_rc_reaper.round_at = UCT_CUDA_RC_NEVER;
            uct_cuda_rc_reaper_release_quick();
            if (has_peers) {
                uct_cuda_rc_reaper_wake();
            }
        } else if (!was_busy) {
            continue;
        }

        is_busy = uct_cuda_rc_reaper_release_stalling(
                UCT_CUDA_RC_STALL_IF_ALLOWED);
        busy_looks = is_busy ? busy_looks + 1 : 0;
        if (!is_busy || (busy_looks == UCT_CUDA_RC_BUSY_LOOKS) ||
            (is_round && (busy_looks > UCT_CUDA_RC_BUSY_LOOKS))) {
            params->acknowledge();
        }
    }

    return NULL;
}

static ucs_status_t uct_cuda_rc_reaper_poll_on(int fd)
{
    return (epoll_ctl(uct_cuda_rc_reaper.epoll_fd, EPOLL_CTL_ADD, fd,
                      &(struct epoll_event){.events = EPOLLIN}) == 0) ?
                   UCS_OK :
                   UCS_ERR_IO_ERROR;
}

static void uct_cuda_rc_reaper_close_fds(void)
{
    close(uct_cuda_rc_reaper.epoll_fd);
    close(uct_cuda_rc_reaper.wake_fd);
}

/* Returns whether the thread runs */
static int uct_cuda_rc_reaper_start(void)
        UCX_CUDA_REQUIRES(uct_cuda_rc_reaper.lock)
{
    if (!uct_cuda_rc_reaper.is_enabled || uct_cuda_rc_reaper.has_thread) {
        return uct_cuda_rc_reaper.has_thread;
    }

    uct_cuda_rc_reaper.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    uct_cuda_rc_reaper.wake_fd  = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    uct_cuda_rc_reaper.has_thread =
            (uct_cuda_rc_reaper_poll_on(uct_cuda_rc_reaper.wake_fd) ==
             UCS_OK) &&
            (ucx_cuda_thread_create(&uct_cuda_rc_reaper.thread,
                                    "cuda_rc reaper", uct_cuda_rc_reaper_main,
                                    NULL) == UCS_OK);
    if (!uct_cuda_rc_reaper.has_thread) {
        ucs_diag("cannot start the thread that closes mappings");
        uct_cuda_rc_reaper_close_fds();
    }
    return uct_cuda_rc_reaper.has_thread;
}

static void uct_cuda_rc_reaper_schedule(uint64_t delay)
        UCX_CUDA_REQUIRES(uct_cuda_rc_reaper.lock)
{
    const uint64_t due = ucx_cuda_now() + delay;

    if (uct_cuda_rc_reaper_start() && (due < uct_cuda_rc_reaper.round_at)) {
        uct_cuda_rc_reaper.round_at = due;
        if (!pthread_equal(pthread_self(), uct_cuda_rc_reaper.thread)) {
            (void)eventfd_write(uct_cuda_rc_reaper.wake_fd, 1);
        }
    }
}

void uct_cuda_rc_reaper_wake(void)
{
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    uct_cuda_rc_reaper_schedule(UCT_CUDA_RC_REAPER_PERIOD);
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
}

void uct_cuda_rc_reaper_hurry(void)
{
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    uct_cuda_rc_reaper_schedule(0);
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
}

void uct_cuda_rc_reaper_add(uct_cuda_rc_garbage_t *garbage)
{
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    ucs_list_add_tail(garbage->stalls ? &uct_cuda_rc_reaper.stalling :
                                        &uct_cuda_rc_reaper.garbage,
                      &garbage->link);
    uct_cuda_rc_reaper.garbage_size += garbage->size;
    uct_cuda_rc_reaper_schedule(
            (uct_cuda_rc_reaper.garbage_size < UCT_CUDA_RC_URGENT_GARBAGE) ?
                    UCT_CUDA_RC_REAPER_PERIOD :
                    0);
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
}

ucs_status_t uct_cuda_rc_reaper_listen(int fd)
{
    ucs_status_t status;

    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    status = uct_cuda_rc_reaper_start() ? uct_cuda_rc_reaper_poll_on(fd) :
                                          UCS_ERR_IO_ERROR;
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
    return status;
}

/* A close does not leave the epoll set while a forked child has a copy */
void uct_cuda_rc_reaper_unlisten(int fd)
{
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    if (uct_cuda_rc_reaper.has_thread) {
        (void)epoll_ctl(uct_cuda_rc_reaper.epoll_fd, EPOLL_CTL_DEL, fd, NULL);
    }
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
}

void uct_cuda_ipc_rc_closes_pause(void)
{
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    ++uct_cuda_rc_reaper.num_pauses;
    while (uct_cuda_rc_reaper.is_stalling) {
        pthread_cond_wait(&uct_cuda_rc_reaper.stall_ended,
                          &uct_cuda_rc_reaper.lock);
    }
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
}

void uct_cuda_ipc_rc_closes_resume(void)
{
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    if (uct_cuda_rc_reaper.num_pauses == 0) {
        ucs_error("cannot resume the closing of mappings: it is not paused");
    } else if ((--uct_cuda_rc_reaper.num_pauses == 0) &&
               !ucs_list_is_empty(&uct_cuda_rc_reaper.stalling)) {
        uct_cuda_rc_reaper_schedule(0);
    }
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
}

void uct_cuda_rc_reaper_init(const uct_cuda_rc_reaper_params_t *params)
{
    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    uct_cuda_rc_reaper.params     = *params;
    uct_cuda_rc_reaper.round_at   = UCT_CUDA_RC_NEVER;
    uct_cuda_rc_reaper.is_enabled = 1;
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
}

/* Returns whether there is a thread to join */
static int uct_cuda_rc_reaper_disable(void)
{
    int had_thread;

    pthread_mutex_lock(&uct_cuda_rc_reaper.lock);
    had_thread                    = uct_cuda_rc_reaper.has_thread;
    uct_cuda_rc_reaper.has_thread = 0;
    uct_cuda_rc_reaper.is_enabled = 0;
    if (had_thread) {
        (void)eventfd_write(uct_cuda_rc_reaper.wake_fd, 1);
    }
    pthread_mutex_unlock(&uct_cuda_rc_reaper.lock);
    return had_thread;
}

void uct_cuda_rc_reaper_stop(void)
{
    if (uct_cuda_rc_reaper_disable()) {
        pthread_join(uct_cuda_rc_reaper.thread, NULL);
        uct_cuda_rc_reaper_close_fds();
    }
}

void uct_cuda_rc_reaper_abandon(void)
{
    struct timespec deadline;

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += UCT_CUDA_RC_EXIT_WAIT_SEC;
    if (uct_cuda_rc_reaper_disable()) {
        (void)pthread_timedjoin_np(uct_cuda_rc_reaper.thread, NULL, &deadline);
    }
}
