/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "eventfd.h"

#include <ucs/debug/log_def.h>

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

ucs_status_t ucx_cuda_eventfd_open(ucx_cuda_eventfd_t *event)
{
    atomic_init(&event->unread, 0);
    event->fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (event->fd < 0) {
        ucs_error("eventfd failed: %m");
        return UCS_ERR_IO_ERROR;
    }

    return UCS_OK;
}

void ucx_cuda_eventfd_close(ucx_cuda_eventfd_t *event)
{
    close(event->fd);
    event->fd = -1;
}

void ucx_cuda_eventfd_signal(ucx_cuda_eventfd_t *event)
{
    /* Count first, or a drain could skip a descriptor that is readable */
    ++event->unread;
    if (eventfd_write(event->fd, 1) != 0) {
        ucs_error("writing eventfd %d failed: %m", event->fd);
    }
}

ucs_status_t ucx_cuda_eventfd_drain(ucx_cuda_eventfd_t *event)
{
    eventfd_t count;

    if (event->unread == 0) {
        return UCS_OK;
    }

    if (eventfd_read(event->fd, &count) == 0) {
        event->unread -= count;
    } else if (errno != EAGAIN) {
        ucs_error("reading eventfd %d failed: %m", event->fd);
        return UCS_ERR_IO_ERROR;
    }

    return UCS_OK;
}
