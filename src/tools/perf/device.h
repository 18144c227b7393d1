/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_DEVICE_H_
#define PERF_DEVICE_H_

#include "module.h"

#include <uct/api/uct.h>

/**
 * Whether our component offers the device that reaches peers. If it does not,
 * the reason is what UCX logged meanwhile. The module may log that only once,
 * so ask before UCP does.
 */
int perf_device_is_offered(uct_component_h component, perf_problem_t *problem);

#endif
