/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_LIST_ERROR_H_
#define UCP_EXT_LIST_ERROR_H_

#include <ucp_ext/base/log.h>
#include <ucp_ext/base/ucx.h>

/* Evaluates to the status of a call of UCP, and keeps the text of a failure */
#define UCP_EXT_LIST_CALL(_func, ...) \
    ucp_ext_list_check(ucp_ext_own_ucx._func(__VA_ARGS__), #_func)

static inline ucs_status_t ucp_ext_list_check(ucs_status_t status,
                                              const char *call)
{
    if (status != UCS_OK) {
        ucp_ext_fail(status, "%s failed: %s", call, ucs_status_string(status));
    }
    return status;
}

static inline ucs_status_t ucp_ext_list_no_memory(void)
{
    ucp_ext_fail(UCS_ERR_NO_MEMORY, "out of host memory");
    return UCS_ERR_NO_MEMORY;
}

#endif
