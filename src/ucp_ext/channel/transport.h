/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What channels ask of cuda_rc. Without cuda_rc, these calls do nothing. */

#ifndef UCP_EXT_CHANNEL_RC_H_
#define UCP_EXT_CHANNEL_RC_H_

#include <ucp/api/ucp.h>

/* Whether cuda_rc maps this peer's memory. Call it before the others. */
int ucp_ext_rc_serves(ucp_ep_h ep);

/* Waits for a close that is under way: see uct_cuda_ipc_rc_closes_pause() */
void ucp_ext_rc_pause_closes(void);

void ucp_ext_rc_resume_closes(void);

void ucp_ext_rc_count_copy(size_t length);

#endif
