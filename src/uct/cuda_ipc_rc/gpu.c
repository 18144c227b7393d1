/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "gpu.h"

#include <string.h>

int uct_cuda_rc_gpu_count(void)
{
    int count;

    if ((UCX_CUDA_CALL_LOG(UCS_LOG_LEVEL_DEBUG, cuInit, 0) != UCS_OK) ||
        (UCX_CUDA_CALL_LOG(UCS_LOG_LEVEL_DIAG, cuDeviceGetCount, &count) !=
         UCS_OK)) {
        return 0;
    }

    return count;
}

ucs_status_t uct_cuda_rc_gpu_id(CUdevice device, uint64_t *gpu_id_p)
{
    uint64_t halves[2];
    ucs_status_t status;
    CUuuid uuid;

    status = UCX_CUDA_CALL(cuDeviceGetUuid, &uuid, device);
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
    CUdevice device;
    uint64_t gpu_id;

    if ((UCX_CUDA_COUNTED(cuCtxGetDevice(&device)) != CUDA_SUCCESS) &&
        ((uct_cuda_rc_gpu_count() != 1) ||
         (UCX_CUDA_CALL(cuDeviceGet, &device, 0) != UCS_OK))) {
        return UCT_CUDA_RC_GPU_UNKNOWN;
    }

    return (uct_cuda_rc_gpu_id(device, &gpu_id) == UCS_OK) ?
                   gpu_id :
                   UCT_CUDA_RC_GPU_UNKNOWN;
}

static int uct_cuda_rc_gpu_find(uint64_t gpu_id, CUdevice *device_p)
{
    const int count = uct_cuda_rc_gpu_count();
    uint64_t id;

    for (int i = 0; i < count; ++i) {
        if ((UCX_CUDA_CALL(cuDeviceGet, device_p, i) == UCS_OK) &&
            (uct_cuda_rc_gpu_id(*device_p, &id) == UCS_OK) && (id == gpu_id)) {
            return 1;
        }
    }

    return 0;
}

int uct_cuda_rc_gpu_reads_are_fast(uint64_t local_gpu_id,
                                   uint64_t remote_gpu_id)
{
    CUdevice local, remote;
    int has_atomics;

    if (local_gpu_id == remote_gpu_id) {
        return local_gpu_id != UCT_CUDA_RC_GPU_UNKNOWN;
    }

    /* The driver does not name the link, but only NVLink carries all atomics */
    return uct_cuda_rc_gpu_find(local_gpu_id, &local) &&
           uct_cuda_rc_gpu_find(remote_gpu_id, &remote) &&
           (UCX_CUDA_CALL_LOG(UCS_LOG_LEVEL_DIAG, cuDeviceGetP2PAttribute,
                              &has_atomics,
                              CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED,
                              local, remote) == UCS_OK) &&
           has_atomics;
}
