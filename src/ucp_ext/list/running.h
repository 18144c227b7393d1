/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_RUNNING_H_
#define UCP_EXT_LIST_RUNNING_H_

/* Ends the workers that have a thread: at a close, at exit and in a forked
 * child */

#include "types.h"

/* Lets one thread at a time create a worker, as that swaps UCX's log handler
 * and counts the interfaces that cuda_rc opens */
extern pthread_mutex_t ucp_ext_list_create_lock;

/* Fails in a child that was forked while a worker ran. UCX takes its own thread
 * for alive there, so nothing would accept a connection. */
ucs_status_t ucp_ext_list_running_check_fork(void);

/* Holds a reference until the worker's thread has been joined */
void ucp_ext_list_running_add(ucp_ext_list_worker_t *worker);

#endif
