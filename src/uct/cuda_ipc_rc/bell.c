/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "bell.h"
#include "counters.h"
#include "process.h"

#include <ucs/debug/log_def.h>

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

ucs_status_t uct_cuda_rc_bell_init(uct_cuda_rc_bell_t *bell)
{
    atomic_init(&bell->unread, 0);
    bell->fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (bell->fd < 0) {
        ucs_error("eventfd failed: %m");
        return UCS_ERR_IO_ERROR;
    }

    return UCS_OK;
}

void uct_cuda_rc_bell_cleanup(uct_cuda_rc_bell_t *bell)
{
    close(bell->fd);
}

void uct_cuda_rc_bell_ring(uct_cuda_rc_bell_t *bell)
{
    /* A forked child shares the descriptor, but not the count */
    if (!uct_cuda_rc_process_is_original()) {
        return;
    }

    uct_cuda_rc_count(UCT_CUDA_RC_WAKEUPS, 1);

    /* First, so that a readable descriptor is never left unread */
    ++bell->unread;
    if (eventfd_write(bell->fd, 1) != 0) {
        ucs_error("writing eventfd %d failed: %m", bell->fd);
    }
}

ucs_status_t uct_cuda_rc_bell_silence(uct_cuda_rc_bell_t *bell)
{
    eventfd_t rings;

    if (bell->unread == 0) {
        return UCS_OK;
    }

    if (eventfd_read(bell->fd, &rings) == 0) {
        bell->unread -= rings;
    } else if (errno != EAGAIN) {
        ucs_error("reading eventfd %d failed: %m", bell->fd);
        return UCS_ERR_IO_ERROR;
    }

    return UCS_OK;
}
