/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "identity.h"
#include "siphash.h"

#include <ucs/debug/log_def.h>

#include <stdatomic.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

uct_cuda_rc_process_t uct_cuda_rc_process;

static _Atomic pid_t uct_cuda_rc_process_pid;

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

static uint32_t uct_cuda_rc_namespace_id(const char *path)
{
    struct stat info;

    return (stat(path, &info) == 0) ? info.st_ino : 0;
}

ucs_status_t uct_cuda_rc_identity_init(void)
{
    if (getrandom(&uct_cuda_rc_process, sizeof(uct_cuda_rc_process), 0) < 0) {
        ucs_error("getrandom failed: %m");
        return UCS_ERR_IO_ERROR;
    }

    uct_cuda_rc_process_pid        = getpid();
    uct_cuda_rc_process.namespaces = (uct_cuda_rc_namespaces_t){
            .net = uct_cuda_rc_namespace_id("/proc/self/ns/net"),
            .ipc = uct_cuda_rc_namespace_id("/proc/self/ns/ipc"),
            .pid = uct_cuda_rc_namespace_id("/proc/self/ns/pid")};
    return UCS_OK;
}
