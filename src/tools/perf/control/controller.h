/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_CONTROLLER_H_
#define PERF_CONTROLLER_H_

#include "options.h"

/* Run every case, and print the results */
void perf_controller_main(const perf_options_t *options);

#endif
