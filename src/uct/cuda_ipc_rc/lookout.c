/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "lookout.h"

#include <common/lookout.h>
#include <common/thread.h>

#include <sys/prctl.h>
#include <unistd.h>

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

/* Returns when to look again, or UINT64_MAX */
static uint64_t uct_cuda_rc_lookout_sweep(uct_cuda_rc_lookout_t *lookout)
{
    const uint64_t nap_until = lookout->nap_until;
    uint64_t next            = UINT64_MAX;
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
            next = ucs_min(
                    next, ucx_cuda_lookout_next(sighting->since,
                                                UCX_CUDA_LOOKOUT_MAX_INTERVAL));
        } else if (atomic_exchange(&sighting->is_wanted, 0)) {
            uct_cuda_rc_bell_ring(lookout->bell);
        }
    }

    return next;
}

static void *uct_cuda_rc_lookout_main(void *arg)
{
    uct_cuda_rc_lookout_t *lookout = arg;
    uint64_t next;

    /* The default would add 50 us to every interval */
    prctl(PR_SET_TIMERSLACK, UCX_CUDA_USEC);

    pthread_mutex_lock(&lookout->lock);
    while (!lookout->is_stopping) {
        next = uct_cuda_rc_lookout_sweep(lookout);
        if (next == UINT64_MAX) {
            pthread_cond_wait(&lookout->changed, &lookout->lock);
        } else {
            ucx_cuda_cond_wait_until(&lookout->changed, &lookout->lock, next);
        }
    }
    pthread_mutex_unlock(&lookout->lock);
    return NULL;
}

/* Returns whether the thread runs */
static int uct_cuda_rc_lookout_start(uct_cuda_rc_lookout_t *lookout)
{
    if ((lookout->pid == 0) &&
        (ucx_cuda_thread_create(&lookout->thread, "cuda_rc lookout",
                                uct_cuda_rc_lookout_main, lookout) == UCS_OK)) {
        lookout->pid = getpid();
    }

    return lookout->pid != 0;
}

void uct_cuda_rc_lookout_watch(uct_cuda_rc_lookout_t *lookout,
                               uct_cuda_rc_sighting_t *sighting,
                               uint32_t number, CUevent event)
{
    /* Only this thread writes the number */
    if (sighting->is_wanted && (sighting->number == number)) {
        return;
    }

    /* Without the thread, the callback still comes */
    (void)uct_cuda_rc_lookout_start(lookout);

    pthread_mutex_lock(&lookout->lock);
    sighting->number    = number;
    sighting->event     = event;
    sighting->since     = ucx_cuda_now();
    sighting->is_wanted = 1;
    if (ucs_list_is_empty(&sighting->link)) {
        ucs_list_add_tail(&lookout->sightings, &sighting->link);
    }
    pthread_mutex_unlock(&lookout->lock);
    pthread_cond_signal(&lookout->changed);
}

int uct_cuda_rc_lookout_end_nap_in(uct_cuda_rc_lookout_t *lookout,
                                   uint64_t delay)
{
    if (lookout->nap_until != 0) {
        return 1;
    }

    if (!uct_cuda_rc_lookout_start(lookout)) {
        return 0;
    }

    pthread_mutex_lock(&lookout->lock);
    lookout->nap_until = ucx_cuda_now() + delay;
    pthread_mutex_unlock(&lookout->lock);
    pthread_cond_signal(&lookout->changed);
    return 1;
}

void uct_cuda_rc_lookout_init(uct_cuda_rc_lookout_t *lookout,
                              uct_cuda_rc_bell_t *bell)
{
    *lookout = (uct_cuda_rc_lookout_t){.lock = PTHREAD_MUTEX_INITIALIZER,
                                       .bell = bell};
    ucx_cuda_cond_init(&lookout->changed);
    ucs_list_head_init(&lookout->sightings);
}

void uct_cuda_rc_lookout_cleanup(uct_cuda_rc_lookout_t *lookout)
{
    if (lookout->pid != getpid()) {
        return;
    }

    pthread_mutex_lock(&lookout->lock);
    lookout->is_stopping = 1;
    pthread_cond_signal(&lookout->changed);
    pthread_mutex_unlock(&lookout->lock);
    pthread_join(lookout->thread, NULL);
}
