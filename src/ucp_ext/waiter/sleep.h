/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_SLEEP_H_
#define UCP_EXT_SLEEP_H_

#include "queues.h"

/* Wakes the sleeper, if there is one, for work that came after it armed */
void ucp_ext_sleep_interrupt(ucp_ext_waiter_h waiter);

/* What a waiter's poll thread runs */
uint64_t ucp_ext_sleep_poll(ucx_cuda_poll_thread_t *thread);

#endif
