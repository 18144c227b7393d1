/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_REGISTRY_H_
#define PERF_REGISTRY_H_

#include <tools/perf/lib/case.h>

/* For -t: every test that perf_program_run() runs */
#define PERF_ALL_PROGRAMS "programs"

/* Up to a NULL */
extern const perf_test_t *const perf_tests[];

/* NULL if there is none */
const perf_test_t *perf_test_find(const char *name);

#endif
