/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "check_steps.h"
#include "module.h"
#include "record.h"
#include "verdict.h"

#include <common/driver_version.h>
#include <ucp/api/ucp.h>

/* CUDA writes a version as 1000 * major + 10 * minor */

static void perf_check_print_problem(const char *label,
                                     const perf_problem_t *problem)
{
    perf_verdict_print(label, "%s", problem->reason);
    perf_verdict_print(PERF_VERDICT_FIX, "%s", problem->remedy);
}

static void perf_check_explain_no_gpu(CUresult result)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    const char *text;

    if (cuGetErrorString(result, &text) != CUDA_SUCCESS) {
        text = "unknown error";
    }

    perf_verdict_print(PERF_VERDICT_PROBLEM, "no GPU works: %s (CUDA error %d)",
                       text, result);
    if (result == CUDA_ERROR_STUB_LIBRARY) {
        perf_verdict_print(PERF_VERDICT_FIX,
                           "take the toolkit's stubs out of LD_LIBRARY_PATH");
    } else if ((visible != NULL) && ((result == CUDA_ERROR_NO_DEVICE) ||
                                     (result == CUDA_ERROR_INVALID_DEVICE))) {
        perf_verdict_print(PERF_VERDICT_FIX,
                           "unset CUDA_VISIBLE_DEVICES, which is '%s'",
                           visible);
    } else {
        perf_verdict_print(PERF_VERDICT_FIX,
                           "get nvidia-smi to list a GPU here; a container or "
                           "a batch job must ask for one");
    }
}

static int perf_check_gpu(int ordinal, int count, int driver)
{
    char name[PERF_TEXT_MAX];
    CUdevice device;

    if (ordinal >= count) {
        perf_verdict_print(PERF_VERDICT_PROBLEM, "there is no GPU %d", ordinal);
        perf_verdict_print(PERF_VERDICT_FIX, "give --gpu a number below %d",
                           count);
        return 0;
    }

    PERF_CUDA(cuDeviceGet(&device, ordinal));
    PERF_CUDA(cuDeviceGetName(name, sizeof(name), device));
    perf_verdict_print("GPU", "%d of %d: %s, driver for CUDA %d.%d", ordinal,
                       count, name, UCX_CUDA_VERSION_ARGS(driver));
    return 1;
}

static int perf_check_gpus(const perf_list_t *gpus)
{
    int client      = (gpus->count > 0) ? gpus->values[0] : 0;
    int server      = (gpus->count > 1) ? (int)gpus->values[1] : client;
    CUresult result = cuInit(0);
    int count       = 0;
    int driver;

    if (result == CUDA_SUCCESS) {
        result = cuDeviceGetCount(&count);
    }

    if (count == 0) {
        perf_check_explain_no_gpu(
                (result == CUDA_SUCCESS) ? CUDA_ERROR_NO_DEVICE : result);
        return 0;
    }

    PERF_CUDA(cuDriverGetVersion(&driver));
    if (!perf_check_gpu(client, count, driver) ||
        ((server != client) && !perf_check_gpu(server, count, driver))) {
        return 0;
    }

    if (driver < UCX_CUDA_OLDEST_DRIVER) {
        perf_verdict_print(PERF_VERDICT_PROBLEM,
                           "the driver is too old for this build's CUDA %d.%d",
                           UCX_CUDA_VERSION_ARGS(UCX_CUDA_OLDEST_DRIVER));
        perf_verdict_print(PERF_VERDICT_FIX,
                           "update it, or build with its own CUDA in "
                           "--with-cuda if that is 12.4 or later");
        return 0;
    }

    return 1;
}

int perf_check_setup(const perf_options_t *options)
{
    perf_problem_t problem;
    char path[PATH_MAX];
    int has_module;

    perf_module_ucx_directory(path);
    perf_verdict_print("UCX", "%s in %s", ucp_get_version_string(), path);
    if (!perf_check_gpus(&options->gpus)) {
        return 0;
    }

    if (!perf_module_is_usable("cuda_cpy", &problem)) {
        perf_check_print_problem(PERF_VERDICT_PROBLEM, &problem);
        return 0;
    }

    if (!perf_module_has_cuda_hooks(&problem)) {
        perf_check_print_problem(PERF_VERDICT_WARNING, &problem);
    }

    has_module = perf_module_is_usable(PERF_RC_COMPONENT, &problem);
    if (has_module && perf_module_path(path)) {
        perf_verdict_print("Module", "%s", path);
    } else if (!has_module) {
        perf_check_print_problem(PERF_VERDICT_PROBLEM, &problem);
    }

    /* Without the module too, so that one run names all there is to set */
    return perf_check_transports(has_module) && has_module;
}
