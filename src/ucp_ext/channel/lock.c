/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "lock.h"

pthread_mutex_t ucp_ext_watch_mutex = PTHREAD_MUTEX_INITIALIZER;

void ucp_ext_watch_lock(void)
{
    pthread_mutex_lock(&ucp_ext_watch_mutex);
}

void ucp_ext_watch_unlock(void)
{
    pthread_mutex_unlock(&ucp_ext_watch_mutex);
}
