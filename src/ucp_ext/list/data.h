/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_DATA_H_
#define UCP_EXT_LIST_DATA_H_

/* UCP's operations on arrays. Each counts among its request's operations, and a
 * failure is noted in the peer. */

#include "types.h"

/* Reads the peer's GPU memory, for this array of a receive */
void ucp_ext_list_data_get(ucp_ext_list_item_t *array, uint64_t address,
                           uint64_t length, uint64_t remote_address,
                           ucp_rkey_h rkey);

/* A whole host array as a tag message. Both sides post in the same order. */
void ucp_ext_list_data_send(ucp_ext_list_item_t *array);

void ucp_ext_list_data_receive(ucp_ext_list_item_t *array);

#endif
