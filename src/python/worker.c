/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A worker's life cycle */

#include "error.h"
#include "message.h"
#include "peer.h"
#include "progress.h"

#include <common/clock.h>
#include <common/thread.h>

#include <stdlib.h>
#include <unistd.h>

/* For the peers to close. Copies may be stuck behind the program's kernels. */
#define UCX_PY_WORKER_CLOSE_TIMEOUT (5 * UCX_CUDA_SEC)

static ucs_status_t ucx_py_worker_init_context(ucx_py_worker_t *worker,
                                               const char *transports)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA |
                                             UCP_FEATURE_WAKEUP};
    ucp_context_attr_t attr   = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    ucp_config_t *config;
    ucs_status_t status;

    status = UCX_PY_CALL(ucp_config_read, NULL, NULL, &config);
    if (status != UCS_OK) {
        return status;
    }

    /* Fragments on the GPU would take 512 MiB of it, for host arrays too */
    if (getenv("UCX_RNDV_FRAG_MEM_TYPES") == NULL) {
        status = UCX_PY_CALL(ucp_config_modify, config, "RNDV_FRAG_MEM_TYPES",
                             "host");
    }
    if ((status == UCS_OK) && (transports != NULL)) {
        status = UCX_PY_CALL(ucp_config_modify, config, "TLS", transports);
    }
    if (status == UCS_OK) {
        /* The oldest UCX that we serve, as UCP warns of a newer caller */
        status = UCX_PY_CALL(ucp_init_version, 1, 19, &params, config,
                             &worker->context);
    }
    ucp_config_release(config);

    if (status == UCS_OK) {
        status = UCX_PY_CALL(ucp_context_query, worker->context, &attr);
        worker->knows_cuda = (attr.memory_types &
                              UCS_BIT(UCS_MEMORY_TYPE_CUDA)) != 0;
    }
    return status;
}

static ucs_status_t ucx_py_worker_init_ucp(ucx_py_worker_t *worker)
{
    const ucp_worker_params_t params = {
            .field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
            .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucs_status_t status;

    status = UCX_PY_CALL(ucp_worker_create, worker->context, &params,
                         &worker->worker);
    if (status != UCS_OK) {
        return status;
    }

    status = UCX_PY_CALL(ucp_worker_query, worker->worker, &attr);
    if (status != UCS_OK) {
        return status;
    }

    worker->address        = attr.address;
    worker->address_length = attr.address_length;
    return UCX_PY_CALL(ucp_worker_get_efd, worker->worker, &worker->worker_fd);
}

/* Also for a worker whose creation failed half way */
static void ucx_py_worker_cleanup_ucp(ucx_py_worker_t *worker)
{
    if (worker->address != NULL) {
        ucp_worker_release_address(worker->worker, worker->address);
    }
    if (worker->worker != NULL) {
        ucp_worker_destroy(worker->worker);
    }
    if (worker->context != NULL) {
        ucp_cleanup(worker->context);
    }
}

ucs_status_t ucx_py_worker_create(const char *transports,
                                  ucx_py_worker_t **worker_p)
{
    ucx_py_worker_t *worker = calloc(1, sizeof(*worker));
    ucs_status_t status;

    if (worker == NULL) {
        return ucx_py_no_memory();
    }

    pthread_mutex_init(&worker->lock, NULL);
    ucx_cuda_cond_init(&worker->request_done);
    ucx_cuda_cond_init(&worker->thread_needed);
    ucs_list_head_init(&worker->peers);
    ucs_list_head_init(&worker->ready);

    if (((status = ucx_py_worker_init_context(worker, transports)) != UCS_OK) ||
        ((status = ucx_py_worker_init_ucp(worker)) != UCS_OK) ||
        ((status = ucp_ext_waiter_create(NULL, &worker->waiter)) != UCS_OK) ||
        ((status = ucp_ext_waiter_get_efd(worker->waiter,
                                          &worker->waiter_fd)) != UCS_OK) ||
        ((status = ucx_cuda_thread_create(&worker->thread, "ucx_py progress",
                                          ucx_py_progress_thread, worker)) !=
         UCS_OK)) {
        ucp_ext_waiter_destroy(worker->waiter);
        ucx_py_worker_cleanup_ucp(worker);
        free(worker);
        return status;
    }

    *worker_p = worker;
    return UCS_OK;
}

const void *ucx_py_worker_address(ucx_py_worker_t *worker, size_t *length_p)
{
    *length_p = worker->address_length;
    return worker->address;
}

void ucx_py_worker_close(ucx_py_worker_t *worker)
{
    const uint64_t deadline = ucx_cuda_now() + UCX_PY_WORKER_CLOSE_TIMEOUT;
    ucx_py_peer_t *peer;

    pthread_mutex_lock(&worker->lock);
    worker->is_closed = 1;
    ucs_list_for_each (peer, &worker->peers, link) {
        ucx_py_peer_close(peer, "the worker was closed");
    }
    ucx_py_progress_wake_thread(worker);
    pthread_mutex_unlock(&worker->lock);
    pthread_join(worker->thread, NULL);

    pthread_mutex_lock(&worker->lock);
    ucp_ext_waiter_destroy(worker->waiter);
    worker->waiter = NULL;
    while (!ucs_list_is_empty(&worker->peers) && (ucx_cuda_now() < deadline)) {
        if (!ucx_py_progress(worker)) {
            usleep(100);
        }
    }

    /* Otherwise UCP stays, and so do the arrays that it has not let go of */
    if (ucs_list_is_empty(&worker->peers)) {
        ucx_py_message_drop_unexpected(worker);
        ucx_py_worker_cleanup_ucp(worker);
    }
    pthread_mutex_unlock(&worker->lock);
}

void ucx_py_worker_free(ucx_py_worker_t *worker)
{
    if (ucs_list_is_empty(&worker->peers)) {
        free(worker);
    }
}
