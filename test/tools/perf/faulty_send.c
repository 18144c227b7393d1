/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/*
 * With FAULT=no-wait, a stream-aware send of this copy of the benchmark does
 * not wait for its stream, to show that --verify notices.
 */

#include <ucp_ext/ucp_ext.h>

#include <stdlib.h>
#include <string.h>

__typeof__(ucp_ext_tag_send_nbx) __real_ucp_ext_tag_send_nbx,
        __wrap_ucp_ext_tag_send_nbx;

ucs_status_ptr_t __wrap_ucp_ext_tag_send_nbx(ucp_ext_worker_h ext, ucp_ep_h ep,
                                             const void *buffer, size_t count,
                                             ucp_tag_t tag, CUstream stream,
                                             const ucp_request_param_t *param)
{
    const char *fault = getenv("FAULT");

    if ((fault != NULL) && (strcmp(fault, "no-wait") == 0)) {
        stream = UCP_EXT_STREAM_NONE;
    }

    return __real_ucp_ext_tag_send_nbx(ext, ep, buffer, count, tag, stream,
                                       param);
}
