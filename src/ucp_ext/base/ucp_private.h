/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_UCP_PRIVATE_H_
#define UCP_EXT_UCP_PRIVATE_H_

/* Before 1.22, and in early builds that say 1.22, UCP assembles an eager
 * message of several fragments in malloc'ed memory. ucp_am_recv_data_nbx()
 * returns that memory to a pool and crashes, unless the message's handler is
 * still running. The workaround does no harm to a build that has the fix. */

#include <ucp/api/ucp.h>

enum {
    UCP_RECV_DESC_FLAG_MALLOC           = UCS_BIT(8),
    UCP_RECV_DESC_FLAG_AM_CB_INPROGRESS = UCS_BIT(9)
};

/* The end of UCP's receive descriptor, just before the data, in those
 * versions */
typedef struct {
    uint16_t flags;
    uint16_t release_desc_offset;
    uint32_t padding;
} UCS_S_PACKED ucp_recv_desc_tail_t;

#endif
