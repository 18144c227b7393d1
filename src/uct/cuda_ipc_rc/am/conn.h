/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_AM_CONN_H_
#define UCT_CUDA_RC_AM_CONN_H_

/* What both ends of a queue do with their socket */

#include "types.h"

#include <uct/cuda_ipc_rc/base/socket.h>

/* Adds the descriptor to the interface's epoll set, or closes it on failure.
 * Its events name `conn`, which is NULL for the listener. */
ucs_status_t uct_cuda_rc_am_watch(uct_cuda_rc_am_iface_t *iface, int *fd_p,
                                  uct_cuda_rc_am_conn_t *conn);

/* For an end that breaks the protocol. Progress then takes it for gone. */
void uct_cuda_rc_am_conn_break(const uct_cuda_rc_am_conn_t *conn);

/* Closes the descriptor, if it is open, and keeps the queue */
void uct_cuda_rc_am_conn_hang_up(uct_cuda_rc_am_iface_t *iface,
                                 uct_cuda_rc_am_conn_t *conn);

void uct_cuda_rc_am_conn_cleanup(uct_cuda_rc_am_iface_t *iface,
                                 uct_cuda_rc_am_conn_t *conn);

/* Makes the other end's descriptor readable until it next arms */
void uct_cuda_rc_am_conn_wake(const uct_cuda_rc_am_conn_t *conn);

/* Reads one wake-up */
void uct_cuda_rc_am_conn_drain(const uct_cuda_rc_am_conn_t *conn);

#endif
