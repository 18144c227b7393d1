/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_CALLBACK_H_
#define UCP_EXT_CALLBACK_H_

/* Waking a sleeper from a CUDA callback. The callback may come long after its
 * waiter has been destroyed, so what it touches is reference-counted. */

#include "wait.h"

#include <common/eventfd.h>

/* The way to wake one waiter's sleeper */
typedef struct ucp_ext_wakeup {
    pthread_mutex_t lock;
    ucp_worker_h worker;      /* Signalled if it is not NULL */
    ucx_cuda_eventfd_t event; /* Signalled if its descriptor is not -1 */
    atomic_uint refs;
    atomic_uint_fast64_t num_signals;
} ucp_ext_wakeup_t;

/* A CUDA callback that rings a bell */
typedef struct ucp_ext_callback ucp_ext_callback_t;

/* With an eventfd of its own if the worker is NULL */
ucs_status_t ucp_ext_wakeup_create(ucp_worker_h worker,
                                   ucp_ext_wakeup_t **wakeup_p);

void ucp_ext_wakeup_signal(ucp_ext_wakeup_t *wakeup);

/* Later rings are silent */
void ucp_ext_wakeup_close(ucp_ext_wakeup_t *wakeup);

/* UCS_ERR_NO_RESOURCE if the process has as many pending as the GPU can bear */
ucs_status_t ucp_ext_callback_set(ucp_ext_wakeup_t *wakeup,
                                  const ucp_ext_wait_t *wait,
                                  ucp_ext_callback_t **callback_p);

/* If true, the bell is still to ring. Both of these take NULL. */
int ucp_ext_callback_is_pending(const ucp_ext_callback_t *callback);
void ucp_ext_callback_release(ucp_ext_callback_t *callback);

#endif
