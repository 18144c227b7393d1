/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_AM_ADDRESS_H_
#define UCT_CUDA_RC_AM_ADDRESS_H_

#include <uct/cuda_ipc_rc/base/key.h>
#include <uct/cuda_ipc_rc/iface/address.h>

/* UCP offers each interface the addresses of all that have its name */
#define UCT_CUDA_RC_AM_VERSION (0x80 | UCT_CUDA_RC_WIRE_VERSION)

typedef struct {
    uint8_t version;
    uint32_t user_id;
    uint64_t socket_id; /* Anyone can list it */
    uint64_t secret;    /* So a sender must also show this */
    uct_cuda_rc_namespaces_t namespaces;
} UCS_S_PACKED uct_cuda_rc_am_addr_t;

ucs_status_t uct_cuda_rc_am_addr_init(uct_cuda_rc_am_addr_t *addr);

/* Returns NULL, or why the peer is unreachable */
const char *
uct_cuda_rc_am_addr_check(const uct_iface_is_reachable_params_t *params);

#endif
