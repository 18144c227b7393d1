/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_AM_RECEIVE_H_
#define UCT_CUDA_RC_AM_RECEIVE_H_

/* The senders of an interface. Each progress call reads the queues of those
 * that have sent lately, and a sweep now and then looks at the idle ones. */

#include "types.h"

/* Accepts the connections that wait at the listener */
void uct_cuda_rc_am_senders_accept(uct_cuda_rc_am_iface_t *iface);

/* Reads new senders' handshakes, and marks as idle those that have sent nothing
 * since the last call */
void uct_cuda_rc_am_senders_check(uct_cuda_rc_am_iface_t *iface);

/* The sender is freed once its messages have been delivered */
void uct_cuda_rc_am_sender_hang_up(uct_cuda_rc_am_iface_t *iface,
                                   uct_cuda_rc_am_sender_t *sender);

/* Calls the handlers of the messages that have arrived */
unsigned uct_cuda_rc_am_senders_deliver(uct_cuda_rc_am_iface_t *iface,
                                        uint64_t now);

/* Whether its queue is empty. A wake-up then follows its next message. */
int uct_cuda_rc_am_sender_await(const uct_cuda_rc_am_sender_t *sender);

void uct_cuda_rc_am_senders_cleanup(uct_cuda_rc_am_iface_t *iface);

#endif
