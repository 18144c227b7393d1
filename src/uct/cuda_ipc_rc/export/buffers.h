/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_BUFFERS_H_
#define UCT_CUDA_RC_BUFFERS_H_

/* The buffers that this process has exported, as its table lists them. A VMM
 * chunk counts as a buffer. Any thread may make these calls. */

#include "subscribers.h"

ucs_status_t uct_cuda_rc_buffers_open(int is_polled);

/* Comes before the close, after which no free would be seen */
void uct_cuda_rc_buffers_revoke_all(void);

void uct_cuda_rc_buffers_close(void);

/* Constant while the table is open */
int uct_cuda_rc_buffers_fd(void);

/* Lists the buffer, unless it is listed already, and fills in its slot. It is
 * in doubt if its free has been called: nothing tells us when that returns, so
 * importers have us poll until the buffer is gone. */
ucs_status_t uct_cuda_rc_buffers_add(uct_cuda_rc_allocation_t *allocation,
                                     int is_in_doubt);

int uct_cuda_rc_buffers_has(uint32_t slot, uint64_t buffer_id);

/* Revokes the buffers in a range. If their free is yet to come, it also waits
 * briefly for the importers to let go of them. */
void uct_cuda_rc_buffers_revoke(uint64_t base, uint64_t size,
                                int is_before_free);

/* Asks the driver about up to so many buffers in turn, and revokes those that
 * were freed unseen. */
void uct_cuda_rc_buffers_poll(size_t limit);

#endif
