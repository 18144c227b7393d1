/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What channels ask of cuda_rc. Without cuda_rc, these calls add nothing. */

#ifndef UCP_EXT_CHANNEL_RC_H_
#define UCP_EXT_CHANNEL_RC_H_

#include <ucp_ext/base/ucx.h>

#include <cuda.h>

/* Whether cuda_rc maps this peer's memory. Call it before the others. */
int ucp_ext_rc_serves(const ucp_ext_ucx_t *ucx, ucp_ep_h ep);

/* ucp_rkey_ptr() for kernels. If it gives a pin, the pointer is valid only
 * until the unpin, and then the peer's free gets the memory back. Else *pin_p
 * is NULL. */
ucs_status_t ucp_ext_rc_rkey_ptr(const ucp_ext_ucx_t *ucx, ucp_rkey_h rkey,
                                 uint64_t address, CUdeviceptr *pointer_p,
                                 void **pin_p);

/* Accepts NULL. The key must still exist. */
void ucp_ext_rc_unpin(void *pin);

void ucp_ext_rc_count_copy(size_t length);

#endif
