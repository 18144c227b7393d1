/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_CHANNEL_LOCK_H_
#define UCP_EXT_CHANNEL_LOCK_H_

/* One lock guards what the watch thread reads of all channels. Its holder makes
 * no CUDA or UCP call, so the thread keeps working while such calls stall. */

#include <common/locks.h>

extern pthread_mutex_t ucp_ext_watch_mutex;

#define UCP_EXT_WATCHED UCX_CUDA_GUARDED_BY(ucp_ext_watch_mutex)

void ucp_ext_watch_lock(void) UCX_CUDA_ACQUIRES(ucp_ext_watch_mutex);

void ucp_ext_watch_unlock(void) UCX_CUDA_RELEASES(ucp_ext_watch_mutex);

#endif
