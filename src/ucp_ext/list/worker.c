/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A worker's creation, and its thread */

#include "access.h"
#include "address.h"
#include "buffer.h"
#include "copier.h"
#include "error.h"
#include "fork.h"
#include "message.h"
#include "progress.h"
#include "running.h"
#include "settings.h"

#include <common/libraries.h>
#include <common/thread.h>
#include <ucp_ext/base/check.h>
#include <ucp_ext/base/module.h>

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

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
    status = UCP_EXT_LIST_CALL(ucp_init_version, 1, UCX_CUDA_OLDEST_UCX,
                               &params, config, &worker->context);
    ucp_ext_own_ucx.ucp_config_release(config);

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

static ucs_status_t ucp_ext_list_worker_init_ucp(ucp_ext_list_worker_t *worker,
                                                 int needs_cuda_ipc)
{
    const ucp_worker_params_t params = {
            .field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
            .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucs_status_t status = ucp_ext_list_worker_init_context(worker,
                                                           needs_cuda_ipc);

    if (status != UCS_OK) {
        return status;
    }

    ucp_ext_own_ucx.ucs_log_push_handler(ucp_ext_list_worker_filter_log);
    status = UCP_EXT_LIST_CALL(ucp_worker_create, worker->context, &params,
                               &worker->worker);
    ucp_ext_own_ucx.ucs_log_pop_handler();
    return status;
}

/* Also for a worker whose creation failed half way */
static void ucp_ext_list_worker_cleanup_ucp(ucp_ext_list_worker_t *worker)
{
    if (worker->worker != NULL) {
        ucp_ext_own_ucx.ucp_worker_destroy(worker->worker);
        worker->worker = NULL;
    }
    if (worker->context != NULL) {
        ucp_ext_own_ucx.ucp_cleanup(worker->context);
        worker->context = NULL;
    }
}

static uint64_t ucp_ext_list_count_rc_ifaces(void)
{
    ucs_status_t (*read_counter)(
            const char *,
            uint64_t *) = ucp_ext_module_find("uct_cuda_ipc_rc_counter_read");
    uint64_t count;

    return ((read_counter != NULL) &&
            (read_counter("ifaces_opened", &count) == UCS_OK)) ?
                   count :
                   0;
}

/* Leaves cuda_ipc out, unless cuda_rc then stays out too, as it does where
 * memory can have fabric handles */
static ucs_status_t
ucp_ext_list_worker_init_transports(ucp_ext_list_worker_t *worker)
{
    const uint64_t before = ucp_ext_list_count_rc_ifaces();
    ucs_status_t status   = ucp_ext_list_worker_init_ucp(worker, 0);

    if ((status != UCS_OK) || (ucp_ext_list_count_rc_ifaces() > before)) {
        return status;
    }

    ucp_ext_list_worker_cleanup_ucp(worker);
    return ucp_ext_list_worker_init_ucp(worker, 1);
}

static ucs_status_t
ucp_ext_list_worker_init_address(ucp_ext_list_worker_t *worker)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucs_status_t status;

    if (getrandom(&worker->id, sizeof(worker->id), 0) < 0) {
        return ucp_ext_fail(UCS_ERR_IO_ERROR, "getrandom failed: %m");
    }

    status = UCP_EXT_LIST_CALL(ucp_worker_query, worker->worker, &attr);
    if (status != UCS_OK) {
        return status;
    }

    worker->address = ucp_ext_list_address_pack(worker->id, attr.address,
                                                attr.address_length,
                                                &worker->address_length);
    ucp_ext_own_ucx.ucp_worker_release_address(worker->worker, attr.address);
    return (worker->address != NULL) ? UCS_OK : ucp_ext_list_no_memory();
}

static void *ucp_ext_list_worker_thread(void *arg)
{
    CUstreamCaptureMode mode      = CU_STREAM_CAPTURE_MODE_RELAXED;
    ucp_ext_list_worker_t *worker = arg;

    /* UCX's calls of the driver must not invalidate another thread's capture.
     * This fails only without a GPU. */
    (void)cuThreadExchangeStreamCaptureMode(&mode);
    ucp_ext_log_is_quiet = 1;

    pthread_mutex_lock(&worker->lock);
    while (!worker->is_closed ||
           ((worker->num_copies > 0) && !worker->is_abandoned)) {
        ucp_ext_list_progress_or_sleep(worker);
    }

    /* Its end would release the arrays under the copies that are left */
    if (worker->num_copies == 0) {
        ucp_ext_waiter_destroy(worker->waiter);
        worker->waiter    = NULL;
        worker->waiter_fd = -1;
    }
    while (!ucs_list_is_empty(&worker->peers) && !worker->is_abandoned) {
        ucp_ext_list_progress_or_sleep(worker);
    }

    if (ucs_list_is_empty(&worker->peers)) {
        ucp_ext_list_buffers_expire(worker, UINT64_MAX);
        ucp_ext_list_message_drop_unexpected(worker);
        ucp_ext_list_worker_cleanup_ucp(worker);
        free(worker->greetings.message);
    }

    worker->is_finished = 1;
    pthread_cond_broadcast(&worker->request_done);
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

static ucs_status_t ucp_ext_list_worker_start(ucp_ext_list_worker_t *worker)
{
    ucs_status_t status = ucp_ext_ucx_bind(&ucp_ext_own_ucx);

    if (status != UCS_OK) {
        return status;
    }

    ucp_ext_module_attach();
    pthread_mutex_lock(&ucp_ext_list_create_lock);
    status = ucp_ext_list_worker_init_transports(worker);
    pthread_mutex_unlock(&ucp_ext_list_create_lock);

    if ((status != UCS_OK) ||
        ((status = ucp_ext_list_worker_init_address(worker)) != UCS_OK) ||
        ((status = UCP_EXT_LIST_CALL(ucp_worker_get_efd, worker->worker,
                                     &worker->worker_fd)) != UCS_OK) ||
        ((status = ucp_ext_waiter_create(NULL, &worker->waiter)) != UCS_OK) ||
        ((status = ucp_ext_waiter_get_efd(worker->waiter,
                                          &worker->waiter_fd)) != UCS_OK)) {
        return status;
    }

    if (worker->knows_cuda) {
        ucp_ext_list_copier_preload();
    }

    worker->machine = ucp_ext_own_ucx.ucs_get_system_id();
    ucp_ext_list_fork_note_listeners(worker);
    return ucx_cuda_thread_create(&worker->thread, "ucp_ext list",
                                  ucp_ext_list_worker_thread, worker);
}

ucs_status_t
ucp_ext_list_worker_create(const ucp_ext_list_worker_params_t *params,
                           ucp_ext_list_worker_h *worker_p)
{
    ucp_ext_list_worker_t *worker;
    ucs_status_t status;

    if (!UCP_EXT_REQUIRE(worker_p != NULL) ||
        !UCP_EXT_REQUIRE((params == NULL) || (params->field_mask == 0))) {
        return UCS_ERR_INVALID_PARAM;
    }

    status = ucp_ext_list_running_check_fork();
    if (status != UCS_OK) {
        return status;
    }

    worker = calloc(1, sizeof(*worker));
    if (worker == NULL) {
        return ucp_ext_list_no_memory();
    }

    worker->refcount   = 1;
    worker->fork_depth = ucp_ext_list_fork_depth;
    pthread_mutex_init(&worker->lock, NULL);
    ucx_cuda_cond_init(&worker->request_done);
    ucx_cuda_cond_init(&worker->thread_needed);
    ucs_list_head_init(&worker->peers);
    ucs_list_head_init(&worker->ready);
    ucs_list_head_init(&worker->idle_buffers);
    ucs_list_head_init(&worker->listeners);

    ucp_ext_log_is_quiet = 1;
    status               = ucp_ext_list_worker_start(worker);
    ucp_ext_log_is_quiet = 0;
    if (status != UCS_OK) {
        ucp_ext_waiter_destroy(worker->waiter);
        ucp_ext_list_worker_cleanup_ucp(worker);
        ucp_ext_list_worker_put(worker);
        return status;
    }

    ucp_ext_list_running_add(worker);
    *worker_p = worker;
    return UCS_OK;
}

ucs_status_t ucp_ext_list_worker_get_address(ucp_ext_list_worker_h worker,
                                             const void **address_p,
                                             size_t *length_p)
{
    if (!UCP_EXT_REQUIRE(worker != NULL) ||
        !UCP_EXT_REQUIRE(address_p != NULL) ||
        !UCP_EXT_REQUIRE(length_p != NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    *address_p = worker->address;
    *length_p  = worker->address_length;
    return UCS_OK;
}
