/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "address.h"

#include <ucs/sys/uid.h>
#include <uct/cuda_ipc_rc/base/key.h>
#include <uct/cuda_ipc_rc/cuda/gpu.h>

#include <stdio.h>
#include <unistd.h>

void uct_cuda_rc_iface_addr_init(uct_cuda_rc_iface_addr_t *addr,
                                 int same_gpu_only)
{
    static atomic_uint num_ifaces;

    addr->version       = UCT_CUDA_RC_WIRE_VERSION;
    addr->same_gpu_only = same_gpu_only;
    addr->user_id       = geteuid();
    addr->iface_id      = num_ifaces++;
    addr->process_id    = uct_cuda_rc_process.id;
    addr->namespaces    = uct_cuda_rc_process.namespaces;
    addr->gpu_id        = uct_cuda_rc_gpu_in_use();
}

/* Containers that share any of these namespaces are meant to work together */
static int uct_cuda_rc_is_walled_off(uct_cuda_rc_namespaces_t theirs)
{
    const uct_cuda_rc_namespaces_t ours = uct_cuda_rc_process.namespaces;

    return (ours.net != 0) && (theirs.net != 0) && (ours.net != theirs.net) &&
           (ours.ipc != theirs.ipc) && (ours.pid != theirs.pid);
}

const char *
uct_cuda_rc_address_flaw(const uct_iface_is_reachable_params_t *params,
                         size_t size, uint8_t version)
{
    const uct_cuda_rc_device_addr_t *device = (const void *)params->device_addr;
    const uint64_t fields                   = params->field_mask;

    if (!(fields & UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR) ||
        !(fields & UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR) ||
        (device == NULL) || (params->iface_addr == NULL)) {
        return "its address is missing";
    }

    if (((fields & UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR_LENGTH) &&
         (params->device_addr_length < sizeof(*device))) ||
        ((fields & UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR_LENGTH) &&
         (params->iface_addr_length < size))) {
        return "its address is too short";
    }

    if (*(const uint8_t *)params->iface_addr != version) {
        return "it is of another version of cuda_rc, or another device";
    }

    return (device->system_id != ucs_get_system_id()) ?
                   "it is on another machine" :
                   NULL;
}

const char *
uct_cuda_rc_address_check(const uct_cuda_rc_iface_addr_t *own,
                          const uct_iface_is_reachable_params_t *params)
{
    const uct_cuda_rc_iface_addr_t *iface = (const void *)params->iface_addr;
    const char *flaw = uct_cuda_rc_address_flaw(params, sizeof(*iface),
                                                UCT_CUDA_RC_WIRE_VERSION);

    if (flaw != NULL) {
        return flaw;
    }

    if (uct_cuda_rc_is_walled_off(iface->namespaces)) {
        return "it is in a container that shares no namespace with this one";
    }

    if ((own->same_gpu_only || iface->same_gpu_only) &&
        !uct_cuda_rc_gpu_is_same(own->gpu_id, iface->gpu_id)) {
        return "SAME_GPU_ONLY is set, and it is not known to use this GPU";
    }

    return (iface->user_id != geteuid()) ? "it belongs to another user" : NULL;
}

ucs_status_t uct_cuda_rc_get_device_address(uct_iface_h iface,
                                            uct_device_addr_t *addr)
{
    ((uct_cuda_rc_device_addr_t *)addr)->system_id = ucs_get_system_id();
    return UCS_OK;
}

int uct_cuda_rc_unreachable(const uct_iface_is_reachable_params_t *params,
                            const char *reason)
{
    if (ucs_test_all_flags(
                params->field_mask,
                UCT_IFACE_IS_REACHABLE_FIELD_INFO_STRING |
                        UCT_IFACE_IS_REACHABLE_FIELD_INFO_STRING_LENGTH) &&
        (params->info_string != NULL)) {
        snprintf(params->info_string, params->info_string_length, "%s", reason);
    }

    return 0;
}

int uct_cuda_rc_is_reachable(const uct_cuda_rc_iface_addr_t *own,
                             const uct_iface_is_reachable_params_t *params)
{
    const char *obstacle = uct_cuda_rc_address_check(own, params);

    return (obstacle == NULL) || uct_cuda_rc_unreachable(params, obstacle);
}
