/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "gpu.h"

#include <ucs/sys/math.h>

#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Cached, since every rendezvous asks, and even a repeated cuInit is slow */
int uct_cuda_rc_gpu_count(void)
{
    static atomic_int cached;
    int count;

    if ((cached == 0) &&
        (UCX_CUDA_CALL_LOG(UCS_LOG_LEVEL_DEBUG, cuInit, 0) == UCS_OK) &&
        (UCX_CUDA_TRY(cuDeviceGetCount, &count) == UCS_OK)) {
        cached = count;
    }

    return cached;
}

ucs_status_t uct_cuda_rc_gpu_id(CUdevice device, uint64_t *gpu_id_p)
{
    uint64_t halves[2];
    ucs_status_t status;
    CUuuid uuid;

    /* In CUDA 12, plain cuDeviceGetUuid gives MIG instances their GPU's UUID */
    status = UCX_CUDA_CALL(cuDeviceGetUuid_v2, &uuid, device);
    if (status != UCS_OK) {
        return status;
    }

    memcpy(halves, uuid.bytes, sizeof(halves));
    *gpu_id_p = (halves[0] * 0x9e3779b97f4a7c15ULL) + halves[1];
    *gpu_id_p += (*gpu_id_p == UCT_CUDA_RC_GPU_UNKNOWN);
    return UCS_OK;
}

uint64_t uct_cuda_rc_gpu_in_use(void)
{
    CUcontext context = NULL;
    ucs_status_t status;
    CUdevice device;
    uint64_t gpu_id;

    /* compute-sanitizer reports a cuCtxGetDevice without a context */
    status = UCX_CUDA_TRY(cuCtxGetCurrent, &context);
    if ((status == UCS_OK) && (context != NULL)) {
        status = UCX_CUDA_CALL_LOG(UCS_LOG_LEVEL_DEBUG, cuCtxGetDevice,
                                   &device);
    } else {
        status = (uct_cuda_rc_gpu_count() == 1) ?
                         UCX_CUDA_CALL(cuDeviceGet, &device, 0) :
                         UCS_ERR_NO_DEVICE;
    }

    return ((status == UCS_OK) &&
            (uct_cuda_rc_gpu_id(device, &gpu_id) == UCS_OK)) ?
                   gpu_id :
                   UCT_CUDA_RC_GPU_UNKNOWN;
}

int uct_cuda_rc_gpu_is_visible(uint64_t gpu_id)
{
    CUdevice device;
    uint64_t id;

    for (int i = uct_cuda_rc_gpu_count(); i-- > 0;) {
        if ((UCX_CUDA_CALL(cuDeviceGet, &device, i) == UCS_OK) &&
            (uct_cuda_rc_gpu_id(device, &id) == UCS_OK) && (id == gpu_id)) {
            return 1;
        }
    }

    return 0;
}

static ucs_status_t uct_cuda_rc_gpu_find_by_bus(const uct_cuda_rc_ucx_t *ucx,
                                                ucs_sys_device_t sys_device,
                                                CUdevice *device_p)
{
    ucs_sys_bus_id_t bus;
    char name[32];

    if (ucx->ucs_topo_get_device_bus_id(sys_device, &bus) != UCS_OK) {
        return UCS_ERR_NO_DEVICE;
    }

    snprintf(name, sizeof(name), "%04x:%02x:%02x.%x", bus.domain, bus.bus,
             bus.slot, bus.function);
    return UCX_CUDA_CALL_LOG(UCS_LOG_LEVEL_DEBUG, cuDeviceGetByPCIBusId,
                             device_p, name);
}

CUdevice uct_cuda_rc_gpu_find(uct_cuda_rc_ucx_t *ucx,
                              ucs_sys_device_t sys_device)
{
    /* Cached, since every rendezvous asks. Zero means not looked up yet, so the
     * offset keeps known entries above zero. */
    atomic_int *cache = ucx->gpus;
    const int offset  = 1 - CU_DEVICE_INVALID;
    CUdevice device;

    if (sys_device == UCS_SYS_DEVICE_ID_UNKNOWN) {
        return CU_DEVICE_INVALID;
    }

    if (cache[sys_device] == 0) {
        if (uct_cuda_rc_gpu_find_by_bus(ucx, sys_device, &device) != UCS_OK) {
            device = CU_DEVICE_INVALID;
        }
        cache[sys_device] = device + offset;
    }

    return cache[sys_device] - offset;
}

static int uct_cuda_rc_has_imex_channel(void)
{
    int is_found = 0;
    glob_t channels;

    if (glob("/dev/nvidia-caps-imex-channels/channel*", GLOB_NOSORT, NULL,
             &channels) == 0) {
        for (size_t i = 0; !is_found && (i < channels.gl_pathc); ++i) {
            is_found = (access(channels.gl_pathv[i], R_OK) == 0);
        }
    }

    globfree(&channels);
    return is_found;
}

/* CUDA documents these two conditions. A trial allocation would touch a GPU
 * that the process may never use, and would fail on a full one. */
int uct_cuda_rc_gpu_has_fabric_handles(void)
{
    int is_supported = 0;

    if (!uct_cuda_rc_has_imex_channel()) {
        return 0;
    }

    for (int i = uct_cuda_rc_gpu_count(); !is_supported && (i-- > 0);) {
        CUdevice device;

        if (UCX_CUDA_TRY(cuDeviceGet, &device, i) == UCS_OK) {
            (void)UCX_CUDA_TRY(cuDeviceGetAttribute, &is_supported,
                               CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED,
                               device);
        }
    }

    return is_supported;
}

/* Never below cuda_ipc's figure, or UCP would stripe over a network lane that
 * it leaves unused beside cuda_ipc */
double uct_cuda_rc_gpu_bandwidth(void)
{
    static const double mibs[] = {[6]  = 80000,
                                  [7]  = 250000,
                                  [8]  = 300000,
                                  [9]  = 400000,
                                  [10] = 800000};
    const int newest           = ucs_static_array_size(mibs) - 1;
    int generation             = newest;
    CUdevice device;

    if (UCX_CUDA_TRY(cuDeviceGet, &device, 0) == UCS_OK) {
        (void)UCX_CUDA_TRY(cuDeviceGetAttribute, &generation,
                           CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                           device);
    }

    return mibs[ucs_max(6, ucs_min(generation, newest))] * UCS_MBYTE;
}
