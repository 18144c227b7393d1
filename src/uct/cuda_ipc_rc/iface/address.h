/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_ADDRESS_H_
#define UCT_CUDA_RC_ADDRESS_H_

#include <uct/cuda_ipc_rc/abi/ucx.h>
#include <uct/cuda_ipc_rc/base/identity.h>

#include <string.h>

typedef struct {
    uint8_t version;
    uint32_t user_id;
    uint32_t iface_id; /* Unique within the process */
    uint64_t process_id;
    uint64_t gpu_id; /* The GPU that the worker is likely to use */
    uct_cuda_rc_namespaces_t namespaces;
    uint8_t same_gpu_only;
} UCS_S_PACKED uct_cuda_rc_iface_addr_t;

typedef struct {
    uint64_t system_id;
} UCS_S_PACKED uct_cuda_rc_device_addr_t;

void uct_cuda_rc_iface_addr_init(uct_cuda_rc_iface_addr_t *addr,
                                 int same_gpu_only);

/* A new endpoint's addresses, in the form that the checks take */
static inline uct_iface_is_reachable_params_t
uct_cuda_rc_address_of(const uct_ep_params_t *params)
{
    const int is_given = ucs_test_all_flags(
            params->field_mask,
            UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR);

    return (uct_iface_is_reachable_params_t){
            .field_mask = UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR |
                          UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR,
            .device_addr = is_given ? params->dev_addr : NULL,
            .iface_addr  = is_given ? params->iface_addr : NULL};
}

/* Each kind of address starts with its version, and another may be shorter */
static inline int uct_cuda_rc_address_equals(const uct_iface_addr_t *any,
                                             const void *own, size_t size)
{
    return (any != NULL) && (*(const uint8_t *)any == *(const uint8_t *)own) &&
           (memcmp(any, own, size) == 0);
}

/* NULL for a whole address of this version, on this machine, or else why not */
const char *
uct_cuda_rc_address_flaw(const uct_iface_is_reachable_params_t *params,
                         size_t size, uint8_t version);

/* Returns NULL, or why the peer is unreachable */
const char *
uct_cuda_rc_address_check(const uct_cuda_rc_iface_addr_t *own,
                          const uct_iface_is_reachable_params_t *params);

ucs_status_t uct_cuda_rc_get_device_address(uct_iface_h iface,
                                            uct_device_addr_t *addr);

/* The device is the whole machine, so the scope makes no difference. UCP asks
 * with the device scope to learn whether the peer is on this machine. */
int uct_cuda_rc_is_reachable(const uct_cuda_rc_iface_addr_t *own,
                             const uct_iface_is_reachable_params_t *params);

/* Writes the reason to the caller's info string, and returns 0 */
int uct_cuda_rc_unreachable(const uct_iface_is_reachable_params_t *params,
                            const char *reason);

#endif
