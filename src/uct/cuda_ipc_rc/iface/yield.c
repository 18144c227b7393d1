/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "yield.h"

#include <uct/cuda_ipc_rc/copy/burst.h>

#include <poll.h>

/* Enough for a launch and a burst's posts. A sleep would take far longer. */
#define UCT_CUDA_RC_YIELD_SPIN_TIME (20 * UCX_CUDA_USEC)

/* The timed wake-up normally comes first */
#define UCT_CUDA_RC_YIELD_SLEEP_TIME (2 * UCT_CUDA_RC_BURST_TIME)

enum {
    UCT_CUDA_RC_YIELD_SPIN  = UCS_BIT(0),
    UCT_CUDA_RC_YIELD_SLEEP = UCS_BIT(1)
};

/* What this thread's arm has asked for */
static _Thread_local unsigned uct_cuda_rc_yield;

void uct_cuda_rc_yield_until_event(void)
{
    uct_cuda_rc_yield |= UCT_CUDA_RC_YIELD_SLEEP;
}

void uct_cuda_rc_yield_for_trial(void)
{
    uct_cuda_rc_yield |= UCT_CUDA_RC_YIELD_SPIN;
}

static void uct_cuda_rc_yield_spin(void)
{
    const uint64_t until = ucx_cuda_now() + UCT_CUDA_RC_YIELD_SPIN_TIME;

    while (ucx_cuda_now() < until) {
    }
}

/* This consumes no event, so a caller that then sleeps is woken as without it
 */
static void uct_cuda_rc_yield_sleep(int fd)
{
    const struct timespec timeout = {.tv_nsec = UCT_CUDA_RC_YIELD_SLEEP_TIME};

    (void)ppoll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, &timeout,
                NULL);
}

ucs_status_t uct_cuda_ipc_rc_arm(ucp_worker_h worker,
                                 __typeof__(ucp_worker_arm) *arm,
                                 __typeof__(ucp_worker_get_efd) *get_efd)
{
    ucs_status_t status;
    int fd;

    uct_cuda_rc_yield = 0;
    status            = arm(worker);
    if (uct_cuda_rc_yield == UCT_CUDA_RC_YIELD_SPIN) {
        uct_cuda_rc_yield_spin();
    } else if ((uct_cuda_rc_yield & UCT_CUDA_RC_YIELD_SLEEP) &&
               (status == UCS_OK) && (get_efd(worker, &fd) == UCS_OK)) {
        uct_cuda_rc_yield_sleep(fd);
    }

    return status;
}
