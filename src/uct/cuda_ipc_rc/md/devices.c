/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "devices.h"
#include "md_types.h"

#include <ucs/debug/log_def.h>
#include <uct/cuda_ipc_rc/cuda/gpu.h>

#include <glob.h>
#include <stdatomic.h>

/* UCP would fail to create a worker whose interface refuses its settings */
static int uct_cuda_rc_has_valid_settings(uct_md_h md)
{
    const uct_cuda_rc_ucx_t *ucx = uct_cuda_rc_ucx_of(md->component);
    uct_iface_config_t *config;
    ucs_status_t status;

    status = ucx->uct_md_iface_config_read(md, "cuda_rc", NULL, NULL, &config);
    if (status == UCS_OK) {
        status = uct_cuda_rc_iface_config_check((const void *)config);
        ucx->uct_config_release(config);
    }

    return status == UCS_OK;
}

/* UCX and PyTorch allocate with fabric handles wherever they can. cuda_rc would
 * take cuda_ipc's lane, and then have that memory staged. */
static int uct_cuda_rc_avoids_fabric(const uct_cuda_rc_md_config_t *config)
{
    static atomic_int has_warned;

    if (config->enable_on_fabric || !uct_cuda_rc_gpu_has_fabric_handles()) {
        return 0;
    }

    if (!atomic_exchange(&has_warned, 1)) {
        ucs_warn("cuda_rc stays out: an IMEX channel gives GPU memory fabric "
                 "handles, which only cuda_ipc maps; "
                 "UCX_" UCT_CUDA_RC_CONFIG_PREFIX
                 "ENABLE_ON_FABRIC=y overrides this");
    }
    return 1;
}

int uct_cuda_rc_has_rdma_or_gdr_copy(void)
{
    glob_t found;
    const int result = glob("{/sys/class/infiniband/*,/dev/gdrdr[v]}",
                            GLOB_BRACE, NULL, &found);

    globfree(&found);
    return result != GLOB_NOMATCH;
}

static ucs_status_t uct_cuda_rc_list_device(
        uct_md_h md, int is_enabled, const char *name, uct_device_type_t type,
        struct uct_tl_device_resource **devices_p, unsigned *count_p)
{
    if (!is_enabled ||
        uct_cuda_rc_avoids_fabric(
                &ucs_derived_of(md, uct_cuda_rc_md_t)->config) ||
        !uct_cuda_rc_has_valid_settings(md)) {
        *devices_p = NULL;
        *count_p   = 0;
        return UCS_OK;
    }

    return uct_cuda_rc_ucx_of(md->component)
            ->uct_single_device_resource(md, name, type,
                                         UCS_SYS_DEVICE_ID_UNKNOWN, devices_p,
                                         count_p);
}

ucs_status_t
uct_cuda_rc_query_devices(uct_md_h md,
                          struct uct_tl_device_resource **devices_p,
                          unsigned *count_p)
{
    /* With the same device name as stock cuda_ipc, UCP keeps the better of the
     * two transports. With another name, it would stripe over both. */
    return uct_cuda_rc_list_device(md, 1, "cuda", UCT_DEVICE_TYPE_SHM,
                                   devices_p, count_p);
}

ucs_status_t
uct_cuda_rc_stager_query_devices(uct_md_h md,
                                 struct uct_tl_device_resource **devices_p,
                                 unsigned *count_p)
{
    return uct_cuda_rc_list_device(md, 1, "staging", UCT_DEVICE_TYPE_ACC,
                                   devices_p, count_p);
}

ucs_status_t
uct_cuda_rc_am_query_devices(uct_md_h md,
                             struct uct_tl_device_resource **devices_p,
                             unsigned *count_p)
{
    /* With sm's device name, so that UCP never stripes over both */
    return uct_cuda_rc_list_device(
            md, ucs_derived_of(md, uct_cuda_rc_md_t)->config.active_messages,
            "memory", UCT_DEVICE_TYPE_SHM, devices_p, count_p);
}

int uct_cuda_rc_stager_is_wanted(uct_md_h md)
{
    const ucs_on_off_auto_value_t staging =
            ucs_derived_of(md, uct_cuda_rc_md_t)->config.staging;

    /* It would take over the staging copies of RDMA and gdr_copy traffic */
    return uct_cuda_rc_ucx_of(md->component)->takes_stager &&
           ((staging == UCS_CONFIG_AUTO) ? !uct_cuda_rc_has_rdma_or_gdr_copy() :
                                           (staging == UCS_CONFIG_ON));
}
