/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_UCP_PRIVATE_H_
#define UCP_EXT_UCP_PRIVATE_H_

/* All that depends on the version of UCX in libucp_ext */

#include <ucp/api/ucp.h>

/* Never called. UCX gained it ten days after the fix for what follows, which
 * came midway through the builds that say 1.22. */
void ucp_datatype_iter_sgl_init(void) __attribute__((weak));

/* UCP assembles an eager message of several fragments in malloc'ed memory.
 * ucp_am_recv_data_nbx() returns that memory to a pool and crashes, unless the
 * message's handler is still running. The workaround does no harm to a build
 * that has the fix. */
static inline int ucp_ext_ucp_may_misfree_assembled_am(void)
{
    unsigned major, minor, release;

    ucp_get_version(&major, &minor, &release);
    return (UCP_VERSION(major, minor) < UCP_VERSION(1, 23)) &&
           (ucp_datatype_iter_sgl_init == NULL);
}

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
