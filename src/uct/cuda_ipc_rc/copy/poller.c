/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "poller.h"

#include <uct/cuda_ipc_rc/base/counters.h>
#include <uct/cuda_ipc_rc/base/identity.h>

void uct_cuda_rc_bell_ring(ucx_cuda_eventfd_t *bell)
{
    /* A forked child shares the descriptor, but not the count */
    if (uct_cuda_rc_process_is_original()) {
        uct_cuda_rc_count(UCT_CUDA_RC_WAKEUPS, 1);
        ucx_cuda_eventfd_signal(bell);
    }
}


/* Errors are left to the callback, which they do not delay */
static int uct_cuda_rc_sighting_has_come(const uct_cuda_rc_sighting_t *sighting)
{
    ucx_cuda_scope_t scope;
    int has_come = (*sighting->mark->host != sighting->number);

    if (!has_come && (sighting->event != NULL) &&
        (uct_cuda_rc_context_enter(sighting->context, &scope) == UCS_OK)) {
        has_come = (UCX_CUDA_COUNTED(cuEventQuery(sighting->event)) ==
                    CUDA_SUCCESS);
        ucx_cuda_leave(&scope);
    }

    return has_come;
}

static uint64_t uct_cuda_rc_lookout_sweep(ucx_cuda_poll_thread_t *thread)
{
    uct_cuda_rc_lookout_t *lookout = ucs_container_of(
            thread, uct_cuda_rc_lookout_t, thread);
    const uint64_t nap_until = lookout->nap_until;
    uint64_t next            = UCX_CUDA_POLL_NEVER;
    uct_cuda_rc_sighting_t *sighting;

    if (nap_until > ucx_cuda_now()) {
        next = nap_until;
    } else if (nap_until != 0) {
        lookout->nap_until = 0;
        uct_cuda_rc_bell_ring(lookout->bell);
    }

    ucs_list_for_each (sighting, &lookout->sightings, link) {
        if (!sighting->is_wanted) {
            continue;
        }

        if (!uct_cuda_rc_sighting_has_come(sighting)) {
            next = ucs_min(next,
                           ucx_cuda_poll_next(sighting->since,
                                              UCX_CUDA_POLL_MAX_INTERVAL));
        } else if (atomic_exchange(&sighting->is_wanted, 0)) {
            uct_cuda_rc_bell_ring(lookout->bell);
        }
    }

    return next;
}

void uct_cuda_rc_lookout_watch(uct_cuda_rc_lookout_t *lookout,
                               uct_cuda_rc_sighting_t *sighting,
                               uint32_t number, CUevent event)
{
    /* Only this thread writes the number */
    if (sighting->is_wanted && (sighting->number == number)) {
        return;
    }

    pthread_mutex_lock(&lookout->thread.lock);
    sighting->number    = number;
    sighting->event     = event;
    sighting->since     = ucx_cuda_now();
    sighting->is_wanted = 1;
    if (ucs_list_is_empty(&sighting->link)) {
        ucs_list_add_tail(&lookout->sightings, &sighting->link);
    }

    /* Without the thread, the callback still comes */
    (void)ucx_cuda_poll_thread_wake(&lookout->thread);
    pthread_mutex_unlock(&lookout->thread.lock);
}

int uct_cuda_rc_lookout_end_nap_in(uct_cuda_rc_lookout_t *lookout,
                                   uint64_t delay)
{
    int is_set = 1;

    if (lookout->nap_until == 0) {
        pthread_mutex_lock(&lookout->thread.lock);
        is_set = (ucx_cuda_poll_thread_wake(&lookout->thread) == UCS_OK);
        lookout->nap_until = is_set ? ucx_cuda_now() + delay : 0;
        pthread_mutex_unlock(&lookout->thread.lock);
    }

    return is_set;
}

void uct_cuda_rc_lookout_init(uct_cuda_rc_lookout_t *lookout,
                              ucx_cuda_eventfd_t *bell)
{
    *lookout = (uct_cuda_rc_lookout_t){.bell = bell};
    ucx_cuda_poll_thread_init(&lookout->thread, "cuda_rc poller",
                              uct_cuda_rc_lookout_sweep);
    ucs_list_head_init(&lookout->sightings);
}
