/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * Set-ups for --check that no variable brings about. In this copy of the
 * benchmark, FAULT chooses one:
 *
 *   crash, hang          The driver does that.
 *   infiniband           UCP's first context, with all transports, has more.
 *   plain-only           The GPUs have no other allocator.
 *
 * The cells of --all-gpus are always cut down, to keep the tests quick. With
 * SLOW_RUNS=N, the first N runs over cuda_rc report 2 us, and all others 1 us.
 */

#include <tools/perf/control/runner.h>

#include <ucp/api/ucp.h>

#include <cuda.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_CELL_SIZE (256 << 10)

__typeof__(cuDriverGetVersion) __real_cuDriverGetVersion,
        __wrap_cuDriverGetVersion;
__typeof__(ucp_context_print_info) __real_ucp_context_print_info,
        __wrap_ucp_context_print_info;
__typeof__(cuDeviceGetAttribute) __real_cuDeviceGetAttribute,
        __wrap_cuDeviceGetAttribute;
__typeof__(perf_runner_run) __real_perf_runner_run, __wrap_perf_runner_run;

static int is_fault(const char *name)
{
    const char *fault = getenv("FAULT");

    return (fault != NULL) && (strcmp(fault, name) == 0);
}

CUresult __wrap_cuDriverGetVersion(int *version)
{
    if (is_fault("crash")) {
        raise(SIGKILL);
    }

    while (is_fault("hang")) {
        pause();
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
    static unsigned long num_runs;
    const char *slow_runs = getenv("SLOW_RUNS");
    perf_case_t cut       = *params;
    perf_field_t *time;

    cut.size        = (cut.size < MAX_CELL_SIZE) ? cut.size : MAX_CELL_SIZE;
    cut.duration_ms = 1;
    if (!__real_perf_runner_run(runner, &cut, record)) {
        return 0;
    }

    if (slow_runs != NULL) {
        time = (perf_field_t *)perf_record_find(record, "latency_avg_us");
        time->number = 1 + ((strcmp(runner->variant, "cuda_rc") == 0) &&
                            (++num_runs <= strtoul(slow_runs, NULL, 10)));
    }
    return 1;
}
