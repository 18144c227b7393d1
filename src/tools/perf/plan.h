/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_PLAN_H_
#define PERF_PLAN_H_

#include "options.h"

#define PERF_MAX_OPTIONS 128

typedef struct {
    const perf_test_option_t *option; /* NULL if it was not given */
    perf_list_t values;
} perf_setting_t;

/* What the command line says about the cases to run */
typedef struct {
    const char *tests; /* Or NULL */
    perf_list_t sizes;
    perf_case_t common; /* What every case starts from */
    perf_setting_t settings[PERF_MAX_OPTIONS];
} perf_plan_t;

/* Fill options->cases, or exit if the plan makes no sense */
void perf_plan_make_cases(const perf_plan_t *plan, perf_options_t *options);

/* Read the list that a test's option takes; returns as in parse.h */
const char *perf_plan_parse_values(const perf_test_option_t *option,
                                   const char *text, perf_list_t *values);

#endif
