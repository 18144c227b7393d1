/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "process.h"
#include "cuda_ipc.h"

#include <common/locks.h>
#include <uct/cuda_ipc_rc/base/counters.h>
#include <uct/cuda_ipc_rc/base/identity.h>
#include <uct/cuda_ipc_rc/cuda/context.h>
#include <uct/cuda_ipc_rc/cuda/idle.h>
#include <uct/cuda_ipc_rc/export/export.h>
#include <uct/cuda_ipc_rc/export/exporter.h>
#include <uct/cuda_ipc_rc/export/frees.h>
#include <uct/cuda_ipc_rc/import/peer.h>
#include <uct/cuda_ipc_rc/import/reaper.h>

#include <stdlib.h>

/* Held through set-up and clean-up */
static pthread_mutex_t uct_cuda_rc_process_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned
        uct_cuda_rc_process_refs UCX_CUDA_GUARDED_BY(uct_cuda_rc_process_lock);
static atomic_int uct_cuda_rc_process_owes_counters;

static void uct_cuda_rc_process_print_counters(void)
{
    if (atomic_exchange(&uct_cuda_rc_process_owes_counters, 0)) {
        uct_cuda_rc_counters_print();
    }
}

/* The driver tears itself down at exit, so our threads must have left it */
static void uct_cuda_rc_process_at_exit(void)
{
    if (uct_cuda_rc_process_is_original()) {
        uct_cuda_rc_process_print_counters();
        uct_cuda_rc_exporter_stop();
        uct_cuda_rc_reaper_abandon();
    }
}

static ucs_status_t
uct_cuda_rc_process_init(const uct_cuda_rc_md_config_t *config)
{
    static int has_exit_handler;
    const ucs_status_t status = uct_cuda_rc_identity_init();

    if (status != UCS_OK) {
        return status;
    }

    /* CUDA is initialized by now, so its exit handler runs after ours */
    if (!has_exit_handler && (atexit(uct_cuda_rc_process_at_exit) != 0)) {
        ucs_error("no memory for an exit handler");
        return UCS_ERR_NO_MEMORY;
    }

    has_exit_handler                  = 1;
    uct_cuda_rc_process_owes_counters = config->print_counters;
    uct_cuda_rc_export_init(uct_cuda_rc_exporter_start);
    uct_cuda_rc_reaper_init(&(uct_cuda_rc_reaper_params_t){
            .poll        = uct_cuda_rc_peers_poll,
            .acknowledge = uct_cuda_rc_peers_acknowledge,
            .may_stall   = config->close_mappings});
    return UCS_OK;
}

static void uct_cuda_rc_process_cleanup(void)
{
    uct_cuda_rc_process_print_counters();

    uct_cuda_rc_exporter_stop();
    uct_cuda_rc_reaper_stop();
    uct_cuda_rc_peers_cleanup();
    (void)uct_cuda_rc_reaper_drain(UCT_CUDA_RC_STALL_FORCED);
    uct_cuda_rc_context_cleanup_all();
}

/* Hooks stay for the life of the process */
static void uct_cuda_rc_process_hook(uct_cuda_rc_ucx_t *ucx)
{
    static int has_hooked_launches;

    if (!ucx->is_hooked) {
        ucx->is_hooked = 1;
        uct_cuda_rc_frees_listen(ucx);
        uct_cuda_rc_cuda_ipc_wrap(ucx);
    }
    if (!has_hooked_launches) {
        has_hooked_launches = 1;
        uct_cuda_rc_idle_install(ucx);
    }
}

ucs_status_t uct_cuda_rc_process_get(uct_cuda_rc_ucx_t *ucx,
                                     const uct_cuda_rc_md_config_t *config)
{
    ucs_status_t status = UCS_OK;

    pthread_mutex_lock(&uct_cuda_rc_process_lock);
    if (uct_cuda_rc_process_refs == 0) {
        status = uct_cuda_rc_process_init(config);
    }
    if (status == UCS_OK) {
        uct_cuda_rc_process_hook(ucx);
    }
    uct_cuda_rc_process_refs += (status == UCS_OK);
    pthread_mutex_unlock(&uct_cuda_rc_process_lock);
    return status;
}

void uct_cuda_rc_process_put(void)
{
    if (!uct_cuda_rc_process_is_original()) {
        return;
    }

    pthread_mutex_lock(&uct_cuda_rc_process_lock);
    if (--uct_cuda_rc_process_refs == 0) {
        uct_cuda_rc_process_cleanup();
    }
    pthread_mutex_unlock(&uct_cuda_rc_process_lock);
}
