/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "nvlink.h"

#include <ucs/debug/log_def.h>

#include <dlfcn.h>
#include <pthread.h>

/* Not every toolkit has nvml.h */
#define UCT_CUDA_RC_NVML_MAX_LINKS 18

static int uct_cuda_rc_has_nvlink; /* Set by pthread_once() */

static int uct_cuda_rc_nvml_has_link(void *nvml, void *gpu)
{
    int (*get_state)(void *, unsigned,
                     int *) = dlsym(nvml, "nvmlDeviceGetNvLinkState");
    int is_active           = 0;

    for (unsigned link = 0;
         (get_state != NULL) && (link < UCT_CUDA_RC_NVML_MAX_LINKS); ++link) {
        if ((get_state(gpu, link, &is_active) == 0) && is_active) {
            return 1;
        }
    }

    return 0;
}

static void uct_cuda_rc_nvlink_query(void)
{
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_NODELETE);
    int (*get_gpu)(unsigned, void **);
    int (*init)(void), (*shutdown)(void);
    void *gpu;

    if (nvml == NULL) {
        ucs_diag("cannot query NVLink: %s", dlerror());
        return;
    }

    init     = dlsym(nvml, "nvmlInit_v2");
    shutdown = dlsym(nvml, "nvmlShutdown");
    get_gpu  = dlsym(nvml, "nvmlDeviceGetHandleByIndex_v2");
    if ((init == NULL) || (shutdown == NULL) || (get_gpu == NULL) ||
        (init() != 0)) {
        ucs_diag("cannot query NVLink: NVML does not start");
        goto out;
    }

    uct_cuda_rc_has_nvlink = (get_gpu(0, &gpu) == 0) &&
                             uct_cuda_rc_nvml_has_link(nvml, gpu);
    ucs_debug("NVLink: %d", uct_cuda_rc_has_nvlink);
    (void)shutdown();
out:
    dlclose(nvml);
}

int uct_cuda_rc_nvlink_is_present(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, uct_cuda_rc_nvlink_query);
    return uct_cuda_rc_has_nvlink;
}
