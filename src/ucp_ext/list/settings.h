/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_SETTINGS_H_
#define UCP_EXT_LIST_SETTINGS_H_

#include <ucp/api/ucp.h>

/* UCP's settings, with our defaults for those that the user has not set. The
 * caller releases them. */
ucs_status_t ucp_ext_list_settings_read(int needs_cuda_ipc,
                                        ucp_config_t **config_p);

#endif
