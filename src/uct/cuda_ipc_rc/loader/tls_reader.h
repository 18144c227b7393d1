/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_TLS_READER_H_
#define UCT_CUDA_RC_TLS_READER_H_

/* UCP's list of transports may come from the environment, from one of several
 * files or from the program. All of them pass through one function of its table
 * of settings, so that is where the mode amends the list. */

#include <ucs/datastruct/list.h>

/* Wraps that function, unless it is wrapped already. `tables` is one UCX's
 * ucs_config_global_list. Not thread-safe. */
void uct_cuda_rc_tls_reader_wrap(ucs_list_link_t *tables);

#endif
