/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_CHECK_H_
#define UCP_EXT_CHECK_H_

#include <ucs/debug/log_def.h>

/* Evaluates to the condition, and logs its text if it is false */
#define UCP_EXT_REQUIRE(_condition) \
    (ucs_likely(_condition) ? 1 : (ucp_ext_log_unmet(__func__, #_condition), 0))

static inline void ucp_ext_log_unmet(const char *function,
                                     const char *condition)
{
    ucs_error("%s: invalid argument: it requires %s", function, condition);
}

#endif
