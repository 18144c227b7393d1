/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_PLAN_H_
#define PERF_PLAN_H_

#include "options.h"
#include "settings.h"

/* Decide what to run, and where. Exits if the settings make no sense. */
void perf_plan(perf_setting_t *settings, const char *host,
               perf_options_t *options);

#endif
