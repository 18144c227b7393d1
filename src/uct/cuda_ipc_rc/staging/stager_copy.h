/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_STAGER_COPY_H_
#define UCT_CUDA_RC_STAGER_COPY_H_

/* The stager's operations. The "remote" address is the program's buffer in this
 * process, and the key means nothing. */

#include <uct/api/uct.h>

ucs_status_t uct_cuda_rc_stager_put_zcopy(uct_ep_h ep, const uct_iov_t *iov,
                                          size_t iovcnt, uint64_t remote_addr,
                                          uct_rkey_t rkey,
                                          uct_completion_t *comp);

ucs_status_t uct_cuda_rc_stager_get_zcopy(uct_ep_h ep, const uct_iov_t *iov,
                                          size_t iovcnt, uint64_t remote_addr,
                                          uct_rkey_t rkey,
                                          uct_completion_t *comp);

/* UCP leaves short copies to cuda_copy. But without cuda_copy, it would refuse
 * to create a worker unless the stager has them. */
ucs_status_t uct_cuda_rc_stager_put_short(uct_ep_h ep, const void *buffer,
                                          unsigned length, uint64_t remote_addr,
                                          uct_rkey_t rkey);

ucs_status_t uct_cuda_rc_stager_get_short(uct_ep_h ep, void *buffer,
                                          unsigned length, uint64_t remote_addr,
                                          uct_rkey_t rkey);

/* The interface's error handler, in place of UCP's */
ucs_status_t uct_cuda_rc_stager_handle_failures(void *arg, uct_ep_h ep,
                                                ucs_status_t status);

/* Waits for the copies, but calls no completion: UCP destroys this endpoint
 * after the endpoints that those completions would use */
void uct_cuda_rc_stager_ep_destroy(uct_ep_h ep);

#endif
