/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "access.h"
#include "error.h"

#include <stdlib.h>

unsigned ucp_ext_list_fork_depth;

ucs_status_t ucp_ext_list_lock(ucp_ext_list_worker_t *worker)
{
    if (worker->fork_depth != ucp_ext_list_fork_depth) {
        return ucp_ext_fail(UCS_ERR_REJECTED,
                            "a worker cannot be used after a fork, in the "
                            "child");
    }

    pthread_mutex_lock(&worker->lock);
    ucp_ext_log_is_quiet = 1;
    return UCS_OK;
}

void ucp_ext_list_unlock(ucp_ext_list_worker_t *worker)
{
    ucp_ext_log_is_quiet = 0;
    pthread_mutex_unlock(&worker->lock);
}

void ucp_ext_list_wake_thread(ucp_ext_list_worker_t *worker)
{
    if (worker->is_polling) {
        worker->is_polling = 0;
        /* UCP logs its own failure */
        (void)ucp_ext_own_ucx.ucp_worker_signal(worker->worker);
    }
}

void ucp_ext_list_worker_put(ucp_ext_list_worker_t *worker)
{
    if (--worker->refcount == 0) {
        kh_destroy_inplace(ucp_ext_list_inodes, &worker->tcp_listeners);
        kh_destroy_inplace(ucp_ext_list_generations, &worker->generations);
        free(worker->address);
        free(worker);
    }
}
