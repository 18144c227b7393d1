/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Set-ups for --check that no variable brings about. In this copy of the
 * benchmark, FAULT chooses one:
 *
 *   old-ucx, old-driver  It sees such a version.
 *   crash, hang          The driver does that.
 *   infiniband           UCP's first context, with all transports, has more.
 *   stay-out             The module warns of FAULT_TEXT and offers no device.
 *   plain-only           The GPUs have no other allocator.
 *
 * The cells of --all-gpus are always cut down, to keep the tests quick.
 */

#include <tools/perf/runner.h>

#include <ucp/api/ucp.h>
#include <ucs/debug/log_def.h>
#include <uct/api/uct.h>

#include <cuda.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_CELL_SIZE (256 << 10)

__typeof__(ucp_get_version) __real_ucp_get_version, __wrap_ucp_get_version;
__typeof__(cuDriverGetVersion) __real_cuDriverGetVersion,
        __wrap_cuDriverGetVersion;
__typeof__(ucp_context_print_info) __real_ucp_context_print_info,
        __wrap_ucp_context_print_info;
__typeof__(uct_md_query_tl_resources) __real_uct_md_query_tl_resources,
        __wrap_uct_md_query_tl_resources;
__typeof__(cuDeviceGetAttribute) __real_cuDeviceGetAttribute,
        __wrap_cuDeviceGetAttribute;
__typeof__(perf_runner_run) __real_perf_runner_run, __wrap_perf_runner_run;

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

CUresult __wrap_cuDeviceGetAttribute(int *value, CUdevice_attribute name,
                                     CUdevice device)
{
    if (is_fault("plain-only") &&
        ((name == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) ||
         (name == CU_DEVICE_ATTRIBUTE_MEMPOOL_SUPPORTED_HANDLE_TYPES))) {
        *value = 0;
        return CUDA_SUCCESS;
    }

    return __real_cuDeviceGetAttribute(value, name, device);
}

int __wrap_perf_runner_run(perf_runner_t *runner, const perf_case_t *params,
                           perf_record_t *record)
{
    perf_case_t cut = *params;

    cut.size        = (cut.size < MAX_CELL_SIZE) ? cut.size : MAX_CELL_SIZE;
    cut.duration_ms = 1;
    return __real_perf_runner_run(runner, &cut, record);
}
