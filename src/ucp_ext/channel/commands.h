/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The stream commands of transfers that start together */

#ifndef UCP_EXT_CHANNEL_COMMANDS_H_
#define UCP_EXT_CHANNEL_COMMANDS_H_

#include "channel.h"

ucs_status_t ucp_ext_commands_enqueue(ucp_ext_transfer_t *const *transfers,
                                      unsigned count, CUstream stream);

#endif
