/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A worker's life cycle */

#include "error.h"
#include "fork.h"
#include "message.h"
#include "peer.h"
#include "progress.h"
#include "settings.h"

#include <common/clock.h>
#include <common/cuda_call.h>
#include <common/thread.h>

#include <stdlib.h>
#include <string.h>

static ucs_status_t
ucp_ext_list_worker_init_context(ucp_ext_list_worker_t *worker,
                                 int needs_cuda_ipc)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA |
                                             UCP_FEATURE_WAKEUP};
    ucp_context_attr_t attr   = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    ucp_config_t *config;
    ucs_status_t status;

    status = ucp_ext_list_settings_read(needs_cuda_ipc, &config);
    if (status != UCS_OK) {
        return status;
    }

    /* The oldest UCX that we serve, as UCP warns of a newer caller */
    status = UCP_EXT_LIST_CALL(ucp_init_version, 1, 19, &params, config,
                               &worker->context);
    ucp_config_release(config);

    if (status == UCS_OK) {
        status = UCP_EXT_LIST_CALL(ucp_context_query, worker->context, &attr);
        worker->knows_cuda = (attr.memory_types &
                              UCS_BIT(UCS_MEMORY_TYPE_CUDA)) != 0;
    }
    return status;
}

/* Where there is no TCP, UCX 1.19 calls our setting for it invalid */
static ucs_log_func_rc_t
ucp_ext_list_worker_filter_log(const char *file, unsigned line,
                               const char *function, ucs_log_level_t level,
                               const ucs_log_component_config_t *component,
                               const char *format, va_list args)
{
    return (strcmp(function, "ucp_warn_unused_uct_config") == 0) ?
                   UCS_LOG_FUNC_RC_STOP :
                   UCS_LOG_FUNC_RC_CONTINUE;
}

static ucs_status_t ucp_ext_list_worker_init_ucp(ucp_ext_list_worker_t *worker)
{
    const ucp_worker_params_t params = {
            .field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
            .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucs_status_t status;

    ucs_log_push_handler(ucp_ext_list_worker_filter_log);
    status = UCP_EXT_LIST_CALL(ucp_worker_create, worker->context, &params,
                               &worker->worker);
    ucs_log_pop_handler();
    if (status != UCS_OK) {
        return status;
    }

    status = UCP_EXT_LIST_CALL(ucp_worker_query, worker->worker, &attr);
    if (status != UCS_OK) {
        return status;
    }

    worker->address        = attr.address;
    worker->address_length = attr.address_length;
    return UCP_EXT_LIST_CALL(ucp_worker_get_efd, worker->worker,
                             &worker->worker_fd);
}

/* Also for a worker whose creation failed half way */
static void ucp_ext_list_worker_cleanup_ucp(ucp_ext_list_worker_t *worker)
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

static void *ucp_ext_list_worker_thread(void *arg)
{
    CUstreamCaptureMode mode      = CU_STREAM_CAPTURE_MODE_RELAXED;
    ucp_ext_list_worker_t *worker = arg;

    /* UCX's calls of the driver must not invalidate another thread's capture.
     * This fails only without a GPU. */
    (void)cuThreadExchangeStreamCaptureMode(&mode);

    pthread_mutex_lock(&worker->lock);
    while (!worker->is_closed) {
        ucp_ext_list_progress_or_sleep(worker);
    }

    ucp_ext_waiter_destroy(worker->waiter);
    worker->waiter    = NULL;
    worker->waiter_fd = -1;
    while (!ucs_list_is_empty(&worker->peers) && !worker->is_abandoned) {
        ucp_ext_list_progress_or_sleep(worker);
    }

    if (ucs_list_is_empty(&worker->peers)) {
        ucp_ext_list_message_drop_unexpected(worker);
        ucp_ext_list_worker_cleanup_ucp(worker);
    }

    worker->is_finished = 1;
    pthread_cond_broadcast(&worker->request_done);
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

ucs_status_t ucp_ext_list_worker_create(int needs_cuda_ipc,
                                        ucp_ext_list_worker_t **worker_p)
{
    ucp_ext_list_worker_t *worker = calloc(1, sizeof(*worker));
    ucs_status_t status;

    if (worker == NULL) {
        return ucp_ext_list_no_memory();
    }

    pthread_mutex_init(&worker->lock, NULL);
    ucx_cuda_cond_init(&worker->request_done);
    ucx_cuda_cond_init(&worker->thread_needed);
    ucs_list_head_init(&worker->peers);
    ucs_list_head_init(&worker->ready);

    if (((status = ucp_ext_list_worker_init_context(worker, needs_cuda_ipc)) !=
         UCS_OK) ||
        ((status = ucp_ext_list_worker_init_ucp(worker)) != UCS_OK) ||
        ((status = ucp_ext_waiter_create(NULL, &worker->waiter)) != UCS_OK) ||
        ((status = ucp_ext_waiter_get_efd(worker->waiter,
                                          &worker->waiter_fd)) != UCS_OK) ||
        ((status = ucx_cuda_thread_create(&worker->thread, "ucp_ext list",
                                          ucp_ext_list_worker_thread,
                                          worker)) != UCS_OK)) {
        ucp_ext_waiter_destroy(worker->waiter);
        ucp_ext_list_worker_cleanup_ucp(worker);
        free(worker);
        return status;
    }

    ucp_ext_list_fork_note_listeners(worker);
    *worker_p = worker;
    return UCS_OK;
}

const void *ucp_ext_list_worker_address(ucp_ext_list_worker_t *worker,
                                        size_t *length_p)
{
    *length_p = worker->address_length;
    return worker->address;
}

int ucp_ext_list_worker_close(ucp_ext_list_worker_t *worker, uint64_t timeout)
{
    const uint64_t deadline = ucx_cuda_now() + timeout;
    ucp_ext_list_peer_t *peer;
    int is_finished;

    pthread_mutex_lock(&worker->lock);
    worker->is_closed = 1;
    ucs_list_for_each (peer, &worker->peers, link) {
        ucp_ext_list_peer_shut(peer, "the worker was closed");
    }

    ucp_ext_list_progress_wake_thread(worker);
    while (!worker->is_finished && (ucx_cuda_now() < deadline)) {
        ucx_cuda_cond_wait_until(&worker->request_done, &worker->lock,
                                 deadline);
    }
    is_finished = worker->is_finished;
    pthread_mutex_unlock(&worker->lock);
    return is_finished;
}

void ucp_ext_list_worker_stop(ucp_ext_list_worker_t *worker)
{
    pthread_mutex_lock(&worker->lock);
    worker->is_abandoned = 1;
    ucp_ext_list_progress_wake_thread(worker);
    pthread_mutex_unlock(&worker->lock);
    pthread_join(worker->thread, NULL);
}

void ucp_ext_list_worker_free(ucp_ext_list_worker_t *worker)
{
    kh_destroy_inplace(ucp_ext_list_inodes, &worker->listeners);
    free(worker);
}
