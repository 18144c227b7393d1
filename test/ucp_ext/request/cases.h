/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef CASES_H_
#define CASES_H_

/* Cases that have a file of their own, but share a program */

#include <check.h>

void add_am_case(Suite *suite);
void add_nvtx_case(Suite *suite);
void add_refusals_case(Suite *suite);
void add_streams_case(Suite *suite);
void add_threads_case(Suite *suite);

#endif
