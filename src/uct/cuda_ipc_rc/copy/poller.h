/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_POLLER_H_
#define UCT_CUDA_RC_POLLER_H_

/* An interface's poll thread. It wakes the sleeper when a stream callback is
 * late, or when a timed wake-up is due. */

#include <common/eventfd.h>
#include <common/poll_thread.h>
#include <uct/cuda_ipc_rc/cuda/context.h>

/* The operation of one stream that the sleeper waits for. The first two fields
 * are constant, and the poll thread's lock guards the others that are not
 * atomic. */
typedef struct {
    const uct_cuda_rc_context_t *context;
    const uct_cuda_rc_comp_counter_t *comp_counter;
    uint32_t number;
    CUevent event; /* The operation's event, or NULL */
    uint64_t since;
    atomic_int is_wanted; /* Cleared by whoever signals: poller or callback */
    ucs_list_link_t link; /* In `entries`, or to itself before first use */
} uct_cuda_rc_poll_entry_t;

typedef struct {
    ucx_cuda_poll_thread_t thread; /* Its lock guards `entries` */
    ucs_list_link_t entries;
    ucx_cuda_eventfd_t *eventfd;
    /* When the timed wake-up is due, or zero. Cleared before the signal. */
    atomic_uint_fast64_t wakeup_time;
} uct_cuda_rc_poller_t;

void uct_cuda_rc_poller_init(uct_cuda_rc_poller_t *poller,
                             ucx_cuda_eventfd_t *eventfd);

/* Wakes the sleeper. Any thread may call this. */
void uct_cuda_rc_event_signal(ucx_cuda_eventfd_t *eventfd);

/* Makes the entry wait for operation `number`, instead of its previous one */
void uct_cuda_rc_poller_watch(uct_cuda_rc_poller_t *poller,
                              uct_cuda_rc_poll_entry_t *poll_entry,
                              uint32_t number, CUevent event);

/* Sets a timed wake-up, unless one is pending already. Returns false if the
 * poll thread cannot be started. */
int uct_cuda_rc_poller_wake_after(uct_cuda_rc_poller_t *poller, uint64_t delay);

#endif
