/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "nvlink.h"

#include <ucs/debug/log_def.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>

/* Not every toolkit has nvml.h, so the few declarations needed are here */
#define UCT_CUDA_RC_NVML_MAX_LINKS       18
#define UCT_CUDA_RC_NVML_FABRIC_COMPLETE 3

typedef struct {
    unsigned version;
    uint8_t cluster_uuid[16];
    int status;
    unsigned clique_id;
    uint8_t state;
    unsigned health_mask;
} uct_cuda_rc_nvml_fabric_v2_t;

/* Set by pthread_once() */
static struct {
    int is_present;
    int is_fabric;
} uct_cuda_rc_nvlink;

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

/* NVSwitches within one machine are a fabric too, but have no cluster UUID */
static int uct_cuda_rc_nvml_has_fabric(void *nvml, void *gpu)
{
    int (*get_info)(void *, uct_cuda_rc_nvml_fabric_v2_t *) = dlsym(
            nvml, "nvmlDeviceGetGpuFabricInfoV");
    uct_cuda_rc_nvml_fabric_v2_t info = {.version = sizeof(info) | (2U << 24)};
    const uint8_t no_cluster[sizeof(info.cluster_uuid)] = {0};

    return (get_info != NULL) && (get_info(gpu, &info) == 0) &&
           (info.state == UCT_CUDA_RC_NVML_FABRIC_COMPLETE) &&
           (info.status == 0) &&
           (memcmp(info.cluster_uuid, no_cluster, sizeof(no_cluster)) != 0);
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

    if (get_gpu(0, &gpu) == 0) {
        uct_cuda_rc_nvlink.is_present = uct_cuda_rc_nvml_has_link(nvml, gpu);
        uct_cuda_rc_nvlink.is_fabric  = uct_cuda_rc_nvml_has_fabric(nvml, gpu);
    }

    ucs_debug("NVLink: %d, fabric: %d", uct_cuda_rc_nvlink.is_present,
              uct_cuda_rc_nvlink.is_fabric);
    (void)shutdown();
out:
    dlclose(nvml);
}

static pthread_once_t uct_cuda_rc_nvlink_once = PTHREAD_ONCE_INIT;

int uct_cuda_rc_nvlink_is_present(void)
{
    pthread_once(&uct_cuda_rc_nvlink_once, uct_cuda_rc_nvlink_query);
    return uct_cuda_rc_nvlink.is_present;
}

int uct_cuda_rc_nvlink_is_fabric(void)
{
    pthread_once(&uct_cuda_rc_nvlink_once, uct_cuda_rc_nvlink_query);
    return uct_cuda_rc_nvlink.is_fabric;
}
