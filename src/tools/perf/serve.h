/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_SERVE_H_
#define PERF_SERVE_H_

#include <tools/perf/control/options.h>

/* Be a rank: run the controller's cases until it says stop */
void perf_serve(int fd, const perf_options_t *options);

#endif
