/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "frees.h"
#include "buffers.h"

#include <ucm/api/ucm.h>
#include <uct/cuda_ipc_rc/abi/patch.h>
#include <uct/cuda_ipc_rc/base/identity.h>
#include <uct/cuda_ipc_rc/cuda/hook.h>

#include <dlfcn.h>

/* In the first page, where nothing is ever mapped */
#define UCT_CUDA_RC_PROBE_ADDRESS 256

static atomic_int uct_cuda_rc_has_seen_probe;

/* An allocation shows a free that UCM has missed, or that raced with an export
 */
static void uct_cuda_rc_frees_handle(ucm_event_type_t type, ucm_event_t *event,
                                     void *arg)
{
    const uint64_t address = (uintptr_t)event->mem_type.address;

    if (address == UCT_CUDA_RC_PROBE_ADDRESS) {
        uct_cuda_rc_has_seen_probe = 1;
    } else if ((event->mem_type.mem_type != UCS_MEMORY_TYPE_HOST) &&
               (event->mem_type.size > 0) &&
               uct_cuda_rc_process_is_original()) {
        uct_cuda_rc_buffers_revoke(address, event->mem_type.size,
                                   type == UCM_EVENT_MEM_TYPE_FREE);
    }
}

static CUresult (*uct_cuda_rc_real_cuMemFreeAsync_ptsz)(CUdeviceptr, CUstream);

/* UCM misses this twin, which programs with per-thread default streams call */
static CUresult uct_cuda_rc_hook_cuMemFreeAsync_ptsz(CUdeviceptr address,
                                                     CUstream stream)
{
    if (uct_cuda_rc_process_is_original()) {
        uct_cuda_rc_buffers_revoke(address, 1, 1);
    }
    return uct_cuda_rc_real_cuMemFreeAsync_ptsz(address, stream);
}

void uct_cuda_rc_frees_listen(const uct_cuda_rc_ucx_t *ucx)
{
    static const uct_cuda_rc_patch_t patches[] = {
            UCT_CUDA_RC_PATCH(cuMemFreeAsync_ptsz, )};
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    __typeof__(ucm_set_event_handler) *set_handler = dlsym(
            ucx->libuct, "ucm_set_event_handler");

    /* UCM also reports success with hooks that only some callers pass. The CUDA
     * runtime calls the driver by address, so do the same. */
    __typeof__(cuMemUnmap) *unmap = dlsym(driver, "cuMemUnmap");

    if ((set_handler(UCM_EVENT_MEM_TYPE_ALLOC | UCM_EVENT_MEM_TYPE_FREE, 0,
                     uct_cuda_rc_frees_handle, NULL) == UCS_OK) &&
        !uct_cuda_rc_has_seen_probe) {
        (void)unmap(UCT_CUDA_RC_PROBE_ADDRESS, 1);
    }
    if (uct_cuda_rc_real_cuMemFreeAsync_ptsz == NULL) {
        (void)uct_cuda_rc_patch_code(ucx, driver, patches, 1);
    }
}

int uct_cuda_rc_frees_are_seen(void)
{
    return uct_cuda_rc_has_seen_probe;
}
