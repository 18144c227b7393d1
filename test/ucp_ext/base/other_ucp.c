/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Stands for a libucp that a wheel has renamed. It has the rest of UCX's
 * functions only if it is linked to the real one. */

#include <ucp/api/ucp.h>

#include <stdatomic.h>

unsigned other_minor = 22;
atomic_uint other_num_progress_calls;

void ucp_get_version(unsigned *major_p, unsigned *minor_p, unsigned *release_p)
{
    *major_p   = 1;
    *minor_p   = other_minor;
    *release_p = 0;
}

unsigned ucp_worker_progress(ucp_worker_h worker)
{
    ++other_num_progress_calls;
    return 0;
}
