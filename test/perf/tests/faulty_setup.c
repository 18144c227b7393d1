/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Set-ups for --check that no variable brings about. With FAULT=old-ucx or
 * old-driver, this copy of the benchmark sees such a version. With crash or
 * hang, the driver does that. With infiniband, UCP lists more transports in the
 * first context, which is the one with all of them.
 */

#include <ucp/api/ucp.h>

#include <cuda.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__typeof__(ucp_get_version) __real_ucp_get_version, __wrap_ucp_get_version;
__typeof__(cuDriverGetVersion) __real_cuDriverGetVersion,
        __wrap_cuDriverGetVersion;
__typeof__(ucp_context_print_info) __real_ucp_context_print_info,
        __wrap_ucp_context_print_info;

static int is_fault(const char *name)
{
    const char *fault = getenv("FAULT");

    return (fault != NULL) && (strcmp(fault, name) == 0);
}

void __wrap_ucp_get_version(unsigned *major, unsigned *minor, unsigned *release)
{
    __real_ucp_get_version(major, minor, release);
    if (is_fault("old-ucx")) {
        *minor = 21;
    }
}

CUresult __wrap_cuDriverGetVersion(int *version)
{
    if (is_fault("crash")) {
        raise(SIGKILL);
    }

    while (is_fault("hang")) {
        pause();
    }

    if (is_fault("old-driver")) {
        *version = 11080;
        return CUDA_SUCCESS;
    }

    return __real_cuDriverGetVersion(version);
}

void __wrap_ucp_context_print_info(ucp_context_h context, FILE *stream)
{
    static int calls;

    __real_ucp_context_print_info(context, stream);
    if (is_fault("infiniband") && (calls++ == 0)) {
        fputs("# flags -- rc_mlx5/mlx5_0:1\n# flags -- gdr_copy/cuda\n",
              stream);
    }
}
