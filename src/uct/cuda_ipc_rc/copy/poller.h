/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_POLLER_H_
#define UCT_CUDA_RC_POLLER_H_

/* A worker's thread, which wakes its sleeper when a callback is late, or after
 * a nap */

#include <common/eventfd.h>
#include <common/poll_thread.h>
#include <uct/cuda_ipc_rc/cuda/context.h>

/* The end of an operation that a sleeper waits for */
typedef struct {
    const uct_cuda_rc_context_t *context;
    const uct_cuda_rc_comp_counter_t *comp_counter;
    uint32_t number;
    CUevent event; /* Or NULL */
    uint64_t since;
    atomic_int is_wanted; /* Until the sleeper is woken, by either way */
    ucs_list_link_t link; /* To itself until its first use */
} uct_cuda_rc_poll_entry_t;

typedef struct {
    ucx_cuda_poll_thread_t thread; /* Its lock guards the sightings */
    ucs_list_link_t entries;
    ucx_cuda_eventfd_t *eventfd;
    atomic_uint_fast64_t wakeup_time; /* Or zero; cleared before ringing */
} uct_cuda_rc_poller_t;

void uct_cuda_rc_poller_init(uct_cuda_rc_poller_t *poller,
                             ucx_cuda_eventfd_t *eventfd);

/* Wakes the sleeper. Any thread may call this. */
void uct_cuda_rc_event_signal(ucx_cuda_eventfd_t *eventfd);

/* In place of what the sighting stood for before */
void uct_cuda_rc_poller_watch(uct_cuda_rc_poller_t *poller,
                              uct_cuda_rc_poll_entry_t *poll_entry,
                              uint32_t number, CUevent event);

/* A nap that is under way keeps its end. Returns false if there is no thread to
 * end it. */
int uct_cuda_rc_poller_wake_after(uct_cuda_rc_poller_t *poller, uint64_t delay);

#endif
