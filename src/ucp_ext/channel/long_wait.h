/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A program that breaks a channel's rules deadlocks inside CUDA, with no
 * message. This check tells the user the likely cause. */

#ifndef UCP_EXT_LONG_WAIT_H_
#define UCP_EXT_LONG_WAIT_H_

#include "channel.h"

/* Warns, once for each channel, of a transfer that has waited for 10 s */
void ucp_ext_long_wait_check(ucp_ext_channel_h channel, uint64_t now)
        UCX_CUDA_REQUIRES(ucp_ext_watch_mutex);

#endif
