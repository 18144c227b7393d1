/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_AM_SEND_H_
#define UCT_CUDA_RC_AM_SEND_H_

/* Sending, and the requests that wait while a queue is full. A message is
 * complete once it is in the queue. */

#include "types.h"

ucs_status_t uct_cuda_rc_am_short(uct_ep_h ep, uint8_t id, uint64_t header,
                                  const void *payload, unsigned length);

ucs_status_t uct_cuda_rc_am_short_iov(uct_ep_h ep, uint8_t id,
                                      const uct_iov_t *iov, size_t iovcnt);

ssize_t uct_cuda_rc_am_bcopy(uct_ep_h ep, uint8_t id,
                             uct_pack_callback_t pack_cb, void *arg,
                             unsigned flags);

ucs_status_t uct_cuda_rc_am_ep_flush(uct_ep_h ep, unsigned flags,
                                     uct_completion_t *comp);

ucs_status_t uct_cuda_rc_am_iface_flush(uct_iface_h iface, unsigned flags,
                                        uct_completion_t *comp);

ucs_status_t uct_cuda_rc_am_pending_add(uct_ep_h ep, uct_pending_req_t *req,
                                        unsigned flags);

void uct_cuda_rc_am_pending_purge(uct_ep_h ep, uct_pending_purge_callback_t cb,
                                  void *arg);

unsigned uct_cuda_rc_am_pending_dispatch(uct_cuda_rc_am_iface_t *iface);

/* Asks for a wake-up when a full queue has room. Returns 0 if one has already.
 */
int uct_cuda_rc_am_pending_arm(uct_cuda_rc_am_iface_t *iface);

#endif
