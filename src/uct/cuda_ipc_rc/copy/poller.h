/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_LOOKOUT_H_
#define UCT_CUDA_RC_LOOKOUT_H_

/* A worker's thread, which wakes its sleeper when a callback is late, or after
 * a nap */

#include <common/eventfd.h>
#include <common/poll_thread.h>
#include <uct/cuda_ipc_rc/cuda/context.h>

/* The end of an operation that a sleeper waits for */
typedef struct {
    const uct_cuda_rc_context_t *context;
    const uct_cuda_rc_mark_t *mark;
    uint32_t number;
    CUevent event; /* Or NULL */
    uint64_t since;
    atomic_int is_wanted; /* Until the sleeper is woken, by either way */
    ucs_list_link_t link; /* To itself until its first use */
} uct_cuda_rc_sighting_t;

typedef struct {
    ucx_cuda_poll_thread_t thread; /* Its lock guards the sightings */
    ucs_list_link_t sightings;
    ucx_cuda_eventfd_t *bell;
    atomic_uint_fast64_t nap_until; /* Or zero; cleared before ringing */
} uct_cuda_rc_lookout_t;

void uct_cuda_rc_lookout_init(uct_cuda_rc_lookout_t *lookout,
                              ucx_cuda_eventfd_t *bell);

/* Wakes the sleeper. Any thread may call this. */
void uct_cuda_rc_bell_ring(ucx_cuda_eventfd_t *bell);

/* In place of what the sighting stood for before */
void uct_cuda_rc_lookout_watch(uct_cuda_rc_lookout_t *lookout,
                               uct_cuda_rc_sighting_t *sighting,
                               uint32_t number, CUevent event);

/* A nap that is under way keeps its end. Returns false if there is no thread to
 * end it. */
int uct_cuda_rc_lookout_end_nap_in(uct_cuda_rc_lookout_t *lookout,
                                   uint64_t delay);

#endif
