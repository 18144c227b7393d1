/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_USAGE_H_
#define PERF_USAGE_H_

void perf_print_usage(void);

#endif
