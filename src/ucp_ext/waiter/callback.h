/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_CALLBACK_H_
#define UCP_EXT_CALLBACK_H_

/* Wakes a sleeping thread from a CUDA stream callback. The callback may run
 * long after its waiter is destroyed, so what it touches is
 * reference-counted. */

#include "wait.h"

#include <common/eventfd.h>

/* What to signal to wake one waiter's sleeper */
typedef struct ucp_ext_wakeup {
    pthread_mutex_t lock;     /* Keeps a signal from racing with the close */
    ucp_worker_h worker;      /* Signalled if not NULL */
    ucx_cuda_eventfd_t event; /* Otherwise signalled, unless closed */
    atomic_uint refs;
    atomic_uint_fast64_t num_signals;
} ucp_ext_wakeup_t;

/* A CUDA stream callback that signals a wakeup */
typedef struct ucp_ext_callback ucp_ext_callback_t;

/* Creates an eventfd to signal if `worker` is NULL */
ucs_status_t ucp_ext_wakeup_create(ucp_worker_h worker,
                                   ucp_ext_wakeup_t **wakeup_p);

void ucp_ext_wakeup_signal(ucp_ext_wakeup_t *wakeup);

/* Drops the waiter's reference. Later signals do nothing. */
void ucp_ext_wakeup_close(ucp_ext_wakeup_t *wakeup);

/* Adds a stream callback behind the wait's event. UCS_ERR_NO_RESOURCE if the
 * process has too many parked streams already. */
ucs_status_t ucp_ext_callback_set(ucp_ext_wakeup_t *wakeup,
                                  const ucp_ext_wait_t *wait,
                                  ucp_ext_callback_t **callback_p);

/* If true, the signal is still to come. Both functions accept NULL. */
int ucp_ext_callback_is_pending(const ucp_ext_callback_t *callback);
void ucp_ext_callback_release(ucp_ext_callback_t *callback);

#endif
