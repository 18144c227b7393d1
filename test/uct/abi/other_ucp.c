/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Stands in for the libucp of a UCX that the module does not support */

#include <ucp/api/ucp.h>

#include <stdlib.h>

void ucp_get_version(unsigned *major, unsigned *minor, unsigned *release)
{
    const char *minor_text = getenv("UCP_MINOR");

    *major   = 1;
    *minor   = (minor_text != NULL) ? strtoul(minor_text, NULL, 10) : 0;
    *release = 1;
}
