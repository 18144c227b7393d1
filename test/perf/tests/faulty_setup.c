/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Set-ups for --check that no variable brings about. With FAULT=old-ucx or
 * old-driver, this copy of the benchmark sees such a version. With crash or
 * hang, the driver does that. With infiniband, UCP lists more transports in the
 * first context, which is the one with all of them. With stay-out, the module
 * warns of FAULT_TEXT and offers no device.
 */

#include <ucp/api/ucp.h>
#include <ucs/debug/log_def.h>
#include <uct/api/uct.h>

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
__typeof__(uct_md_query_tl_resources) __real_uct_md_query_tl_resources,
        __wrap_uct_md_query_tl_resources;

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

ucs_status_t __wrap_uct_md_query_tl_resources(
        uct_md_h md, uct_tl_resource_desc_t **resources_p, unsigned *count_p)
{
    ucs_status_t status = __real_uct_md_query_tl_resources(md, resources_p,
                                                           count_p);

    if (is_fault("stay-out")) {
        ucs_warn("cuda_rc stays out: %s", getenv("FAULT_TEXT"));
        *count_p = 0;
    }

    return status;
}
