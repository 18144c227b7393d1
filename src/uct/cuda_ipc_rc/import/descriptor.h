/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_DESCRIPTOR_H_
#define UCT_CUDA_RC_DESCRIPTOR_H_

/* The descriptors that owners send for their pools and chunks */

#include <ucs/type/status.h>

/* For an answer that came without one. Warns, and returns UCS_ERR_UNREACHABLE.
 */
ucs_status_t uct_cuda_rc_descriptor_is_missing(void);

/* The last close takes half a millisecond, ten times as long as mapping a
 * chunk. So leave it to the reaper. Accepts UCT_CUDA_RC_NO_FD. */
void uct_cuda_rc_descriptor_close(int fd);

/* Has the reaper close them now, beside the copy and not under the owner's free
 */
void uct_cuda_rc_descriptors_flush(void);

#endif
