/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "poller.h"

#include <uct/cuda_ipc_rc/base/counters.h>
#include <uct/cuda_ipc_rc/base/identity.h>

void uct_cuda_rc_event_signal(ucx_cuda_eventfd_t *eventfd)
{
    /* A forked child shares the descriptor, but not its count of signals */
    if (uct_cuda_rc_process_is_original()) {
        uct_cuda_rc_count(UCT_CUDA_RC_WAKEUPS, 1);
        ucx_cuda_eventfd_signal(eventfd);
    }
}


/* Ignores errors, since the stream callback reports those without delay */
static int
uct_cuda_rc_poll_entry_is_done(const uct_cuda_rc_poll_entry_t *poll_entry)
{
    ucx_cuda_scope_t scope;
    int is_done = (*poll_entry->comp_counter->host != poll_entry->number);

    if (!is_done && (poll_entry->event != NULL) &&
        (uct_cuda_rc_context_enter(poll_entry->context, &scope) == UCS_OK)) {
        is_done = (UCX_CUDA_COUNTED(cuEventQuery(poll_entry->event)) ==
                   CUDA_SUCCESS);
        ucx_cuda_leave(&scope);
    }

    return is_done;
}

static uint64_t uct_cuda_rc_poller_poll(ucx_cuda_poll_thread_t *thread)
{
    uct_cuda_rc_poller_t *poller = ucs_container_of(
            thread, uct_cuda_rc_poller_t, thread);
    const uint64_t wakeup_time = poller->wakeup_time;
    uint64_t next              = UCX_CUDA_POLL_NEVER;
    uct_cuda_rc_poll_entry_t *poll_entry;

    if (wakeup_time > ucx_cuda_now()) {
        next = wakeup_time;
    } else if (wakeup_time != 0) {
        poller->wakeup_time = 0;
        uct_cuda_rc_event_signal(poller->eventfd);
    }

    ucs_list_for_each (poll_entry, &poller->entries, link) {
        if (!poll_entry->is_wanted) {
            continue;
        }

        if (!uct_cuda_rc_poll_entry_is_done(poll_entry)) {
            next = ucs_min(next,
                           ucx_cuda_poll_next(poll_entry->since,
                                              UCX_CUDA_POLL_MAX_INTERVAL));
        } else if (atomic_exchange(&poll_entry->is_wanted, 0)) {
            uct_cuda_rc_event_signal(poller->eventfd);
        }
    }

    return next;
}

void uct_cuda_rc_poller_watch(uct_cuda_rc_poller_t *poller,
                              uct_cuda_rc_poll_entry_t *poll_entry,
                              uint32_t number, CUevent event)
{
    /* No lock is needed to read `number`, as only the caller's side writes
     * it */
    if (poll_entry->is_wanted && (poll_entry->number == number)) {
        return;
    }

    pthread_mutex_lock(&poller->thread.lock);
    poll_entry->number    = number;
    poll_entry->event     = event;
    poll_entry->since     = ucx_cuda_now();
    poll_entry->is_wanted = 1;
    if (ucs_list_is_empty(&poll_entry->link)) {
        ucs_list_add_tail(&poller->entries, &poll_entry->link);
    }

    /* If the thread cannot start, the stream callback still wakes the
     * sleeper */
    (void)ucx_cuda_poll_thread_wake(&poller->thread);
    pthread_mutex_unlock(&poller->thread.lock);
}

int uct_cuda_rc_poller_wake_after(uct_cuda_rc_poller_t *poller, uint64_t delay)
{
    int is_set = 1;

    if (poller->wakeup_time == 0) {
        pthread_mutex_lock(&poller->thread.lock);
        is_set = (ucx_cuda_poll_thread_wake(&poller->thread) == UCS_OK);
        poller->wakeup_time = is_set ? ucx_cuda_now() + delay : 0;
        pthread_mutex_unlock(&poller->thread.lock);
    }

    return is_set;
}

void uct_cuda_rc_poller_init(uct_cuda_rc_poller_t *poller,
                             ucx_cuda_eventfd_t *eventfd)
{
    *poller = (uct_cuda_rc_poller_t){.eventfd = eventfd};
    ucx_cuda_poll_thread_init(&poller->thread, "cuda_rc poller",
                              uct_cuda_rc_poller_poll);
    ucs_list_head_init(&poller->entries);
}
