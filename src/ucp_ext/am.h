/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_AM_H_
#define UCP_EXT_AM_H_

#include "worker.h"

/* Tells the handler that this thread may be in to keep the descriptor */
void ucp_ext_am_keep(const void *data_desc);

/* Gives the descriptor of a receive that will never start back to UCP */
void ucp_ext_am_discard(ucp_ext_worker_h ext, void *data_desc);

void ucp_ext_am_cleanup(ucp_ext_worker_h ext);

#endif
