/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "lookout.h"
#include "wakeup.h"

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

/* Returns the start of the youngest wait that goes on, or zero */
static uint64_t uct_cuda_rc_lookout_sweep(uct_cuda_rc_lookout_t *lookout)
{
    uct_cuda_rc_sighting_t *sighting;
    uint64_t since = 0;

    ucs_list_for_each (sighting, &lookout->sightings, link) {
        if (!sighting->is_wanted) {
            continue;
        }

        if ((ucx_cuda_now() < sighting->not_before) ||
            !uct_cuda_rc_sighting_has_come(sighting)) {
            since = ucs_max(since, sighting->since);
        } else if (atomic_exchange(&sighting->is_wanted, 0)) {
            uct_cuda_rc_wakeup_signal(lookout->fd);
        }
    }

    return since;
}

static void *uct_cuda_rc_lookout_main(void *arg)
{
    uct_cuda_rc_lookout_t *lookout = arg;
    uint64_t since;

    /* The default would add 50 us to every interval */
    prctl(PR_SET_TIMERSLACK, UCX_CUDA_USEC);

    pthread_mutex_lock(&lookout->lock);
    while (!lookout->is_stopping) {
        since = uct_cuda_rc_lookout_sweep(lookout);
        if (since == 0) {
            pthread_cond_wait(&lookout->changed, &lookout->lock);
        } else {
            ucx_cuda_cond_wait_until(
                    &lookout->changed, &lookout->lock,
                    ucx_cuda_lookout_next(since,
                                          UCX_CUDA_LOOKOUT_MAX_INTERVAL));
        }
    }
    pthread_mutex_unlock(&lookout->lock);
    return NULL;
}

int uct_cuda_rc_lookout_watch(uct_cuda_rc_lookout_t *lookout,
                              uct_cuda_rc_sighting_t *sighting, uint32_t number,
                              CUevent event, uint64_t delay)
{
    /* Only this thread writes the number */
    if (sighting->is_wanted && (sighting->number == number)) {
        return lookout->pid != 0;
    }


    if ((lookout->pid == 0) &&
        (ucx_cuda_thread_create(&lookout->thread, "cuda_rc lookout",
                                uct_cuda_rc_lookout_main, lookout) == UCS_OK)) {
        lookout->pid = getpid();
    }

    pthread_mutex_lock(&lookout->lock);
    sighting->number     = number;
    sighting->event      = event;
    sighting->since      = ucx_cuda_now();
    sighting->not_before = sighting->since + delay;
    sighting->is_wanted  = 1;
    if (ucs_list_is_empty(&sighting->link)) {
        ucs_list_add_tail(&lookout->sightings, &sighting->link);
    }
    pthread_mutex_unlock(&lookout->lock);
    pthread_cond_signal(&lookout->changed);
    return lookout->pid != 0;
}

void uct_cuda_rc_lookout_init(uct_cuda_rc_lookout_t *lookout, int fd)
{
    *lookout = (uct_cuda_rc_lookout_t){.lock    = PTHREAD_MUTEX_INITIALIZER,
                                       .changed = PTHREAD_COND_INITIALIZER,
                                       .fd      = fd};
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
