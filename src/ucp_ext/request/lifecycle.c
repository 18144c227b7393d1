/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "worker.h"
#include "am.h"
#include "schedule.h"

#include <ucp_ext/base/check.h>
#include <ucp_ext/base/ucx.h>

#include <stdlib.h>

ucs_status_t ucp_ext_worker_create(ucp_worker_h worker,
                                   const ucp_ext_worker_params_t *params,
                                   ucp_ext_worker_h *ext_p) UCX_CUDA_UNSHARED
{
    const uint64_t fields = (params != NULL) ? params->field_mask : 0;
    const uint64_t flags  = (fields & UCP_EXT_WORKER_PARAM_FIELD_FLAGS) ?
                                    params->flags :
                                    0;
    ucp_ext_worker_h ext;
    ucs_status_t status;

    status = ucp_ext_ucx_bind(&ucp_ext_ucx);
    if (status != UCS_OK) {
        return status;
    }

    if (!UCP_EXT_REQUIRE(worker != NULL) || !UCP_EXT_REQUIRE(ext_p != NULL) ||
        !UCP_EXT_REQUIRE((fields & ~UCP_EXT_WORKER_PARAM_FIELD_FLAGS) == 0) ||
        !UCP_EXT_REQUIRE((flags & ~UCP_EXT_WORKER_FLAG_UNORDERED) == 0)) {
        return UCS_ERR_INVALID_PARAM;
    }

    ext = calloc(1, sizeof(*ext));
    if (ext == NULL) {
        ucs_error("no memory for a stream-aware worker");
        return UCS_ERR_NO_MEMORY;
    }

    status = ucp_ext_waiter_new(worker, &ext->waiter);
    if (status != UCS_OK) {
        free(ext);
        return status;
    }

    ext->worker     = worker;
    ext->is_ordered = !(flags & UCP_EXT_WORKER_FLAG_UNORDERED);
    ext->refs       = 1;
    ext->lock       = UCP_EXT_SHORT_LOCK;
    ext->pool_lock  = UCP_EXT_SHORT_LOCK;
    ucp_ext_slabs_init(&ext->request_pool, sizeof(ucp_ext_request_t));
    ucp_ext_order_init(&ext->order);
    ucs_list_head_init(&ext->requests);
    ucs_list_head_init(&ext->am_handlers);
    *ext_p = ext;
    return UCS_OK;
}

void ucp_ext_worker_destroy(ucp_ext_worker_h ext)
{
    if (ext == NULL) {
        return;
    }

    ucp_ext_schedule_shut_down(ext);
    ucp_ext_am_cleanup(ext);
    ucp_ext_waiter_destroy(ext->waiter);
    ucp_ext_worker_release(ext);
}

unsigned ucp_ext_worker_progress(ucp_ext_worker_h ext)
{
    unsigned count = ucp_ext_waiter_progress(ext->waiter);

    count += ucp_ext_schedule_progress(ext);
    return count + ucp_ext_ucx.ucp_worker_progress(ext->worker);
}

ucs_status_t ucp_ext_worker_arm(ucp_ext_worker_h ext)
{
    ucs_status_t status;

    if (!UCP_EXT_REQUIRE(ext != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    /* Arm UCP first, since that drains any signal that the waiter has sent */
    status = ucp_ext_ucx.ucp_worker_arm(ext->worker);
    if (status != UCS_OK) {
        return status;
    }

    status = ucp_ext_waiter_arm(ext->waiter);
    return ((status == UCS_OK) && ext->has_startable) ? UCS_ERR_BUSY : status;
}

ucs_status_t ucp_ext_worker_query(ucp_ext_worker_h ext,
                                  ucp_ext_counters_t *counters)
{
    return UCP_EXT_REQUIRE(ext != NULL) ?
                   ucp_ext_waiter_query(ext->waiter, counters) :
                   UCS_ERR_INVALID_PARAM;
}
