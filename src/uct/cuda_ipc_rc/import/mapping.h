/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_MAPPING_H_
#define UCT_CUDA_RC_MAPPING_H_

/* Where each of this process's contexts sees an import */

#include "import.h"

/* For a driver call that maps. It fails with UCS_ERR_NO_MEMORY if dropping
 * other mappings may help, UCS_ERR_BUSY if releasing revoked imports may help,
 * and UCS_ERR_UNSUPPORTED if this device will never reach the memory. */
#define UCT_CUDA_RC_MAP_CALL(_func, ...) \
    uct_cuda_rc_mapping_check(#_func, UCX_CUDA_COUNTED(_func(__VA_ARGS__)))

ucs_status_t uct_cuda_rc_mapping_check(const char *call, CUresult result);

static inline CUmemAccessDesc uct_cuda_rc_mapping_access(CUdevice device)
{
    return (CUmemAccessDesc){
            .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
            .flags    = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
}

/* Devices from 64 up have no bit, so their access is granted again each time */
static inline uint64_t uct_cuda_rc_mapping_device_bit(CUdevice device)
{
    return (device < 64) ? UCS_BIT(device) : 0;
}

/* CUDA may refuse to map an allocation into a second context of one device */
int uct_cuda_rc_import_is_on_device(const uct_cuda_rc_import_t *import,
                                    CUdevice device);

/* `flags` is UCT_CUDA_RC_MAP_FOR_KERNEL or zero. Fails if the context cannot
 * map the import. */
ucs_status_t uct_cuda_rc_import_map(uct_cuda_rc_import_t *import,
                                    uct_cuda_rc_context_t *context,
                                    unsigned flags,
                                    const uct_cuda_rc_mapping_t **mapping_p);

/* Maps in any context of `device`, or of any device for CU_DEVICE_INVALID.
 * UCS_ERR_NO_DEVICE if there is no such context. If no context can map the
 * import, logs why and returns UCS_ERR_UNREACHABLE. */
ucs_status_t
uct_cuda_rc_import_map_anywhere(uct_cuda_rc_import_t *import, CUdevice device,
                                unsigned flags,
                                const uct_cuda_rc_mapping_t **mapping_p);

#endif
