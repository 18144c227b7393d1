/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "process.h"
#include "context.h"
#include "counters.h"
#include "exporter.h"
#include "peer.h"
#include "reaper.h"
#include "siphash.h"

#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

uct_cuda_rc_process_t uct_cuda_rc_process;

static pthread_mutex_t uct_cuda_rc_process_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned uct_cuda_rc_process_refs;
static _Atomic pid_t uct_cuda_rc_process_pid;
static atomic_int uct_cuda_rc_process_owes_counters;

int uct_cuda_rc_process_is_original(void)
{
    return getpid() == uct_cuda_rc_process_pid;
}

uint64_t uct_cuda_rc_process_secret(uint64_t base, uint64_t size,
                                    uint64_t buffer_id)
{
    const uint64_t words[] = {base, size, buffer_id};

    return uct_cuda_rc_siphash(uct_cuda_rc_process.hash_key, words,
                               ucs_static_array_size(words));
}

static void uct_cuda_rc_process_print_counters(void)
{
    if (atomic_exchange(&uct_cuda_rc_process_owes_counters, 0)) {
        uct_cuda_rc_counters_print();
    }
}

/* The driver tears itself down at exit, and no thread should be inside it */
static void uct_cuda_rc_process_at_exit(void)
{
    if (uct_cuda_rc_process_is_original()) {
        uct_cuda_rc_process_print_counters();
        uct_cuda_rc_exporter_stop();
        uct_cuda_rc_reaper_abandon();
    }
}

static uint32_t uct_cuda_rc_namespace_id(const char *path)
{
    struct stat info;

    return (stat(path, &info) == 0) ? info.st_ino : 0;
}

static ucs_status_t
uct_cuda_rc_process_init(const uct_cuda_rc_md_config_t *config)
{
    /* All but the id and the hash key is overwritten below */
    if (getrandom(&uct_cuda_rc_process, sizeof(uct_cuda_rc_process), 0) < 0) {
        ucs_error("getrandom failed: %m");
        return UCS_ERR_IO_ERROR;
    }

    /* CUDA is initialized by now, so its own handler runs after this one */
    if ((uct_cuda_rc_process_pid == 0) &&
        (atexit(uct_cuda_rc_process_at_exit) != 0)) {
        ucs_error("no memory for an exit handler");
        return UCS_ERR_NO_MEMORY;
    }

    uct_cuda_rc_process_pid           = getpid();
    uct_cuda_rc_process_owes_counters = config->print_counters;
    uct_cuda_rc_process.namespaces    = (uct_cuda_rc_namespaces_t){
               .net = uct_cuda_rc_namespace_id("/proc/self/ns/net"),
               .ipc = uct_cuda_rc_namespace_id("/proc/self/ns/ipc"),
               .pid = uct_cuda_rc_namespace_id("/proc/self/ns/pid")};
    uct_cuda_rc_reaper_init(config->close_mappings, uct_cuda_rc_peers_poll);
    return UCS_OK;
}

static void uct_cuda_rc_process_cleanup(void)
{
    uct_cuda_rc_process_print_counters();

    uct_cuda_rc_exporter_stop();
    uct_cuda_rc_reaper_stop();
    uct_cuda_rc_peers_cleanup();
    uct_cuda_rc_reaper_drain(UCT_CUDA_RC_STALL_FORCED);
    uct_cuda_rc_context_cleanup_all();
}

ucs_status_t uct_cuda_rc_process_get(const uct_cuda_rc_md_config_t *config)
{
    ucs_status_t status = UCS_OK;

    pthread_mutex_lock(&uct_cuda_rc_process_lock);
    if (uct_cuda_rc_process_refs == 0) {
        status = uct_cuda_rc_process_init(config);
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
