/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "steps.h"
#include "verdict.h"

#include <tools/perf/lib/gpus.h>
#include <tools/perf/lib/module.h>
#include <tools/perf/lib/util.h>
#include <common/driver_version.h>
#include <ucp/api/ucp.h>

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define PERF_CHECK_LOADER "libucx_cuda_rc_loader.so"

static void perf_check_explain_no_gpu(CUresult result)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");

    PERF_PROBLEM("no GPU works: %s (CUDA error %d)", perf_cuda_error(result),
                 result);
    if (result == CUDA_ERROR_STUB_LIBRARY) {
        PERF_FIX("take the toolkit's stubs out of LD_LIBRARY_PATH");
    } else if ((visible != NULL) && ((result == CUDA_ERROR_NO_DEVICE) ||
                                     (result == CUDA_ERROR_INVALID_DEVICE))) {
        PERF_FIX("unset CUDA_VISIBLE_DEVICES, which is '%s'", visible);
    } else {
        PERF_FIX("get nvidia-smi to list a GPU here; a container or "
                 "a batch job must ask for one");
    }
}

static int perf_check_gpu(int ordinal, int count, int driver)
{
    char name[PERF_TEXT_MAX];

    if (ordinal >= count) {
        PERF_PROBLEM("there is no GPU %d", ordinal);
        PERF_FIX("give --gpu a number below %d", count);
        return 0;
    }

    perf_verdict_print("GPU", "%d of %d: %s, driver for CUDA %d.%d", ordinal,
                       count, perf_gpus_name(ordinal, name),
                       UCX_CUDA_VERSION_ARGS(driver));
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
    return perf_check_gpu(client, count, driver) &&
           ((server == client) || perf_check_gpu(server, count, driver));
}

/* Of the library with this symbol, without the ".." that a run path brings */
static void perf_check_directory(void *symbol, char directory[PATH_MAX])
{
    char path[PATH_MAX];
    Dl_info info;

    if (!dladdr(symbol, &info)) {
        perf_fatal("cannot tell where a library lies");
    }

    snprintf(path, sizeof(path), "%.*s.",
             (int)(basename(info.dli_fname) - info.dli_fname), info.dli_fname);
    perf_check_errno((realpath(path, directory) == NULL) ? errno : 0, path);
}

int perf_check_module(void)
{
    void *symbol        = perf_module_symbol("uct_cuda_ipc_rc_counter_read");
    const char *preload = getenv("LD_PRELOAD");
    char directory[PATH_MAX];

    if (symbol != NULL) {
        perf_check_directory(symbol, directory);
        perf_verdict_print("Module", "%s/" PERF_RC_MODULE, directory);
        return 1;
    }

    /* The loader serves every UCX, and says why if it cannot load the module */
    PERF_PROBLEM("UCX did not load " PERF_RC_MODULE);
    if ((preload != NULL) && (strstr(preload, PERF_CHECK_LOADER) != NULL)) {
        PERF_FIX("see the loader's error on stderr");
        return 0;
    }

    perf_check_directory(dlsym(RTLD_DEFAULT, "ucp_ext_worker_create"),
                         directory);
    PERF_FIX("export LD_PRELOAD=%s/ucx/%s%s", directory, PERF_CHECK_LOADER,
             (preload != NULL) ? ":$LD_PRELOAD" : "");
    return 0;
}

int perf_check_setup(const perf_options_t *options)
{
    char directory[PATH_MAX];

    perf_check_directory(dlsym(RTLD_DEFAULT, "ucp_get_version"), directory);
    perf_verdict_print("UCX", "%s in %s", ucp_get_version_string(), directory);
    return perf_check_gpus(&options->gpus) && perf_check_transports();
}
