/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Linked into a copy of the benchmark, this spoils one put, to show that
 * --verify notices. FAULT names the way, and FAULT_AT counts the puts from 1.
 *
 * FAULT_PAIR instead spoils every put from GPU 0 in the runs of --all-gpus.
 */

#include <ucp/api/ucp.h>

#include <cuda.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

__typeof__(ucp_put_nbx) __real_ucp_put_nbx, __wrap_ucp_put_nbx;

/* Returns the bytes to put. Only the compared runs have a UCX_TLS. */
static size_t spoil_pair(size_t count)
{
    const char *fault = getenv("FAULT_PAIR");
    const char *tls   = getenv("UCX_TLS");
    CUdevice device;

    if ((fault == NULL) || (tls == NULL) || (strstr(tls, "cuda_rc") == NULL) ||
        (cuCtxGetDevice(&device) != CUDA_SUCCESS) || (device != 0)) {
        return count;
    }

    if (strcmp(fault, "short") == 0) {
        return count - 1;
    } else if (strcmp(fault, "crash") == 0) {
        raise(SIGKILL);
    } else if (strcmp(fault, "hang") == 0) {
        raise(SIGSTOP);
    }

    return count;
}

ucs_status_ptr_t __wrap_ucp_put_nbx(ucp_ep_h ep, const void *buffer,
                                    size_t count, uint64_t remote_addr,
                                    ucp_rkey_h rkey,
                                    const ucp_request_param_t *param)
{
    static const void *previous_buffer;
    static unsigned long num_puts;
    const char *fault = getenv("FAULT");
    const char *at    = getenv("FAULT_AT");

    if ((fault == NULL) || (at == NULL) ||
        (++num_puts != strtoul(at, NULL, 10))) {
        previous_buffer = buffer;
    } else if (strcmp(fault, "lost") == 0) {
        return NULL;
    } else if (strcmp(fault, "short") == 0) {
        --count;
    } else if (strcmp(fault, "long") == 0) {
        ++count;
    } else if (strcmp(fault, "misplaced") == 0) {
        buffer = previous_buffer;
    }

    return __real_ucp_put_nbx(ep, buffer, spoil_pair(count), remote_addr, rkey,
                              param);
}
