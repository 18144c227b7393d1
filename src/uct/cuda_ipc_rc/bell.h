/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_BELL_H_
#define UCT_CUDA_RC_BELL_H_

/* The eventfd that an interface's sleeper polls */

#include <ucs/type/status.h>

#include <stdatomic.h>

typedef struct {
    int fd;
    atomic_uint_fast64_t unread; /* Spares most arms a system call */
} uct_cuda_rc_bell_t;

ucs_status_t uct_cuda_rc_bell_init(uct_cuda_rc_bell_t *bell);

void uct_cuda_rc_bell_cleanup(uct_cuda_rc_bell_t *bell);

/* Makes it readable; from any thread */
void uct_cuda_rc_bell_ring(uct_cuda_rc_bell_t *bell);

ucs_status_t uct_cuda_rc_bell_silence(uct_cuda_rc_bell_t *bell);

#endif
