/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_AM_H_
#define UCP_EXT_AM_H_

#include "worker.h"

/* If this thread is in the message's handler, makes UCP keep the descriptor */
void ucp_ext_am_keep(const void *data_desc);

/* ucp_am_recv_data_nbx(), for inside the message's handler or after it */
ucs_status_ptr_t ucp_ext_am_receive(ucp_worker_h worker, void *data_desc,
                                    void *buffer, size_t count,
                                    const ucp_request_param_t *param);

/* Gives the descriptor of a receive that will never start back to UCP */
void ucp_ext_am_discard(ucp_ext_worker_h ext, void *data_desc);

void ucp_ext_am_cleanup(ucp_ext_worker_h ext);

#endif
