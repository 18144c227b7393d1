/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_WAKEUP_H_
#define UCT_CUDA_RC_WAKEUP_H_

#include "iface.h"

ucs_status_t uct_cuda_rc_iface_event_fd_get(uct_iface_h iface, int *fd_p);

ucs_status_t uct_cuda_rc_iface_event_arm(uct_iface_h iface, unsigned events);

/* Wakes the sleeper after a post, unless it will wake anyway: by an earlier
 * operation of this stream, or by a timed wake-up */
static inline void
uct_cuda_rc_wakeup_on_post(uct_cuda_rc_iface_t *iface,
                           const uct_cuda_rc_stream_t *stream)
{
    if (ucs_unlikely(iface->is_armed) && !stream->wakeup.poll_entry.is_wanted &&
        (iface->poller.wakeup_time == 0)) {
        uct_cuda_rc_wakeup_interrupt(iface);
    }
}

/* No callback touches the stream after this. Its operations must have been
 * completed. */
void uct_cuda_rc_wakeup_cleanup(uct_cuda_rc_stream_t *stream);

#endif
